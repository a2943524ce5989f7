"""The PostgreSQL store: any number of replicas share it."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ...config.schema import PostgresSettings
from ...ledger.tx import Rules
from ...model.queries import TALLY_HOURS, Filter, Summary, Tally
from ...support.errors import ConfigError, StoreUnavailable
from ...support.logs import log
from ..base import TABLES, Listed, R, Store, Work
from ..marks import LatestCommit
from ..migrations import stages
from . import schema, search, standbys
from .database import Connection, Database
from .news import News
from .queue import HAS_REACHED, Queue
from .url import database_of, each_host

OLDEST_VERSION = 13
SEARCH_TIMEOUT = 60

_SUMMARY = """SELECT (SELECT coalesce(sum(backlog), 0)::bigint FROM writers),
    extract(epoch FROM now())::float8
      - (SELECT seq FROM records WHERE state BETWEEN $1 AND $1 ORDER BY state, seq LIMIT 1) / 1e6::float8,
    (SELECT count(*) FROM records WHERE person IS NOT NULL),
    (SELECT count(*) FROM actions WHERE person IS NOT NULL) + (SELECT count(*) FROM replies WHERE person IS NOT NULL)"""
_TALLIES = """SELECT hour, channel, what, sum(count)::bigint FROM tallies
    WHERE hour > extract(epoch FROM now())::bigint / 3600 - $1 GROUP BY 1, 2, 3"""
_TIDY = f"""WITH old AS (DELETE FROM tallies WHERE hour < extract(epoch FROM now())::bigint / 3600 - {TALLY_HOURS}),
    gone AS (DELETE FROM writers WHERE seen < now() - interval '1 day' AND id != 'former' RETURNING *)
    INSERT INTO writers SELECT 'former', sum(commits), sum(backlog), max(seen) FROM gone HAVING count(*) > 0
    ON CONFLICT (id) DO UPDATE SET backlog = writers.backlog + excluded.backlog,
    commits = writers.commits + excluded.commits, seen = greatest(writers.seen, excluded.seen)"""
# Between preparing a statement and running it, a transaction does not count as idle, so no timeout ends it.
_END_STALLED = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE (datname, usename, application_name) = (current_database(), user, current_setting('application_name'))
    AND state = 'active' AND wait_event = 'ClientRead' AND state_change < clock_timestamp() - interval '3s'"""
