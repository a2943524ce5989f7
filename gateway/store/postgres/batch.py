"""Runs many ledger transactions inside one PostgreSQL transaction.

The ledger transactions advance in rounds, so that similar reads share one statement. Each locks whatever it reads or
writes: with an advisory lock against other processes, and with an entry in `_owners` against the rest of the batch. A
transaction never waits here for another process's lock. It gives way, and runs again in a later batch.
"""

from collections import Counter, defaultdict
from collections.abc import Coroutine, Generator, Iterable, Sequence
from types import coroutine
from typing import Any

from ...support.clock import ClockReading
from ..base import TABLES
from .database import Connection
from .schema import ID_BLOCK, Row, arrays, lock_number, primary_key, stored_id, upsert

_TRY_LOCKS = "SELECT pg_try_advisory_xact_lock(number) FROM unnest($1::bigint[]) number"


class GiveWay(BaseException):
    """Moves a transaction to a later batch. It is not an `Exception`, so that the ledger cannot catch it."""

    def __init__(self, lock: str) -> None:
        self.lock = lock


@coroutine
def _next_round() -> Generator[None, None, None]:
    yield


class Batch:
    def __init__(self, connection: Connection, clock: ClockReading, backlog: int, *, writes: bool) -> None:
        self.clock = clock
        self.writes = writes
        # Read at the start of the batch. A question that opens later is shown after everything that this batch dates.
        self.may_have_open_questions = True
        self.backlog, self.backlog_change = backlog, 0
        self.tallies: Counter[tuple[int, str, str]] = Counter()
        self.topics: set[str] = set()
        self.rows: dict[type, dict[int | str, Row]] = defaultdict(dict)
        self.rows_under: dict[str, dict[tuple[type, int | str], Row]] = defaultdict(dict)  # by lock
        self._connection = connection
        self._round = 0
        self._granted_in: dict[str, int] = {}  # the round that granted each advisory lock; -1 if refused
        self._owners: dict[str, object] = {}
        self._moved = self._is_deadlocked = False
        self._wanted_locks: set[str] = set()
        self._wanted_reads: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._answers: dict[str, list[Any]] = {}
        self._remembered: dict[tuple[str, tuple[Any, ...]], Any] = {}
        self._wanted_id = self._next_id = self._ids_left = self._ids_round = 0

    async def run(self, chains: list[Coroutine[None, None, None]]) -> None:
        """Run the coroutines in rounds until all have ended. They may await nothing but this batch."""
        try:
            while chains:
                self._moved = False
                chains = [chain for chain in chains if next(chain.__await__(), "ended") is None]
                if self._wanted_locks or self._wanted_reads or self._wanted_id:
                    await self._serve()
                else:
                    self._is_deadlocked = bool(chains) and not self._moved
        finally:
            for chain in chains:
                chain.close()

    async def _serve(self) -> None:
        self._round += 1
        if names := [*self._wanted_locks]:
            granted = await self._connection.fetch(_TRY_LOCKS, [*map(lock_number, names)])
            self._granted_in |= {name: self._round if row[0] else -1 for name, row in zip(names, granted, strict=True)}
        for sql, arguments in self._wanted_reads.items():
            self._answers[sql] = [row[0] for row in await self._connection.fetch(sql, *zip(*arguments, strict=True))]
        if self._wanted_id:
            self._next_id = await self._connection.value("SELECT reserve_ids($1)", self._wanted_id)
            self._ids_left, self._ids_round = ID_BLOCK, self._round
        self._wanted_locks, self._wanted_reads, self._wanted_id = set(), defaultdict(list), 0

    async def read(self, sql: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Read in the next round. `sql` takes one array per argument, and returns one value per element."""
        if not arguments:
            return []
        wanted = self._wanted_reads[sql]
        start = len(wanted)
        wanted += arguments
        await _next_round()
        return self._answers[sql][start : start + len(arguments)]

    async def read_locked(self, sql: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Like `read`, for locked rows. These cannot change before the commit, so the answers are cached."""
        if new := [one for one in arguments if (sql, one) not in self._remembered]:
            self._remembered.update(zip([(sql, one) for one in new], await self.read(sql, new), strict=True))
        return [self._remembered[sql, one] for one in arguments]

    async def lock(self, owner: object, names: Sequence[str], held: set[str]) -> None:
        """Take these locks and add them to `held`. Raises `GiveWay` if one cannot be had."""
        if new := [name for name in names if name not in self._granted_in]:
            self._wanted_locks.update(new)
            await _next_round()
        for name in names:
            if self._granted_in[name] < 0:
                raise GiveWay(name)
            while self._owners.setdefault(name, owner) is not owner:
                if self._is_deadlocked:
                    self._is_deadlocked = False
                    raise GiveWay(name)
                await _next_round()
            held.add(name)

    def adopt(self, owner: object, name: str, held: set[str]) -> bool:
        """Record an advisory lock that a query took. False if another transaction of this batch is using it."""
        if self._granted_in.get(name, -1) < 0:
            self._granted_in[name] = self._round
        if self._owners.setdefault(name, owner) is owner:
            held.add(name)
        return name in held

    def release(self, held: Iterable[str]) -> None:
        self._moved = True
        for name in held:
            del self._owners[name]

    async def next_id(self, least: int, held: set[str]) -> int:
        """A new id, reserved after the `held` locks were granted, and so above every id committed under them."""
        granted_in = max(map(self._granted_in.__getitem__, held), default=0)
        while not self._ids_left or self._ids_round < granted_in or self._next_id < least:
            self._wanted_id = max(self._wanted_id, least)
            await _next_round()
        self._next_id, self._ids_left = self._next_id + 1, self._ids_left - 1
        return self._next_id - 1

    def keep(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if former := self.rows[row.kind].get(row.id):
                del self.rows_under[former.lock][row.kind, row.id]
            self.rows[row.kind][row.id] = self.rows_under[row.lock][row.kind, row.id] = row

    @property
    def has_changes(self) -> bool:
        return bool(any(self.rows.values()) or self.backlog_change or self.tallies or self._ids_round)

    async def write_rows(self) -> None:
        for kind, rows in self.rows.items():
            if kept := [row for row in rows.values() if row.doc]:
                await self._connection.fetch(upsert(kind), *arrays(kind, kept))
            if gone := [stored_id(row.id) for row in rows.values() if not row.doc]:
                await self._connection.fetch(f"DELETE FROM {TABLES[kind]} WHERE {primary_key(kind)[0]} = ANY($1)", gone)
