"""The Redis store: any number of replicas share it."""

import asyncio
import json
import math
import random
import re
import secrets
import time
from collections.abc import Awaitable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from msgspec.structs import replace
from redis import asyncio as redis
from redis import exceptions
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from yarl import URL

from ...config.schema import RedisSettings
from ...ledger.tx import Rules, Tx, origin_of
from ...model.documents import (
    FORMAT,
    PURGE,
    Action,
    AuditEntry,
    Body,
    Record,
    StoredReply,
    StoreOrigin,
    Strangers,
    Usage,
    decode,
)
from ...model.queries import Filter, Summary, Tally
from ...support.clock import elapsed
from ...support.errors import ConfigError, StoreUnavailable
from ...support.logs import log
from ..base import NOT_ASCII, RETRY_PAUSE, START, Listed, R, Store, Work
from ..batch import Batcher
from ..guard import HALTED, Guard, Holding
from ..marks import LatestCommit
from ..migrations import stages
from . import migrate
from .durability import Durability
from .progress import KEPT, LOOK, WRITERS
from .tx import NAMES, ORIGIN, Command, RedisTx, index_of

TIMEOUT = 2.0
CONFIRM_WITHIN = 3.0  # under `everysec`, it can take a second to join a wait of a second
MARKER_LIFE = 86400
SCAN_BATCH = 200
_FAILURES = (exceptions.RedisError, OSError)


@dataclass
class _Commit:
    """A commit that was sent. Sending it again is safe: its marker tells whether it has been applied."""

    script: Command
    marker: str
    result: Any
    now: float
    is_holding: bool
    origin: StoreOrigin | None  # the guard's, when the transaction began


def _contains_any(document: bytes, needles: Sequence[bytes]) -> bool:
    return any(not document.isascii() if needle == NOT_ASCII else needle in document for needle in needles)


