"""The gateway inside your own aiohttp application: `python mounted.py config.yaml 8080`."""

import sys

from aiohttp import web

from gateway import Gateway


async def home(request: web.Request) -> web.Response:
    return web.Response(text="my own site")


def make_app(config: str) -> web.Application:
    app = web.Application()
    app.router.add_get("/", home)
    app.add_subapp("/bot", Gateway.from_file(config).app())  # webhooks at /bot/webhooks/…
    return app


if __name__ == "__main__":
    web.run_app(make_app(sys.argv[1]), host="127.0.0.1", port=int(sys.argv[2]))
