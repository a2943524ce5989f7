"""Many callers, one trip: whatever arrives during a commit or a round trip shares the next."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context
from operator import itemgetter
from typing import Any, Generic, TypeVar

T = TypeVar("T")
ENOUGH = 256
MAX_BATCH = 2000


async def let_others_join(pending: Callable[[], int], turns: int = 2) -> None:
    """Work that the loop already has in hand. A request takes two turns from its socket to here."""
    size = 0
    while size < pending() < ENOUGH:
        size = pending()
        for _ in range(turns):
            await asyncio.sleep(0)


class Batcher(Generic[T]):
    def __init__(self, flush: Callable[[list[T]], Awaitable[list[Any]]], turns: int = 2) -> None:
        """`flush` returns one result per item; a result that is an exception is raised to that item's caller."""
        self._flush, self._turns = flush, turns
        self._pending: list[tuple[T, asyncio.Future[Any], bool]] = []
        self._task: asyncio.Task[None] | None = None

    def submit(self, item: T, *, last: bool = False) -> asyncio.Future[Any]:
        """With `last`, it goes behind those of its batch that are not."""
        future = asyncio.get_running_loop().create_future()
        self._pending.append((item, future, last))
        if self._task is None:
            self._task = asyncio.create_task(self._drain(), context=Context())  # it is not its first caller's
        return future

    async def idle(self) -> None:
        if self._task:
            await self._task

    async def _drain(self) -> None:
        while self._pending:
            await let_others_join(lambda: len(self._pending), self._turns)
            batch, self._pending = sorted(self._pending[:MAX_BATCH], key=itemgetter(2)), self._pending[MAX_BATCH:]
            try:
                results = await self._flush([item for item, _, _ in batch])
            except Exception as error:
                results = [error] * len(batch)
            for (_, future, _), result in zip(batch, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        self._task = None
