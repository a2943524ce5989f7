"""Shows that the bot is working with a reaction, on a platform that has no typing indicator."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from gateway import PlatformError

T = TypeVar("T")


async def react_until_cancelled(add: Awaitable[T], remove: Callable[[T], Awaitable[object]]) -> None:
    """`remove` gets what `add` gave. The adding is never cancelled, or its reaction could appear late and stay."""
    adding = asyncio.ensure_future(add)
    try:
        await asyncio.Future()
    finally:
        with suppress(PlatformError):
            await remove(await adding)
