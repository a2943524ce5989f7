"""Gathers transactions into batches, and commits each batch, even finding out the outcome after a lost answer."""

import asyncio
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from typing import Any

from ...model.documents import StoreOrigin, decode
from ...support.clock import elapsed
from ...support.errors import StoreUnavailable
from ...support.logs import log
from ..base import RETRY_PAUSE, Store, Work
from ..batch import let_others_join
from ..guard import HALTED, Holding
from ..marks import LatestCommit
from .batch import Batch, GiveWay
from .database import Connection, Database, Deadlock
from .schema import lock_number
from .tx import PostgresTx

MAX_JOBS = 256  # each job takes a few locks, and the server has about 6,400 by default
MAX_OF_A_SESSION = 32  # they run one after another, and the rest of the batch waits for them
MAX_WAIT = 1.4  # seconds before a caller that can retry gets `StoreUnavailable`
TICK = 0.1

# After a day idle, a writer's row is merged into the row 'former', which keeps the latest time of those merged.
HAS_REACHED = """$2::bigint = 0 OR EXISTS (SELECT FROM writers WHERE id = $1 AND commits >= $2)
    OR EXISTS (SELECT FROM writers WHERE id = 'former' AND seen >= to_timestamp($3))"""
_HAS_QUESTIONS = "EXISTS (SELECT FROM questions WHERE audience IS NOT NULL)"
_BEGIN = f"""SELECT extract(epoch FROM clock_timestamp())::float8, number, current_setting('fsync'), backlog, commits,
    (SELECT doc FROM origin), {HAS_REACHED}, {{}} FROM format,
    (SELECT coalesce(sum(backlog), 0)::bigint backlog, coalesce(sum(commits), 0)::bigint commits FROM writers) sums"""
_MARK = """WITH tallied AS (
      INSERT INTO tallies SELECT hour, channel, what, $1, count
      FROM unnest($4::int[], $5::text[], $6::text[], $7::bigint[]) added(hour, channel, what, count)
      ON CONFLICT (hour, channel, what, writer) DO UPDATE SET count = tallies.count + excluded.count)
    INSERT INTO writers VALUES ($1, $2, $3, to_timestamp($8))
    ON CONFLICT (id) DO UPDATE SET commits = $2, backlog = writers.backlog + $3, seen = excluded.seen"""
# This upsert waits for a commit in doubt to end. Because it writes, it also waits for the standby to have that commit.
_LAST_COMMIT = """INSERT INTO writers VALUES ($1, 0, 0, 'epoch') ON CONFLICT (id) DO UPDATE SET id = $1
    RETURNING commits"""


@dataclass(slots=True, eq=False)
class _Job:
    work: Work[Any]
    session: str
    waits_out_doubt: bool
    future: asyncio.Future[Any]
    result: Any = None
    has_run: bool = False
    refused: str = ""  # the lock at which it last gave way
    refusals: int = 0
    refused_since: float = 0
    has_failed: bool = False

    def fail(self, error: Exception) -> None:
        self.has_failed = True
        if not self.future.done():
            self.future.set_exception(error)


