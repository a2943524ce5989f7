"""The shop's own site: a page of orders with the chat's script tag, and the route that says who is signed in."""

import time
from html import escape
from pathlib import Path
from string import Template

import jwt
import shop
from aiohttp import web

PAGE = Template(Path(__file__).with_name("storefront.html").read_text("utf-8"))
# The prefix keeps a customer's id from ever being the manager's.
CUSTOMERS = {"customer-1": "Ada Park", "customer-2": "Sam Rivera"}
COOKIE = "shop_customer"


def signed_in(request: web.Request) -> str | None:
    """Stands in for your site's sign-in. Here nobody needs a password, and a new browser is Ada's."""
    customer = request.cookies.get(COOKIE, "customer-1")
    return customer if customer in CUSTOMERS else None


async def sign_in(request: web.Request) -> web.Response:
    chosen = str((await request.post()).get("customer"))
    response = web.Response(status=303, headers={"Location": "/"})
    response.set_cookie(COOKIE, chosen if chosen in CUSTOMERS else "nobody", httponly=True, samesite="Lax")
    return response


def order_rows(customer: str) -> str:
    return "".join(
        f"<tr><td>{id}<td>{escape(item.capitalize())}<td>€{price}<td>{f'€{refunded:g}' if refunded else 'No'}"
        for id, item, price, refunded in shop.orders_of(customer)
    )


async def start(port: int, chat_url: str, identity_secret: str) -> None:
    """Serve the site until the process ends."""

    async def page(request: web.Request) -> web.Response:
        customer = signed_in(request)
        heading = f"{CUSTOMERS[customer]}'s orders" if customer else "Sign in to see your orders"
        text = PAGE.substitute(heading=heading, rows=order_rows(customer) if customer else "", chat_url=chat_url)
        return web.Response(text=text, content_type="text/html", headers={"Cache-Control": "no-store"})

    async def chat_token(request: web.Request) -> web.Response:
        if not (customer := signed_in(request)):
            raise web.HTTPUnauthorized
        claims = {"sub": customer, "name": CUSTOMERS[customer], "exp": int(time.time()) + 600}
        return web.Response(text=jwt.encode(claims, identity_secret, "HS256"), headers={"Cache-Control": "no-store"})

    for customer in CUSTOMERS:  # in this order, so that A-1001 is Ada's
        shop.orders_of(customer)
    app = web.Application()
    app.add_routes([web.get("/", page), web.get("/chat-token", chat_token), web.post("/sign-in", sign_in)])
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
