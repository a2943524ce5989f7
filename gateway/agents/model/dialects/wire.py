"""Carries an SDK's request over the gateway's own client.

So every API has the same errors and limits, and an SDK can neither repeat a request nor follow a redirect.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import aiohttp
import httpx2

from ....channel.client import read_response
from ....support.errors import AgentError
from ....support.jsonio import encode
from ..completions import DONE, read_events
from ..prompt import Json

Events = AsyncIterator[tuple[bytes, Any]]  # with their names

MAX_STREAM = 64 * 2**20  # bytes of all its events


@dataclass
class Wire:
    """One request and its response."""

    post: Callable[[httpx2.Request], Awaitable[aiohttp.ClientResponse]]
    check: Callable[[Json], Json]  # sees an answer or an event before the SDK does, and raises if it is an error
    condense: Callable[[Events], Events] | None = None  # sees a stream first, unless someone watches its text
    is_used: bool = False
    is_stream: bool = False
    failure: Exception | None = None  # the SDK wraps it in an error of its own, which says less

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Carry the request that the enclosed code has an SDK make."""
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """For the gateway's own code, where the library calls or encloses it."""
        try:
            yield
        except Exception as error:
            self.failure = error
            raise

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        with self.noting_failure():
            if self.is_used:
                raise AgentError("the model's library tried to make a second request for one turn")
            self.is_used = True
            response = await self.post(request)
            self.is_stream = response.content_type == "text/event-stream"
            if self.is_stream:
                return httpx2.Response(
                    200, headers={"Content-Type": "text/event-stream"}, content=self._events(response)
                )
            answer = encode(self.check((await read_response(response)).json))
            return httpx2.Response(200, headers={"Content-Type": "application/json"}, content=answer)

    async def _events(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        size = 0
        with self.noting_failure():
            events = read_events(response)
            async for name, event in self.condense(events) if self.condense else events:
                if name == DONE:
                    return
                size += len(data := encode(self.check(event)))
                if size > MAX_STREAM:
                    raise AgentError("the endpoint's stream is too long")
                yield (b"event: %b\n" % name if name else b"") + b"data: %b\n\n" % data


current: ContextVar[Wire] = ContextVar("wire")


class _Transport(httpx2.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await current.get().send(request)


def http_client() -> httpx2.AsyncClient:
    """A client for an SDK. It opens no connection itself."""
    return httpx2.AsyncClient(transport=_Transport(), trust_env=False, timeout=None)
