"""A session's replies as server-sent events."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from gateway import Host, Rejected, StoreUnavailable, problem

KEEP_ALIVE = 15
PAGE = 10  # replies held in memory for each stream
WRITE_TIMEOUT = 30
_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}


def guarded(handler: Handler) -> Handler:
    async def guard(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except Rejected as rejection:
            return problem(rejection.status, str(rejection), rejection.headers)
        except StoreUnavailable:
            return problem(503, "the store is unavailable; try again")

    return guard


async def write(request: web.Request, response: web.StreamResponse, text: str) -> None:
    """Cuts off a client that has stopped reading. Raises `ConnectionError`."""
    try:
        async with asyncio.timeout(WRITE_TIMEOUT):
            await response.write(text.encode())
    except TimeoutError:
        if request.transport:
            request.transport.abort()
        raise ConnectionAbortedError from None


async def events(
    host: Host,
    request: web.Request,
    session: str,
    *,
    render: Callable[[str], Awaitable[str]] | None = None,
    typing: bool = False,
) -> web.StreamResponse:
    cursor = request.headers.get("Last-Event-ID") or request.query.get("after") or "0"
    if not (cursor.isdecimal() and len(cursor) < 19):
        raise Rejected("Last-Event-ID must be the id of an event", 400)
    after, working = int(cursor), None
    response = web.StreamResponse(headers=_HEADERS)
    # The client reconnects by itself, and resumes where it was.
    with host.sessions.watch(session) as wakeup, suppress(ConnectionError, StoreUnavailable):
        await response.prepare(request)
        await write(request, response, "retry: 1000\n\n")
        while not host.closing:
            replies = await host.sessions.replies(session, after, PAGE)
            for reply in replies:
                data = {"key": reply.key, "text": reply.text} | ({"html": await render(reply.text)} if render else {})
                await write(request, response, f"id: {reply.seq}\nevent: reply\ndata: {json.dumps(data)}\n\n")
                after = reply.seq
            if typing and working != (working := await host.sessions.is_working(session)):
                await write(request, response, f"event: working\ndata: {json.dumps(working)}\n\n")
            if len(replies) < PAGE:
                await write(request, response, ":\n\n")
                await wakeup.wait(KEEP_ALIVE)
    return response
