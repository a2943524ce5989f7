"""The SQLite store: one writer thread, many transactions to a commit."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import filelock

from ...ledger.operator import upkeep
from ...ledger.tx import Rules, Tx
from ...model.documents import Record, StoredReply, StoreOrigin
from ...model.queries import Filter, Summary, Tally
from ...support.errors import ConfigError, Refused, StoreUnavailable
from ...support.ids import derive
from ..base import Listed, R, Store, Work
from ..batch import Batcher
from ..guard import HALTED, Holding
from ..marks import LatestCommit
from ..migrations import stages
from . import backup, migrate, wal
from .memory import Memory
from .packing import unpack
from .schema import APPLICATION_ID, create_schema
from .search import page, scan
from .tx import SqliteTx

CHECKPOINT_EVERY = 2000  # transactions
UNREADY_AFTER_FAILURE = 3  # on a full disk a small write can still fit where a message did not
_COUNT = "UPDATE totals SET commits = commits + 1, committed_at = ? RETURNING commits"


class _Connection:
    """A connection and the one thread that uses it."""

    def __init__(self, path: Path, patience: float, options: str = "") -> None:
        uri = f"{path.as_uri()}?{options}"
        self.db = sqlite3.connect(
            uri, uri=True, timeout=patience, isolation_level=None, check_same_thread=False, cached_statements=512
        )
        self._thread = ThreadPoolExecutor(1, "store")

    async def call(self, function: Callable[..., R], *args: Any) -> R:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, function, self.db, *args)
        except sqlite3.Error as error:
            raise StoreUnavailable(f"SQLite: {error}") from error

    def start(self, function: Callable[..., None], *args: Any) -> None:
        """Like `call`, for work that nobody waits for, and whose failure loses nothing."""
        self._thread.submit(function, self.db, *args)

    async def close(self) -> None:
        await self.call(sqlite3.Connection.close)
        self._thread.shutdown()


def _complete(work: Awaitable[R]) -> R:
    """Run a coroutine that never suspends. The ledger is async only for the sake of the other stores."""
    try:
        next(work.__await__())
    except StopIteration as stop:
        result: R = stop.value
        return result
    raise RuntimeError("a transaction may await nothing but its Tx")


async def _run_each(tx: SqliteTx, batch: list[Work[Any]], is_halted: bool) -> list[Any]:
    """Return each transaction's result. A refusal counts as one if it has changed nothing, and else fails the batch."""
    results: list[Any] = []
    for work in batch:
        if is_halted and not isinstance(work, Holding):
            results.append(StoreUnavailable(HALTED))
            continue
        before = (tx.changes, tx.backlog_change)
        try:
            results.append(await work(tx))
        except Refused as refusal:
            if before != (tx.changes, tx.backlog_change):
                raise
            results.append(refusal)
    return results


def _file_id(path: Path) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def _format(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchall()[0][0])


def _is_empty(db: sqlite3.Connection) -> bool:
    return not db.execute("SELECT 1 FROM sqlite_master").fetchall()


