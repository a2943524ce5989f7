"""Reads the bodies of `/send` and `/runs`, which may contain files.

Few large ones are read at once, to bound memory.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import msgspec
from aiohttp import web

from ..channel.channel import MAX_FILES
from ..channel.files import FileBody as FileBody
from ..channel.http import SMALL_BODY, Delivery, read_delivery, read_past
from ..model.content import File
from ..support.errors import Rejected

MAX_BODY = 32 * 2**20
AT_ONCE = 2  # so that one slow caller does not stop the others
MAX_WAITING = 64  # each has the start of its body in a buffer
MAX_WAIT = 20

Text = Annotated[str, msgspec.Meta(max_length=4_000_000)]  # it is searched on the event loop


def take_files(bodies: list[FileBody]) -> list[File]:
    """Decode the files, and empty each `data` field so that the content is not in memory twice."""
    if len(bodies) > MAX_FILES:
        raise ValueError(f"a reply holds at most {MAX_FILES} files")
    return [body.take() for body in bodies]


class Uploads:
    def __init__(self) -> None:
        self._room = asyncio.Semaphore(AT_ONCE)
        self._waiting = 0

    @asynccontextmanager
    async def read(self, request: web.Request) -> AsyncIterator[Delivery]:
        """Read a request's body, waiting for room if it is large. Raises `Rejected`.

        Store the content inside the `async with` block, and keep no reference to it afterwards.
        """
        start = await read_past(request, SMALL_BODY)
        if len(start) <= SMALL_BODY or (request.content_length or 0) > MAX_BODY:  # neither has to wait for its answer
            yield await read_delivery(request, MAX_BODY, start)
            return
        await self._wait_for_room()
        try:
            yield await read_delivery(request, MAX_BODY, start)
        finally:
            self._room.release()

    async def _wait_for_room(self) -> None:
        self._waiting += 1
        try:
            async with asyncio.timeout(MAX_WAIT if self._waiting <= MAX_WAITING else 0):
                await self._room.acquire()
        except TimeoutError:
            reason = "too many large bodies are arriving at once; nothing was stored, so make the call again"
            raise Rejected(reason, 503, {"Retry-After": "5"}) from None
        finally:
            self._waiting -= 1
