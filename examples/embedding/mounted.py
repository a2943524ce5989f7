"""The gateway inside your own aiohttp application: `ADMIN_TOKEN=… python mounted.py config.yaml 8080`."""

import os
import sys

from aiohttp import web

from gateway import Gateway, admin_app


async def home(request: web.Request) -> web.Response:
    return web.Response(text="my own site")


def make_app(config: str, admin_token: str) -> web.Application:
    app = web.Application()
    app.router.add_get("/", home)
    gateway = Gateway.from_file(config)
    app.add_subapp("/bot", gateway.app())  # webhooks at /bot/webhooks/…
    app.add_subapp("/console", admin_app(gateway, admin_token))
    return app


if __name__ == "__main__":
    web.run_app(make_app(sys.argv[1], os.environ["ADMIN_TOKEN"]), host="127.0.0.1", port=int(sys.argv[2]))