class SqliteStore(Store):
    lease = 1e9  # no expiry is needed: the file lock shows that the owner is alive; see `_end_leases`
    has_replicas = False
    poll = 1.0  # the command line writes to the file and cannot announce it

    def __init__(self, path: Path, rules: Rules) -> None:
        super().__init__(rules)
        self.path = path.resolve()
        self.place = str(self.path)
        self._writer_name = derive(self.place)  # one name will do: each server continues the last one's count
        self._checkpoints = backup.checkpoints_of(path)
        self._lock = filelock.FileLock(f"{self.path}.lock", thread_local=False)
        self._batcher: Batcher[tuple[Work[Any], str]] = Batcher(self._flush_claims_last)
        self.memory: Memory | None = None
        self._connections: list[_Connection] = []
        self._failed_at = -float("inf")
        self._since_checkpoint = 0

    async def open(self, *, serve: bool) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if serve:
                self._lock.acquire(blocking=False)
            if not self.path.exists():
                self.path.touch(mode=0o600)  # it holds what people wrote
            # An operator's long search has its own connection, so that it holds up no read that an ack waits for.
            self._connections = [_Connection(self.path, patience=2 if serve else 15) for _ in range(3)]
            self._writer, self._reader, self._searcher = self._connections
            await self._writer.call(self._prepare)
            self._opened = _file_id(self.path)
            if serve:
                await self._writer.call(backup.unpack_checkpoints, self._checkpoints)
        except filelock.Timeout:
            raise ConfigError(
                f"{self.path}: another gateway is serving this store; stop it, or use PostgreSQL for several replicas"
            ) from None
        except (OSError, sqlite3.Error, StoreUnavailable) as error:
            raise self._cannot_open(error) from None

    async def open_to_check(self) -> bool:
        try:
            nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
            if not (os.access(nearest, os.W_OK) and (nearest == self.path or nearest.is_dir())):
                raise self._cannot_open(f"this user cannot write to {nearest}")
            if nearest != self.path:
                return False
            # Without a log nobody has the file open, and a reader that is only read-only would leave a log behind.
            options = "mode=ro" if Path(f"{self.path}-wal").exists() else "mode=ro&immutable=1"
            self._connections = [_Connection(self.path, 15, options)]
            self._writer = self._reader = self._searcher = self._connections[0]
            if await self._reader.call(_is_empty):
                return False
            await self._reader.call(self._check_file)
        except (OSError, sqlite3.Error, StoreUnavailable) as error:
            raise self._cannot_open(error) from None
        return True

    def _cannot_open(self, cause: object) -> ConfigError:
        return ConfigError(f"{self.path}: cannot open the store ({cause}); check `store`")

    async def stored_format(self) -> int:
        return await self._writer.call(_format)

    async def set_format(self, number: int) -> None:
        await self._writer.call(lambda db: db.executescript(f"PRAGMA user_version = {number}"))

    async def attach(self) -> None:
        await self.transact(_end_leases)
        self.memory = Memory()

    async def is_outdated(self) -> bool:
        return await self._writer.call(migrate.is_pending) or await super().is_outdated()

    async def _migrate(self) -> None:
        try:
            with self._lock.acquire(blocking=False):
                await self._writer.call(migrate.begin)
                await stages.migrate(self, lambda: self._writer.call(migrate.change_layout))
                while await self._writer.call(migrate.is_pending):
                    await self.transact(migrate.move_batch)
        except filelock.Timeout:
            raise ConfigError(
                f"{self.path}: it is of an older format, and an older gateway is serving it or a newer one is "
                "migrating it; stop the older gateway, or wait"
            ) from None

    async def is_served(self, account: str) -> bool:
        return False

    def _check_file(self, db: sqlite3.Connection) -> None:
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise ConfigError(f"{self.path}: this database belongs to another program; give `store` a path of its own")
        self.check_format_at_start(_format(db), self.path)

    def _prepare(self, db: sqlite3.Connection) -> None:
        db.executescript(wal.MANUAL_CHECKPOINTS)
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA fullfsync = ON")  # macOS's plain fsync stops at the drive's cache
        if _is_empty(db):
            db.execute("PRAGMA journal_mode = WAL")
            with db:
                db.execute("BEGIN IMMEDIATE")
                if _is_empty(db):
                    create_schema(db)
        self._check_file(db)
        db.execute("PRAGMA journal_mode = WAL")  # a restored backup may not be

    async def close(self) -> None:
        await self._batcher.idle()
        while self._connections:
            await self._connections.pop().close()
        self._lock.release()

    def transact(self, work: Work[R], session: str = "") -> Awaitable[R]:
        return self._batcher.submit((work, session))

    async def _flush_claims_last(self, batch: list[tuple[Work[Any], str]]) -> list[Any]:
        """Run a batch with the claims (which name no session) last, so that they find the work just queued."""
        order = [number for number, (_, session) in enumerate(batch) if session]
        order += [number for number, (_, session) in enumerate(batch) if not session]
        results = dict(zip(order, await self._flush([batch[number][0] for number in order]), strict=True))
        return [results[number] for number in range(len(batch))]

    async def _flush(self, batch: list[Work[Any]]) -> list[Any]:
        try:
            results, topics = await self._writer.call(self._apply, batch)
        except Exception as error:
            if isinstance(error, StoreUnavailable) and not isinstance(error, Refused):
                self._failed_at = time.monotonic()
                raise
            if len(batch) == 1:
                raise
            # One faulty transaction rolled back the batch. Run each alone, so that only its own caller fails.
            alone = await asyncio.gather(*(self._flush([work]) for work in batch), return_exceptions=True)
            return [result[0] if isinstance(result, list) else result for result in alone]
        self.signals.announce(topics)
        self._since_checkpoint += len(batch)
        if self._since_checkpoint >= CHECKPOINT_EVERY or wal.is_long(self.path):
            self._since_checkpoint = 0
            self._writer.start(wal.checkpoint, self.path)  # now, while the loop is busy with these results
        return results

    def _apply(self, db: sqlite3.Connection, batch: list[Work[Any]]) -> tuple[list[Any], set[str]]:
        try:
            return self._run_and_commit(db, batch)
        except BaseException:
            if self.memory:
                self.memory.drop()
            raise

    def _run_and_commit(self, db: sqlite3.Connection, batch: list[Work[Any]]) -> tuple[list[Any], set[str]]:
        with db:  # rolls back on an error
            db.execute("BEGIN IMMEDIATE")
            changes, is_halted = db.total_changes, self._is_halted(db)
            tx = self._begin(db, self.memory)
            results = _complete(_run_each(tx, batch, is_halted))
            tx.flush()
            counted = db.execute(_COUNT, (tx.now,)).fetchall() if self.guard and db.total_changes != changes else None
            self._commit(db)
        if self.guard and counted:
            self.guard.note(LatestCommit(self._writer_name, counted[0][0], tx.now))
        return results, tx.topics

    def _is_halted(self, db: sqlite3.Connection) -> bool:
        if self.guard is None:
            return False
        if _file_id(self.path) != self._opened:  # the connection would go on writing to a file that nobody reads again
            raise StoreUnavailable(f"{self.path} has been replaced or removed; restart the gateway")
        ((commits, origin),) = db.execute("SELECT commits, (SELECT doc FROM origin) FROM totals").fetchall()
        return self.guard.halts(unpack(StoreOrigin, origin or b"{}"), commits >= self.guard.progress.commits)

    def _begin(self, db: sqlite3.Connection, memory: Memory | None = None) -> SqliteTx:
        self.check_format(_format(db))
        if memory:
            memory.refresh(db)
        return SqliteTx(db, self.rules, self.lease, self.clock.read_local(), memory)

    def _commit(self, db: sqlite3.Connection) -> None:
        db.commit()

    async def view(self, work: Work[R]) -> R:
        def read(db: sqlite3.Connection) -> R:
            with db:
                db.execute("BEGIN")
                return _complete(work(self._begin(db)))

        return await self._reader.call(read)

    async def ping(self) -> None:
        if time.monotonic() - self._failed_at < UNREADY_AFTER_FAILURE:
            raise StoreUnavailable("SQLite: a write has just failed")
        await self.transact(lambda tx: tx.next_id())

    async def page(self, kind: type[Listed], where: Filter, limit: int) -> list[Listed]:
        return await self._searcher.call(page, kind, where, limit)

    async def scan(self, kind: type, needles: Sequence[bytes], before: int, into: type[R]) -> tuple[list[R], int]:
        return await self._searcher.call(scan, kind, needles, before, into)

    async def scrub(self) -> str:
        return await asyncio.to_thread(backup.scrub, self.path)

    async def has_checkpoints(self) -> bool:
        return self._checkpoints.exists()

    async def is_backup(self) -> bool:
        return await self._writer.call(backup.is_backup)

    async def restore_note(self) -> tuple[str, float] | None:
        return await self._writer.call(backup.restore_note)

    async def forget_being_a_backup(self) -> None:
        await self._writer.call(backup.forget_being_a_backup)

    async def _progress(self) -> LatestCommit:
        sql = "SELECT commits, committed_at FROM totals"
        return LatestCommit(self._writer_name, *await self._reader.call(lambda db: db.execute(sql).fetchall()[0]))

    async def has_reached(self, progress: LatestCommit) -> bool:
        return (await self._progress()).commits >= progress.commits

    async def last_commit_before(self, at: float) -> float:
        return (await self._progress()).at

    async def summary(self) -> Summary:
        sql = """SELECT backlog, (SELECT min(id) FROM records WHERE state = 'queued' AND state != 'done'),
            (SELECT count(*) FROM records WHERE needs_person = 1),
            (SELECT count(*) FROM actions WHERE needs_person = 1)
            + (SELECT count(*) FROM replies WHERE needs_person = 1) FROM totals"""
        backlog, oldest, *needs = await self._reader.call(lambda db: db.execute(sql).fetchall()[0])
        return Summary(backlog, max(0, time.time() - oldest / 1e6) if oldest else 0, *needs)

    async def tallies(self, hours: int) -> list[Tally]:
        since = (time.time() // 3600 - hours,)
        rows = await self._reader.call(lambda db: db.execute("SELECT * FROM tallies WHERE hour > ?", since).fetchall())
        return [Tally(*row) for row in rows]


async def _end_leases(tx: Tx) -> None:
    """End all leases. This process has the file lock, so every earlier owner of a lease is dead."""
    assert isinstance(tx, SqliteTx)
    held: list[Record | StoredReply] = [
        *tx.select(Record, "SELECT doc FROM records WHERE state = 'running' AND state != 'done'"),
        *tx.select(StoredReply, "SELECT doc FROM replies WHERE state = 'started' AND state != 'done'"),
    ]
    for item in held:
        tx.put(upkeep.without_lease(item))