class RedisStore(Store):
    poll = 30.0  # every change is published, and a new subscription wakes everyone

    def __init__(self, url: str, settings: RedisSettings, rules: Rules) -> None:
        super().__init__(rules)
        self.lease = settings.lease
        self._accept_loss = settings.accept_data_loss
        # One hash tag for all keys: a transaction touches its session and the shared lanes together.
        self._prefix = f"{{{settings.prefix}}}:"
        try:
            self._client = redis.Redis.from_url(
                str(URL(url).without_query_params("protocol", "decode_responses")),  # they would change the replies
                protocol=2,
                socket_timeout=TIMEOUT,
                socket_connect_timeout=TIMEOUT,
                retry=Retry(NoBackoff(), 0),
            )
        except ValueError:
            raise ConfigError("store: not a Redis URL; write redis://user:password@host:6379/0") from None
        server = self._client.connection_pool.connection_kwargs
        self.place = f"{server.get('host')}:{server.get('port', 6379)}/{server.get('db', 0)} {settings.prefix}"
        self._changes = f"2:changes:{server.get('db', 0)}"  # channels are shared by all of a server's databases
        self._writer, self._stamp = secrets.token_hex(12), 0
        self._client.response_callbacks.clear()  # the commit script compares replies as Redis gives them
        self._batcher: Batcher[Command] = Batcher(self._flush)
        self._durability = Durability(self._pipeline, self._prefix, settings)
        self._confirmations: Batcher[str] = Batcher(self._durability.confirm)
        self._session_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._spent_markers: list[str] = []
        self._timed_out_at = -float("inf")
        self._tasks: list[asyncio.Task[None]] = []

    async def open(self, *, serve: bool) -> None:
        if not await self.open_to_check():
            await self._send("SET", f"{self._prefix}format", FORMAT, "NX")

    async def open_to_check(self) -> bool:
        if (found := await self._send("GET", f"{self._prefix}format")) is not None:
            self.check_format_at_start(int(found))
        return found is not None

    async def stored_format(self) -> int:
        return int(await self._send("GET", f"{self._prefix}format"))

    async def set_format(self, number: int) -> None:
        await self._send("SET", f"{self._prefix}format", number)
        await self._confirm()

    async def attach(self) -> None:
        await self._send("ZREMRANGEBYRANK", self._prefix + WRITERS, 0, -KEPT - 1)
        self._tasks = [asyncio.create_task(self._listen()), asyncio.create_task(self._watch_replicas())]

    async def _watch_replicas(self) -> None:
        """Count Redis's replicas every second, so that one is noticed even while nothing is written."""
        while True:
            with suppress(StoreUnavailable):
                await self._confirm()
            await asyncio.sleep(1)

    async def is_outdated(self) -> bool:
        return bool(await self._send("EXISTS", f"{self._prefix}migrating")) or await super().is_outdated()

    async def _migrate(self) -> None:
        if not await migrate.begin(self._send, self._prefix):
            raise ConfigError(
                "store: it is of an older format, and an older gateway is attached; stop every one that has this "
                "redis.prefix on this Redis, in any database, and then start the newer"
            )
        await self.transact(self._drop_old_identity)
        await stages.migrate(self, lambda: self._send("SET", f"{self._prefix}migrating", 1))
        while await self.transact(migrate.move_batch):
            pass
        await migrate.finish(self._send, self._prefix)

    @staticmethod
    async def _drop_old_identity(tx: Tx) -> None:
        """Have the upgrade give the store a new identity. Copies share the old one, and no marks tell them apart."""
        assert isinstance(tx, RedisTx)
        if (await tx.read(("GET", "format")))[0] < FORMAT:
            tx.put(replace(await origin_of(tx), identity=""))

    def _presence(self, account: str) -> str:
        """The channel that a gateway subscribes to, to show that it serves this account. Nothing is published."""
        return f"{self._prefix}{self._changes}:{account}"

    async def is_served(self, account: str) -> bool:
        return bool((await self._send("PUBSUB", "NUMSUB", self._presence(account)))[1])

    async def check_durability(self) -> None:
        try:
            await self._send("PUBLISH", self._prefix + self._changes, "[]")
        except StoreUnavailable as error:
            raise ConfigError(f"store: {error}; the user needs the keys and channels {self._prefix}*") from None
        await self._durability.inspect()
        if self._durability.version < (7,):
            raise ConfigError("store: this Redis is too old; use Redis 7 or Valkey")
        risks = self._durability.risks
        if risks and not self._accept_loss:
            raise ConfigError("\n".join(f"store: {risk} (or set redis.accept_data_loss: true)" for risk in risks))
        for risk in risks:
            log.warning("redis_may_lose_data", risk=risk)

    async def describe_failover(self) -> str:
        online, count = await self._durability.count_replicas()
        if online < count:
            return (
                f"{online} of {count} replicas of Redis are connected; if the others are gone for good, set "
                "redis.replicas. Meanwhile webhooks get 503 and nothing runs."
            )
        if count:
            return f"Commits wait for {count} of Redis's replicas. A failover to one that has them loses nothing."
        return "Commits wait for no replica of Redis, so a failover could lose them."

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._batcher.idle()
        await self._confirmations.idle()
        await self._client.aclose()

    def _send(self, *command: Any) -> Awaitable[Any]:
        return self._batcher.submit(command)

    async def _flush(self, commands: list[Command]) -> list[Any]:
        spent, self._spent_markers = self._spent_markers, []
        return (await self._pipeline([*commands, ("DEL", *spent)] if spent else commands))[: len(commands)]

    async def _pipeline(self, commands: list[Command]) -> list[Any]:
        # fail at once after a timeout, so that queued calls do not each wait
        if time.monotonic() - self._timed_out_at < RETRY_PAUSE:
            raise StoreUnavailable("Redis does not answer")
        pipeline = self._client.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        try:
            replies = await pipeline.execute(raise_on_error=False)
            if any(isinstance(reply, exceptions.ReadOnlyError) for reply in replies):
                # it is now a replica; its name may lead to the new primary
                await self._client.connection_pool.disconnect()
        except _FAILURES as error:
            if isinstance(error, exceptions.TimeoutError):
                self._timed_out_at = time.monotonic()
            raise StoreUnavailable(f"Redis: {error}") from error
        return [StoreUnavailable(f"Redis: {reply}") if isinstance(reply, Exception) else reply for reply in replies]

    async def _listen(self) -> None:
        while True:
            try:
                async with self._client.pubsub() as changes:
                    await changes.subscribe(self._prefix + self._changes, *map(self._presence, self.rules.accounts))
                    pinged = False
                    while (event := await changes.get_message(timeout=10)) or not pinged:
                        pinged = event is None
                        if event is None:
                            await changes.ping()
                        elif event["type"] == "message":
                            news = json.loads(event["data"])
                            self.signals.announce(news) if isinstance(news, list) else self.signals.show_draft(**news)
                        elif event["type"] == "subscribe":
                            self.signals.announce_all()
            except _FAILURES:
                await asyncio.sleep(RETRY_PAUSE)

    def expect_work(self, lane: str) -> None:
        """Do nothing: Redis transactions share no commit, so an early claim would find no work."""

    async def share_draft(self, session: str, text: str) -> None:
        await self._send("PUBLISH", self._prefix + self._changes, json.dumps({"session": session, "text": text}))

    async def _begin(self, guard: Guard | None = None, *, is_holding: bool = False) -> RedisTx:
        """Begin a transaction, in one round trip. With a `guard`, refuse to while the store is halted."""
        asked, known = elapsed(), guard and guard.origin
        (seconds, microseconds), found, *looked = await (
            self._look(guard.progress)
            if guard
            else asyncio.gather(self._send("TIME"), self._send("GET", f"{self._prefix}format"))
        )
        self.check_format(format := int(found or FORMAT))
        clock = self.clock.read(int(seconds) + int(microseconds) / 1e6, asked)
        tx = RedisTx(self._send, self._prefix, self.rules, self.lease, clock, format)
        if guard:
            has_reached, origin = looked
            # The progress that was asked about does not count if the rewind has been dealt with meanwhile.
            is_halted = guard.halts(decode(StoreOrigin, origin or b"{}"), has_reached or guard.origin is not known)
            if is_halted and not is_holding:
                raise StoreUnavailable(HALTED)
            tx.depend_on(ORIGIN, origin)
        if found is None:  # Redis has been emptied, which `accept_data_loss` allows
            await self._send("SET", f"{self._prefix}format", FORMAT, "NX")
        return tx

    def _look(self, progress: LatestCommit) -> Awaitable[Any]:
        """Ask for Redis's time, the stored format, whether it has this commit, and the stored `StoreOrigin`."""
        keys = (self._prefix + WRITERS, self._prefix + ORIGIN, f"{self._prefix}format")
        return self._send("EVAL", LOOK, len(keys), *keys, progress.writer, progress.commits)

    def transact(self, work: Work[R], session: str = "") -> Awaitable[R]:
        return self._attempt(work, session, [])

    def transact_with_retry(self, work: Work[R], session: str = "") -> Awaitable[R]:
        return self._retry_outages(self._attempt, work, session, [])

    async def _attempt(self, work: Work[R], session: str, unanswered: list[_Commit]) -> R:
        """Run and commit `work`, repeating it after a conflict with another replica.

        If the answer to a commit is lost, the commit stays in `unanswered`, and the next attempt sends it again.
        """
        async with self._session_locks.setdefault(session, asyncio.Lock()) if session else nullcontext():
            while True:
                if not unanswered:
                    unanswered.append(await self._prepare(work))
                applied = await self._commit(unanswered[0])
                commit = unanswered.pop()
                if applied:
                    break
                await asyncio.sleep(random.uniform(0, 0.002))
        if commit.marker:
            self._spent_markers.append(self._prefix + commit.marker)
        if isinstance(commit.result, Exception):
            raise commit.result
        result: R = commit.result
        return result

    async def _prepare(self, work: Work[R]) -> _Commit:
        tx = await self._begin(self.guard, is_holding=(is_holding := isinstance(work, Holding)))
        began = (tx.now, is_holding, self.guard.origin if self.guard else None)
        try:
            result = await work(tx)
        except StoreUnavailable:
            raise
        except Exception as error:
            # The error may come from a stale read, so validate the reads before raising it.
            return _Commit(tx.script("commit", []), "", error, *began)
        if not (writes := tx.writes()):
            return _Commit(tx.script("commit", []), "", result, *began)
        marker = f"commit:{secrets.token_hex(12)}"
        writes.append(("SET", marker, 1, "EX", MARKER_LIFE))
        writes.append(("PUBLISH", self._changes, json.dumps(list(tx.topics))))
        return _Commit(tx.script(marker, writes), marker, result, *began)

    async def _commit(self, commit: _Commit) -> bool:
        if commit.marker and self._durability.is_failing:
            await self._confirm()
        guard = self.guard
        # The script checks the progress again, because a commit may be sent long after its transaction began.
        reached = guard.progress.commits if guard and not (commit.is_holding and guard.has_gone_back) else 0
        stamp = self._next_stamp(commit.now) if guard and commit.marker else 0
        if not await self._send(*commit.script, self._writer, reached, stamp):
            return False
        if commit.marker and not await self._confirm(commit.marker):
            return False
        if guard and guard.origin is commit.origin and stamp > guard.progress.commits:
            guard.note(LatestCommit(self._writer, stamp, stamp / 1e6))
        return True

    def _next_stamp(self, now: float) -> int:
        self._stamp = max(self._stamp + 1, int(now * 1e6))
        return self._stamp

    async def _confirm(self, marker: str = "format") -> bool:
        try:
            return bool(await asyncio.wait_for(self._confirmations.submit(marker), CONFIRM_WITHIN))
        except TimeoutError:
            raise StoreUnavailable("Redis: a write has not reached its disk and its replicas in time") from None

    async def view(self, work: Work[R]) -> R:
        return await work(await self._begin())

    async def ping(self) -> None:
        await self._send("SET", f"{self._prefix}ping", 1, "EX", 60)
        await self._confirm()

    async def page(self, kind: type[Listed], where: Filter, limit: int) -> list[Listed]:
        narrowest_first = (
            where.message_id and f"id:{where.message_id}",
            where.needs_person and "person",
            where.session and f"session:{where.session}",
            where.state not in ("", "done") and f"state:{where.state}",
            where.channel and kind is Record and f"channel:{where.channel}",
            "all",
        )
        index = index_of(kind, str(next(filter(None, narrowest_first))))
        found: list[Listed] = []
        while len(found) < limit:
            tx = await self._begin()
            span = (f"({where.before}", where.since, "BYSCORE", "REV", "LIMIT", 0, 200, "WITHSCORES")
            if not (words := await tx.peek("ZRANGE", index, *span)):
                break
            found += filter(where.matches, await tx.fetch(kind, words[::2]))
            where = replace(where, before=int(float(words[-1])))
        return found[:limit]

    async def scan(self, kind: type, needles: Sequence[bytes], before: int, into: type[R]) -> tuple[list[R], int]:
        prefix = f"{self._prefix}{NAMES[kind]}:".encode()
        if kind in (Record, Body, Action, StoredReply, AuditEntry):
            index = self._prefix + index_of(Record if kind is Body else kind, "all")
            span = (f"({before}", 0, "BYSCORE", "REV", "LIMIT", 0, SCAN_BATCH, "WITHSCORES")
            words = await self._send("ZRANGE", index, *span)
            keys, reached = [prefix + id for id in words[::2]], int(float(words[-1])) if words else 0
        elif kind in (Strangers, Usage):  # the console reads these, and SCAN would go through all the server's keys
            index = self._prefix + index_of(kind, f"due:{PURGE}")
            cursor, words = await self._send("ZSCAN", index, before % START, "COUNT", SCAN_BATCH)
            keys, reached = [prefix + id for id in words[::2]], int(cursor)
        else:
            cursor, found = await self._send(
                "SCAN", before % START, "MATCH", prefix + b"*", "COUNT", SCAN_BATCH, "TYPE", "string"
            )
            keys, reached = found, int(cursor)
        documents = filter(None, await self._send("MGET", *keys) if keys else ())
        return [decode(into, d) for d in documents if not needles or _contains_any(d.lower(), needles)], reached

    async def has_reached(self, progress: LatestCommit) -> bool:
        return bool((await self._look(progress))[2])

    async def last_commit_before(self, at: float) -> float:
        span = ("+inf" if at == math.inf else f"({round(at * 1e6)}", 0, "BYSCORE", "REV", "LIMIT", 0, 1, "WITHSCORES")
        found = await self._send("ZRANGE", self._prefix + WRITERS, *span)
        return float(found[1]) / 1e6 if found else 0

    async def scrub(self) -> str:
        try:
            while b"aof_rewrite_in_progress:1" in await self._send("INFO", "persistence"):
                await asyncio.sleep(0.1)
            await self._send("BGREWRITEAOF")
            while re.search(rb"aof_rewrite_(in_progress|scheduled):1", await self._send("INFO", "persistence")):
                await asyncio.sleep(0.1)
            if (await self._send("CONFIG", "GET", "save"))[1]:
                await self._send("BGSAVE", "SCHEDULE")
        except StoreUnavailable as error:
            return f"Redis's files still hold old copies ({error}); run BGREWRITEAOF and BGSAVE there"
        return ""

    async def summary(self) -> Summary:
        tx = await self._begin()
        backlog, oldest, messages, *effects = await asyncio.gather(
            tx.backlog(),
            tx.peek("ZRANGE", index_of(Record, "state:queued"), 0, 0),
            *(tx.peek("ZCARD", index_of(kind, "person")) for kind in (Record, Action, StoredReply)),
        )
        return Summary(backlog, max(0, tx.now - int(oldest[0]) / 1e6) if oldest else 0, messages, sum(effects))

    async def tallies(self, hours: int) -> list[Tally]:
        tx = await self._begin()
        span = [int(tx.now // 3600) - ago for ago in range(hours)]
        found = []
        for hour, words in zip(
            span, await asyncio.gather(*(tx.peek("HGETALL", f"tally:{h}") for h in span)), strict=True
        ):
            for name, count in zip(words[::2], words[1::2], strict=True):
                what, channel = name.decode().split(" ", 1)
                found.append(Tally(hour, channel, what, int(count)))
        return found