# Reads pg_locks instead of trying the lock: two processes that tried at once would each take the other for a server.
_IS_LOCKED = """SELECT FROM pg_locks WHERE locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = $1
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
# Through a pooler that ignored its search_path, release 0.2.0 made its tables in the user's default schema.
_STRAY = """SELECT schemaname FROM pg_tables WHERE tablename IN ('format', 'writers', 'tallies') AND schemaname != $1
    AND schemaname = ANY (current_schemas(false) || 'public'::name) GROUP BY 1 HAVING count(*) = 3"""
_MAY_CREATE = """SELECT coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
    has_database_privilege(current_database(), 'CREATE'))"""


class PostgresStore(Store):
    poll = 3.0  # a replica can die between a commit and its announcement

    def __init__(self, url: str, settings: PostgresSettings, rules: Rules) -> None:
        super().__init__(rules)
        self.lease = settings.lease
        self.place = f"{url.rpartition('@')[2].partition('?')[0]} {settings.schema_name}"
        self._url, self._schema = url, settings.schema_name
        self._database = Database(url, settings)
        self._news = News(self._database, self.signals)
        self._writes = Queue(self, self._database, self._news.announce)
        self._reads = Queue(self, self._database, None)
        self._searches = asyncio.Semaphore(2)  # the other two connections are the queues'
        self._chores: list[asyncio.Task[None]] = []

    @property
    def places(self) -> list[str]:
        return [f"{database_of(url)} {self._schema}" for url in each_host(self._url)]

    @property
    def counts(self) -> Mapping[str, int]:
        return self._writes.counts + self._reads.counts

    async def open(self, *, serve: bool) -> None:
        if not await self.open_to_check():
            await self._create_schema()
            self.check_format_at_start(await self.stored_format())

    async def open_to_check(self) -> bool:
        await self._database.open()
        async with self._database.connection() as connection:
            if (version := int(await connection.value("SHOW server_version_num")) // 10_000) < OLDEST_VERSION:
                raise ConfigError(f"store: PostgreSQL {version} is too old; use {OLDEST_VERSION} or later")
            if not await self._has_tables(connection):
                await self._check_can_create(connection)
                return False
        self.check_format_at_start(await self.stored_format())
        return True

    async def _has_tables(self, connection: Connection) -> bool:
        name = self._database.schema
        tables = {
            row[0] for row in await connection.fetch("SELECT tablename FROM pg_tables WHERE schemaname = $1", name)
        }
        if tables >= {"format", "writers"}:
            return True
        if tables & {"format", "writers", "tallies", *TABLES.values()}:
            raise ConfigError(f"store: the schema {name} holds another program's tables; set postgres.schema")
        return False

    async def _stray_schema(self, connection: Connection) -> str:
        """A default schema that holds a gateway's tables, other than the configured one."""
        await connection.script("BEGIN; SET LOCAL search_path TO DEFAULT")
        found = await connection.fetch(_STRAY, self._database.schema)
        await connection.script("ROLLBACK")
        return found[0][0] if found else ""

    async def _check_can_create(self, connection: Connection) -> None:
        name = self._database.schema
        if stray := await self._stray_schema(connection):
            raise ConfigError(
                f"store: the schema {stray} holds a gateway's tables, as release 0.2.0 left them behind a pooler. An "
                f"empty store in {name} would run their messages and actions again. Set postgres.schema: {stray}; or, "
                "if they are another gateway's, give this one a database of its own"
            )
        if not await connection.value(_MAY_CREATE, name):
            raise ConfigError(f"store: grant its user CREATE on the database, or on a schema named {name}")

    async def _create_schema(self) -> None:
        name = self._database.schema
        async with self._database.connection() as connection:
            await connection.script(f"BEGIN; SELECT pg_advisory_xact_lock({schema.lock_number(f'schema {name}')})")
            if not await self._has_tables(connection):
                if not await connection.fetch("SELECT FROM pg_namespace WHERE nspname = $1", name):
                    await connection.script(f'CREATE SCHEMA "{name}"')
                await connection.script(schema.CREATE)
            await connection.script("COMMIT")

    async def _fetch(self, sql: str, *arguments: Any) -> list[Any]:
        async with self._searches, self._database.connection() as connection:
            return await connection.fetch(sql, *arguments)

    async def stored_format(self) -> int:
        return int((await self._fetch("SELECT number FROM format"))[0][0])

    async def set_format(self, number: int) -> None:
        # The table lock waits for every transaction that has read the old format.
        async with self._database.connection() as connection:
            await connection.script(f"BEGIN; LOCK TABLE format; UPDATE format SET number = {number}; COMMIT")

    async def _migrate(self) -> None:
        await stages.migrate(self, self._change_layout)

    async def _change_layout(self) -> None:
        async with self._database.connection(SEARCH_TIMEOUT) as connection:
            await connection.script("BEGIN; LOCK TABLE format")
            if not await connection.value("SELECT to_regclass('last_words') IS NOT NULL"):
                await connection.script(schema.FROM_FORMAT_2)
            if not await connection.value("SELECT to_regclass('steps') IS NOT NULL"):
                await connection.script(schema.FROM_FORMAT_3)
            await connection.script("COMMIT")

    async def attach(self) -> None:
        self._news.start([*self.rules.accounts])
        self._chores = [asyncio.create_task(self._repeat(*chore)) for chore in ((_TIDY, 3600), (_END_STALLED, 2))]

    async def _repeat(self, sql: str, every: float) -> None:
        while True:
            with suppress(StoreUnavailable):
                await self._fetch(sql)
            await asyncio.sleep(every)

    async def is_served(self, account: str) -> bool:
        return bool(await self._fetch(_IS_LOCKED, self._news.presence(account)))

    async def check_durability(self) -> None:
        async with self._database.connection() as connection:
            if self._database.needs_fsync and await connection.value("SHOW fsync") != "on":
                raise ConfigError(
                    "store: fsync is off, so a crash of PostgreSQL's machine can lose anything; set it to on. If your "
                    "service stores each commit by other means, as Neon does, set postgres.durable_without_fsync: true"
                )
            if stray := await self._stray_schema(connection):
                log.warning("second_store", schema=stray, risk="its keys and unfinished messages are unknown here")

    async def describe_failover(self) -> str:
        async with self._database.connection() as connection:
            if await connection.value("SHOW fsync") != "on":
                return (
                    "fsync is off, which postgres.durable_without_fsync allows. What a crash or a failover loses is "
                    "up to your service's storage, which the gateway cannot see."
                )
            return await standbys.describe_failover(connection)

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        await asyncio.gather(self._writes.close(), self._reads.close())
        await self._news.close()
        await self._database.close()

    def transact(self, work: Work[R], session: str = "") -> Awaitable[R]:
        return self._writes.submit(work, session)

    def transact_with_retry(self, work: Work[R], session: str = "") -> Awaitable[R]:
        return self._retry_outages(partial(self._writes.submit, waits_out_doubt=True), work, session)

    async def view(self, work: Work[R]) -> R:
        result: R = await self._reads.submit(work)
        return result

    async def share_draft(self, session: str, text: str) -> None:
        self._news.share_draft(session, text)

    async def ping(self) -> None:
        await self.transact(lambda tx: tx.next_id())

    async def page(self, kind: type[Listed], where: Filter, limit: int) -> list[Listed]:
        async with self._searches, self._database.connection(SEARCH_TIMEOUT) as connection:
            return await search.page(connection, kind, where, limit)

    async def scan(self, kind: type, needles: Sequence[bytes], before: int, into: type[R]) -> tuple[list[R], int]:
        async with self._searches, self._database.connection(SEARCH_TIMEOUT) as connection:
            return await search.scan(connection, kind, needles, before, into)

    async def has_reached(self, progress: LatestCommit) -> bool:
        return bool((await self._fetch(f"SELECT {HAS_REACHED}", *progress))[0][0])

    async def last_commit_before(self, at: float) -> float:
        sql = "SELECT extract(epoch FROM max(seen))::float8 FROM writers WHERE seen < to_timestamp($1)"
        return float((await self._fetch(sql, at))[0][0] or 0)

    async def has_checkpoints(self) -> bool:
        return bool((await self._fetch("SELECT to_regclass('checkpoints') IS NOT NULL"))[0][0])

    async def scrub(self) -> str:
        return (
            "PostgreSQL's files still hold old copies, until their space is used again. To be rid of them now, run "
            f"`vacuumdb --full` on the tables of the schema {self._database.schema}; webhooks get 503 meanwhile. Its "
            "write-ahead log and backups keep them until they expire."
        )

    async def summary(self) -> Summary:
        ((backlog, oldest, *needs),) = await self._fetch(_SUMMARY, schema.digest("queued"))
        return Summary(backlog, max(0, oldest or 0), *needs)

    async def tallies(self, hours: int) -> list[Tally]:
        return [Tally(*row) for row in await self._fetch(_TALLIES, hours)]