class Queue:
    def __init__(self, store: Store, database: Database, announce: Callable[[set[str]], None] | None) -> None:
        """A queue without `announce` runs only reads."""
        self._store, self._database, self._announce = store, database, announce
        self._pending: list[_Job] = []
        self._running: list[_Job] = []
        self._task: asyncio.Task[None] | None = None
        self._silent_ticks = 0
        self._writer, self._commits = secrets.token_hex(12), 0
        self.counts: Counter[str] = Counter()

    def submit(self, work: Work[Any], session: str = "", *, waits_out_doubt: bool = False) -> asyncio.Future[Any]:
        job = _Job(work, session, waits_out_doubt, asyncio.get_running_loop().create_future())
        self._pending.append(job)
        if self._task is None:
            self._task = asyncio.create_task(self._drain(), context=Context())  # without the caller's context
        return job.future

    async def close(self) -> None:
        if task := self._task:
            await asyncio.wait([task], timeout=MAX_WAIT)
            task.cancel()
            await asyncio.wait([task])

    def _answered(self) -> None:
        self._silent_ticks = 0
        self.counts["round_trips"] += 1

    def _tick(self) -> None:
        """Fail waiting jobs if the server is silent. Counting ticks keeps a blocked event loop from looking so."""
        self._timer = asyncio.get_running_loop().call_later(TICK, self._tick)
        self._silent_ticks += 1
        if self._silent_ticks * TICK > MAX_WAIT:
            for job in (*self._running, *self._pending):
                if not job.waits_out_doubt:
                    job.fail(StoreUnavailable("PostgreSQL does not answer, or waits for its synchronous standby"))

    async def _drain(self) -> None:
        self._silent_ticks = 0
        self._tick()
        try:
            while self._pending:
                await let_others_join(lambda: len(self._pending))
                if jobs := self._take():
                    await self._run_batch(jobs)
        finally:
            self._timer.cancel()
            self._task = None

    def _take(self) -> list[_Job]:
        taken: dict[str, int] = defaultdict(int)
        later: list[_Job] = []
        self._running = []
        for job in self._pending:
            if not job.has_failed:
                taken[job.session] += bool(job.session)
                has_room = len(self._running) < MAX_JOBS and taken[job.session] <= MAX_OF_A_SESSION
                (self._running if has_room else later).append(job)
        self._pending = later
        return self._running

    async def _run_batch(self, jobs: list[_Job]) -> None:
        try:
            await self._run_and_commit(jobs)
        except Deadlock:
            self._pending[:0] = jobs
            return
        except Exception as error:
            for job in jobs:
                job.fail(error)
            return
        self._pending[:0] = [job for job in jobs if not job.has_run]
        for job in jobs:
            if job.has_run and not job.future.done():
                (job.future.set_exception if isinstance(job.result, Exception) else job.future.set_result)(job.result)

    async def _run_and_commit(self, jobs: list[_Job]) -> None:
        is_committing = False
        try:
            async with self._database.connection(answered=self._answered) as connection:
                batch = await self._run(connection, jobs)
                if not batch.has_changes:
                    await connection.script("ROLLBACK")
                    return
                await batch.write_rows()
                self._commits += 1
                tallies = [[*column] for column in zip(*batch.tallies, strict=True)] or [[], [], []]
                marks = (self._writer, self._commits, batch.backlog_change)
                await connection.fetch(_MARK, *marks, *tallies, [*batch.tallies.values()], batch.clock.now)
                is_committing = True
                await connection.script("COMMIT")
        except StoreUnavailable as error:
            if not (is_committing and await self._was_committed(error)):
                raise
        self.counts["commits"] += 1
        if guard := self._store.guard:
            guard.note(LatestCommit(self._writer, self._commits, batch.clock.now))
        if self._announce:
            self._announce(batch.topics)

    async def _was_committed(self, error: StoreUnavailable) -> bool:
        """Find out whether a commit whose answer was lost took effect. Nothing else is written meanwhile."""
        log.warning("commit_in_doubt", reason=str(error))
        while True:
            try:
                async with self._database.connection() as connection:
                    return bool(await connection.value(_LAST_COMMIT, self._writer) == self._commits)
            except StoreUnavailable as outage:
                self._store.complain(outage)
                await asyncio.sleep(RETRY_PAUSE)

    async def _run(self, connection: Connection, jobs: list[_Job]) -> Batch:
        writes = self._announce is not None
        await connection.script("BEGIN" if writes else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        await self._wait_for_refused_locks(connection, jobs)
        asked = elapsed()
        guard = self._store.guard if writes else None
        sql = _BEGIN.format(_HAS_QUESTIONS if guard else "true")  # a store that is not served may lack that column
        if not (rows := await connection.fetch(sql, *(guard.progress if guard else LatestCommit()))):
            raise StoreUnavailable("PostgreSQL: the table `format` is empty, as during a restore")
        ((now, format, fsync, backlog, commits, origin, has_reached, has_questions),) = rows
        self._store.check_format(format)
        is_halted = guard and guard.halts(decode(StoreOrigin, origin or b"{}"), has_reached, commits)
        if writes and fsync != "on" and self._database.needs_fsync:
            raise StoreUnavailable("PostgreSQL: fsync is off; set it to on")
        batch = Batch(connection, self._store.clock.read(now, asked), backlog, writes=writes)
        batch.may_have_open_questions = has_questions
        by_session = defaultdict(list)
        for job in jobs:
            if is_halted and not isinstance(job.work, Holding):
                job.has_run, job.result = True, StoreUnavailable(HALTED)
            else:
                job.has_run = False
                by_session[job.session].append(job)
        claims_and_upkeep = by_session.pop("", [])  # last, so that they find what the others have queued
        await batch.run([self._in_order(batch, same) for same in by_session.values()])
        await batch.run([self._in_order(batch, [job]) for job in claims_and_upkeep])
        return batch

    async def _wait_for_refused_locks(self, connection: Connection, jobs: list[_Job]) -> None:
        """Wait for locks that jobs were refused, so that no job starves.

        This cannot deadlock: no other lock has been taken yet, and every process waits in the same order.
        """
        refused = {job.session or id(job) for job in jobs if job.refused}
        has_other_work = any((job.session or id(job)) not in refused for job in jobs)
        if numbers := sorted({lock_number(job.refused) for job in jobs if job.refusals > has_other_work}):
            self.counts["lock_waits"] += 1
            await connection.fetch("SELECT wait_for_locks($1)", numbers)

    async def _in_order(self, batch: Batch, jobs: list[_Job]) -> None:
        for job in jobs:
            tx = PostgresTx(batch, self._store.rules, self._store.lease)
            try:
                await tx.lock(job.session)
                job.result = await job.work(tx)
                await tx.keep()
            except GiveWay as refusal:
                return self._put_off(jobs, job, refusal.lock)
            except Exception as error:
                job.result = error
            finally:
                tx.release()
            job.has_run = True
        return None

    def _put_off(self, jobs: list[_Job], first: _Job, lock: str) -> None:
        self.counts["lock_refusals"] += 1
        first.refused, first.refusals = lock, first.refusals + 1
        for job in jobs[jobs.index(first) :]:
            job.refused_since = job.refused_since or time.monotonic()
            if time.monotonic() - job.refused_since > MAX_WAIT and first.refusals > 3 and not job.waits_out_doubt:
                job.fail(StoreUnavailable("PostgreSQL: another process keeps this session locked"))
