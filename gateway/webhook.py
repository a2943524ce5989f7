"""A webhook request: read within limits, verify, store, and only then acknowledge."""

import asyncio
from http import HTTPStatus
from typing import TYPE_CHECKING

from aiohttp import web

from .adapter import Delivery
from .client import read_within
from .errors import Rejected, StoreUnavailable

if TYPE_CHECKING:
    from .channel import Channel

MAX_BODY = 4 * 2**20
BODY_TIMEOUT = 15

# For a page of ours: it runs only its own scripts, and loads nothing from elsewhere.
PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> web.Response:
    """An error as `application/problem+json`."""
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    headers = ({"Retry-After": "1"} if status == 503 else {}) | (headers or {})
    response = web.json_response(body, status=status, content_type="application/problem+json", headers=headers)
    if status in (408, 413, 429):
        response.force_close()
    return response


async def read_delivery(request: web.Request, limit: int = MAX_BODY) -> Delivery:
    body: bytes | None = None
    if (request.content_length or 0) <= limit:
        try:
            if request.content.is_eof():  # as good as always, and no timer is needed
                body = request.content.read_nowait()
            else:
                async with asyncio.timeout(BODY_TIMEOUT):
                    body = await read_within(request.content, limit)
        except TimeoutError:
            raise Rejected(f"the body took longer than {BODY_TIMEOUT} s", 408) from None
        except (ConnectionError, web.RequestPayloadError):
            raise Rejected("the body is incomplete", 400) from None
    if body is None or len(body) > limit:
        raise Rejected(f"the body is larger than {limit / 2**20:g} MiB", 413)
    return Delivery(request.method, request.headers, request.query, body)


async def handle(channel: "Channel", request: web.Request) -> web.StreamResponse:
    try:
        delivery = await read_delivery(request)
        event = channel.adapter.verify(delivery)
        if isinstance(event, web.StreamResponse):
            return event
        return await channel.adapter.acknowledge(delivery, await channel.take(event))
    except Rejected as rejection:
        channel.reject(rejection.status, str(rejection))
        return problem(rejection.status, str(rejection), rejection.headers)
    except StoreUnavailable:
        return problem(503, "the message cannot be stored now; deliver it again")
