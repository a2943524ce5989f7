"""The process behind `gateway serve`: two listeners, until a signal."""

import asyncio
import errno
import os
import secrets
import signal
import sys
from collections.abc import Awaitable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from aiohttp.typedefs import Handler

from ..admin import console_link
from ..admin.server import admin_app
from ..app import Gateway, origin
from ..config.load import Config
from ..support.logs import log

ADMIN_PORT = 8081
DISCARD_TIMEOUT = 10  # seconds; a client that is still sending would miss its answer if we hung up at once
IDLE_TIMEOUT = 20  # for a request's headers too


async def serve_until_signal(config: Config, host: str | None = None) -> None:
    gateway, server, admin = Gateway(config), config.settings.server, config.settings.admin
    stop = asyncio.Event()
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in (signal.SIGTERM, signal.SIGINT, *([] if under_nohup else [signal.SIGHUP])):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    generated = "" if admin.token or admin.operators else secrets.token_urlsafe(24)
    tokens = [token.get_secret_value() for token in admin.token or ()] or generated
    public = web.Application()
    public.add_routes(gateway.routes())

    async with gateway.opened(serve=True), AsyncExitStack() as listeners:
        ports = [ADMIN_PORT, 0] if admin.port is None else [admin.port]
        app = admin_app(gateway, tokens, operators=admin.operators, user_header=admin.user_header)
        console = await _listen(listeners, config, "admin", app, admin.host, ports)
        url = await _listen(listeners, config, "server", public, host or server.host, [server.port], gateway.webhooks())
        if not server.public_url:
            gateway.url = url
        link = f"{console}/#token={generated}" if generated else console
        listeners.enter_context(console_link.published(console_link.path(config.source.path, config.settings), link))
        gateway.start()
        agents = ", ".join(agent.name for agent in gateway.agents.values())
        log.info("listening", url=url, agent=agents, channels=list(gateway.channels))
        for channel in gateway.channels.values():
            if channel.adapter.page:
                log.info("chat_page", url=gateway.url + channel.adapter.page)
        advice = f"`gateway console -c {config.source.path}` prints its link"
        log.info("console", url=console, **({"advice": advice} if generated else {}))
        if generated and sys.stderr.isatty():
            print(f"The console: {link}", file=sys.stderr)
        await stop.wait()
        log.info("stopping", grace=server.shutdown_grace)
        await gateway.stop()
    log.info("stopped")


async def _listen(
    listeners: AsyncExitStack,
    config: Config,
    section: str,
    app: web.Application,
    host: str,
    ports: list[int],
    webhooks: Mapping[tuple[str, str], Handler] = {},
) -> str:
    """Serve on the first of `ports` that is free, and return the URL. `webhooks` are the busiest routes."""
    runner = web.AppRunner(
        app, access_log=None, keepalive_timeout=IDLE_TIMEOUT, shutdown_timeout=0.5, auto_decompress=False
    )
    await runner.setup()
    listeners.push_async_callback(runner.cleanup)
    assert runner.server
    route = runner.server.request_handler

    def handle(request: Any) -> Awaitable[web.StreamResponse]:
        """Call a webhook's handler directly, because aiohttp's router would slow down every message."""
        if "Transfer-Encoding" in request.headers:
            return _handle_chunked(route, request)
        is_plain = "Expect" not in request.headers
        return (webhooks.get((request.method, request.raw_path), route) if is_plain else route)(request)

    runner.server.request_handler = handle
    for port in ports:
        try:
            listener = await asyncio.get_running_loop().create_server(runner.server, host, port, backlog=1024)
        except OSError as error:
            taken = error.errno in (errno.EADDRINUSE, errno.EACCES)
            reason = os.strerror(error.errno) if taken and error.errno else "not an address of this machine"
        else:
            listeners.callback(listener.close)
            os.register_at_fork(after_in_child=partial(_detach, [socket.fileno() for socket in listener.sockets]))
            return origin(host, listener.sockets[0].getsockname()[1])
    raise config.error(
        (section, "port" if taken else "host"), f"cannot listen on {host}:{port} ({reason}); choose another"
    )


async def _handle_chunked(route: Handler, request: web.Request) -> web.StreamResponse:
    """Answer, and then discard what is left of the body. aiohttp would do that without letting other tasks run."""
    try:
        response = await route(request)
    except web.HTTPException as error:
        response = web.Response(status=error.status, body=error.body, headers=error.headers)
    if request.content.is_eof():
        return response
    try:
        await response.prepare(request)
        await response.write_eof()
        async with asyncio.timeout(DISCARD_TIMEOUT):
            while await request.content.readany():
                await asyncio.sleep(0)
    except (TimeoutError, ConnectionError, HttpProcessingError, web.RequestPayloadError):
        request.protocol.force_close()
    return response


def _detach(descriptors: list[int]) -> None:
    """Detach a process that a handler forked, so that it neither keeps our ports nor passes us its signals."""
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    with open(os.devnull) as nothing:
        for descriptor in descriptors:
            os.dup2(nothing.fileno(), descriptor)
