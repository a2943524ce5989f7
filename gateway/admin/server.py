"""The admin listener: the console, its API, and /metrics.

The token travels only in the Authorization header, never in a cookie, so another site cannot make a browser use it.
"""

import asyncio
from importlib.resources import files
from typing import Any, Protocol

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import replace
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ..channel.http import PAGE_HEADERS, problem, same_secret
from ..config.fields import format_duration
from ..intake.intake import Intake
from ..model.queries import Filter
from ..store.base import Store
from ..support.errors import Refused, StoreUnavailable
from ..support.jsonio import encode
from ..support.metrics import Metrics
from .operations import NotFound, Operations, search_filter
from .views import action_view

PAGE = 50
_ASSETS = {"console.js": "text/javascript", "console.css": "text/css"}


class Observed(Protocol):
    """What the console sees of the gateway."""

    store: Store
    metrics: Metrics
    intakes: dict[str, Intake]


def admin_app(gateway: Observed, token: str) -> web.Application:
    """The console and /metrics of a running gateway, behind `token`."""
    if not token:
        raise ValueError("the console needs a token")
    console = _Console(gateway)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        route = request.match_info.route.name
        try:
            if route == "asset" or same_secret(request.headers.get("Authorization"), f"Bearer {token}"):
                response = await handler(request)
            else:  # the page holds no data; it asks for the token and then calls the API
                response = (
                    await handler(request)
                    if route == "page"
                    else problem(401, "send the admin token as a bearer token")
                )
                response.set_status(401)
                response.headers["WWW-Authenticate"] = "Bearer"
        except Refused as refusal:
            response = problem(404 if isinstance(refusal, NotFound) else 409, str(refusal))
        except StoreUnavailable as error:
            response = problem(503, str(error))
        response.headers.update(PAGE_HEADERS)
        return response

    app = web.Application(middlewares=[guard])
    app.add_routes(
        [
            web.get("/", _static, name="page"),
            web.get(r"/{file:console\.(?:js|css)}", _static, name="asset"),
            web.get("/metrics", console.metrics),
            web.get("/api/overview", console.overview),
            web.get("/api/messages", console.search),
            web.get(r"/api/messages/{id:\d{1,18}}", console.show),
            web.post(r"/api/messages/{id:\d{1,18}}/{command:retry|cancel|dismiss|forget}", console.change_message),
            web.post("/api/actions/{id:[0-9a-f]{32}}/{command:done|not-done|dismiss|remove}", console.change_action),
        ]
    )
    return app


async def _static(request: web.Request) -> web.Response:
    name = request.match_info.get("file", "index.html")
    text = files(__package__).joinpath("static", name).read_text("utf-8")
    return web.Response(text=text, content_type=_ASSETS.get(name, "text/html"))


def _json(value: Any) -> web.Response:
    return web.Response(body=encode(value), content_type="application/json")


class _Console:
    def __init__(self, gateway: Observed) -> None:
        self._gateway = gateway
        self._store = gateway.store
        self._operations = Operations(gateway.store, "the console")

    async def metrics(self, request: web.Request) -> web.Response:
        metrics = self._gateway.metrics
        try:
            metrics.summary = await self._store.summary()
        except StoreUnavailable:
            metrics.summary = None
        return web.Response(body=generate_latest(metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def overview(self, request: web.Request) -> web.Response:
        needy = Filter(needs_person=True)
        summary, tallies = await asyncio.gather(self._store.summary(), self._store.tallies(24))
        channels = [
            {"id": id, "ttl": format_duration(intake.channel.account.ttl), "connection": intake.connection}
            for id, intake in self._gateway.intakes.items()
        ]
        needs = {
            "messages": [view async for view in self._operations.messages(needy, PAGE)],
            "actions": [action_view(effect) async for effect in self._operations.effects(needy, PAGE)],
        }
        return _json({"summary": summary, "channels": channels, "tallies": tallies, **needs})

    async def search(self, request: web.Request) -> web.Response:
        text, before = request.query.get("q", "").strip(), request.query.get("before", "")
        where = search_filter(text) if text else Filter()
        where = replace(where, state=request.query.get("state", ""), channel=request.query.get("channel", ""))
        if before.isdecimal() and len(before) < 19:
            where = replace(where, before=int(before))
        views = [view async for view in self._operations.messages(where, PAGE + 1)]
        return _json({"messages": views[:PAGE], "more": len(views) > PAGE})

    async def show(self, request: web.Request) -> web.Response:
        return _json(await self._operations.show(request.match_info["id"]))

    async def change_message(self, request: web.Request) -> web.Response:
        return _json(await self._operations.change_message(request.match_info["command"], request.match_info["id"]))

    async def change_action(self, request: web.Request) -> web.Response:
        return _json(await self._operations.change_action(request.match_info["command"], request.match_info["id"]))
