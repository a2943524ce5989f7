"""What every store offers: it runs the ledger's transactions, and finds documents for operators."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from ..ledger.tx import Rules, Tx
from ..model.documents import Action, Record
from ..model.queries import Filter, Summary, Tally
from ..support.clock import Clock
from ..support.errors import StoreUnavailable
from ..support.logs import log
from .signals import Signals

P = ParamSpec("P")
R = TypeVar("R")
Listed = TypeVar("Listed", Record, Action)
Work = Callable[[Tx], Awaitable[R]]

PAGE = 500
RETRY_PAUSE = 0.25
COMPLAIN_EVERY = 30


class Store(ABC):
    lease: float  # how long a claim holds unless it is renewed
    poll: float  # how long a change can go unannounced

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.clock = Clock()
        self.signals = Signals()
        self._complained_at = -float("inf")

    @abstractmethod
    async def open(self, *, serve: bool) -> None:
        """Raises `ConfigError` or `StoreUnavailable`. With `serve`, this process is about to run messages."""

    @abstractmethod
    async def close(self) -> None: ...

    async def check_durability(self) -> None:
        """Raises `ConfigError` if the server behind the store is set up in a way that breaks the promises."""
        return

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

    def transact_with_retry(self, work: Work[R], session: str = "") -> Awaitable[R]:
        """Like `transact`, but waits out an outage, and takes effect once."""
        return self._retry_outages(self.transact, work, session)

    async def _retry_outages(self, attempt: Callable[..., Awaitable[R]], *args: Any) -> R:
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
        return self._retry_outages(self.page, kind, where, PAGE)
