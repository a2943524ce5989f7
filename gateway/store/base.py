"""A store is an aiocache backend whose `add` also queues the message."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from aiocache.base import BaseCache
from aiocache.serializers import NullSerializer

from ..errors import StoreUnavailable
from ..key import session_of
from ..ledger import admission, keys, operator
from ..logs import log
from ..message import Message
from .clock import Clock
from .model import Action, Filter, Record, Summary, Tally
from .signals import Signals
from .tx import Rules, Tx

P = ParamSpec("P")
R = TypeVar("R")
Listed = TypeVar("Listed", Record, Action)
Work = Callable[[Tx], Awaitable[R]]

PAGE = 500
RETRY_PAUSE = 0.25
COMPLAIN_EVERY = 30


class Store(BaseCache, ABC):  # type: ignore[misc]
    queues_messages = True
    lease: float  # how long a claim holds unless it is renewed
    poll: float  # how long a change can go unannounced

    def __init__(self, rules: Rules) -> None:
        super().__init__(serializer=NullSerializer(), timeout=None)  # each backend bounds its own waits
        self.rules = rules
        self.clock = Clock()
        self.signals = Signals()
        self._complained_at = -float("inf")

    @abstractmethod
    async def open(self, *, serve: bool) -> None:
        """Raises `ConfigError` or `StoreUnavailable`. With `serve`, this process is about to run messages."""

    async def vet(self) -> None:
        """Raises `ConfigError` if the server behind the store is set up in a way that breaks the promises."""

    @abstractmethod
    def transact(self, work: Work[R], session: str = "") -> Awaitable[R]:
        """Run `work` atomically and durably. Calls that name one session take effect in the order they were made."""

    @abstractmethod
    async def view(self, work: Work[R]) -> R:
        """Run `work`, which only reads, without holding up writers."""

    @abstractmethod
    async def page(self, kind: type[Listed], where: Filter, limit: int) -> list[Listed]: ...

    @abstractmethod
    async def summary(self) -> Summary: ...

    @abstractmethod
    async def tallies(self, hours: int) -> list[Tally]: ...

    @abstractmethod
    async def ping(self) -> None:
        """Raises `StoreUnavailable` unless the store takes writes."""

    def persist(self, work: Work[R], session: str = "") -> Awaitable[R]:
        """Like `transact`, but waits out an outage, and takes effect once."""
        return self._insist(self.transact, work, session)

    async def _insist(self, attempt: Callable[..., Awaitable[R]], *args: Any) -> R:
        while True:
            try:
                return await attempt(*args)
            except StoreUnavailable as error:
                if time.monotonic() - self._complained_at > COMPLAIN_EVERY:
                    self._complained_at = time.monotonic()
                    log.error("store_unavailable", reason=str(error))
                await asyncio.sleep(RETRY_PAUSE)

    def write(
        self, step: Callable[Concatenate[Tx, P], Awaitable[R]], *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[R]:
        return self.transact(lambda tx: step(tx, *args, **kwargs))

    async def scan(self, kind: type[Listed], where: Filter, limit: int = 0) -> AsyncIterator[Listed]:
        """Everything that matches, or the newest `limit`, a page at a time."""
        left = limit or float("inf")
        while left and (page := await self.page(kind, where, int(min(left, PAGE)))):
            for item in page:
                yield item
            where, left = where.after(page[-1]), left - len(page)

    def newest(self, kind: type[Listed], where: Filter) -> Awaitable[list[Listed]]:
        """The first page, after waiting out an outage."""
        return self._insist(self.page, kind, where, PAGE)

    # aiocache's backend interface

    async def add(self, key: str, value: Message, ttl: float | None = None) -> bool:
        """Without aiocache's wrappers: they can skip the write, and cost as much as it does."""
        if key != value.key or not ttl:
            raise TypeError("add takes a message's own key, the message and a ttl")
        record = await self.transact(lambda tx: admission.admit(tx, value, ttl), session_of(key))
        if record is None:
            raise ValueError(f"Key {key} already exists")  # aiocache's way of saying so
        if record.reason:
            log.warning("accepted", key=key, state=record.state, reason=record.reason)
        else:
            log.info("accepted", key=key, state=record.state)
        return True

    async def _get(self, key: str, encoding: str | None = None, _conn: Any = None) -> Message | None:
        record = await self.view(lambda tx: keys.holder(tx, key))
        return record.message if record else None

    async def _exists(self, key: str, _conn: Any = None) -> bool:
        return await self._get(key) is not None

    async def _delete(self, key: str, _conn: Any = None) -> int:
        record = await self.view(lambda tx: keys.holder(tx, key))
        if record:
            await self.write(operator.forget, record.id, "aiocache")
        return int(record is not None)
