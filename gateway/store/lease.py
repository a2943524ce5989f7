"""A claim on a record or a reply, for as long as this process works on it."""

import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from ..ledger.operator import upkeep
from ..model.documents import Record, StoredReply
from .base import R, Store, Work

Leased = TypeVar("Leased", Record, StoredReply)


class Lease(Generic[Leased]):
    """This process's exclusive claim on a running record or a started reply."""

    def __init__(self, store: Store, item: Leased, since: float, release_worker: Callable[[], None]) -> None:
        self.store = store
        self.item: Leased = item
        self.key = item.key if isinstance(item, Record) else item.message_key
        self.began = self._since = since
        self._release_worker: Callable[[], None] | None = release_worker

    def write(self, work: Work[R]) -> Awaitable[R]:
        return self.store.transact_with_retry(work, self.item.session)

    def end(self, work: Work[R]) -> Awaitable[R]:
        """Make the last write. The worker is freed first, so that its next claim can share the commit."""
        self.release_worker()
        return self.write(work)

    @property
    def ended(self) -> bool:
        return self._release_worker is None

    def release_worker(self) -> None:
        if self._release_worker:
            self._release_worker()
            self._release_worker = None

    async def renew(self) -> None:
        began = time.monotonic()
        await self.write(lambda tx: upkeep.renew(tx, self.item))
        self._since = began

    async def confirm(self) -> None:
        """Renew the lease if it may have run out, as after a pause. Call this just before acting on the world."""
        while time.monotonic() - self._since > self.store.lease:
            await self.renew()
