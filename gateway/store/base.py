"""The interface of every store: it runs the ledger's transactions, and finds documents for operators."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from ..ledger.operator import restoration
from ..ledger.tx import D, Rules, Tx, origin_of
from ..model.documents import (
    FORMAT,
    Action,
    AskQueue,
    AuditEntry,
    Body,
    Chunk,
    Claim,
    Contact,
    Conversation,
    Erasure,
    GraphThread,
    Handover,
    LastWord,
    Listener,
    OpenCalls,
    Outage,
    Pace,
    Profile,
    Question,
    Record,
    ScheduleCursor,
    Step,
    StoredFile,
    StoredReply,
    StoreOrigin,
    Strangers,
    Streak,
    ToolKeys,
    Usage,
    UsedCredential,
)
from ..model.queries import Filter, Summary, Tally
from ..support.clock import Clock
from ..support.errors import ConfigError, NewerFormat, StoreUnavailable
from ..support.ids import derive
from ..support.logs import log
from .guard import Guard
from .marks import LatestCommit
from .signals import Signals

P = ParamSpec("P")
R = TypeVar("R")
Listed = TypeVar("Listed", Record, Action, StoredReply)
Work = Callable[[Tx], Awaitable[R]]

PAGE = 500
START = 2**53
SCAN_BATCH = 2000
NOT_ASCII = b"\x80"  # as a needle, it stands for any character outside ASCII
RETRY_PAUSE = 0.25
COMPLAIN_EVERY = 30


TABLES: dict[type, str] = {
    Record: "records",
    Body: "bodies",
    Action: "actions",
    StoredReply: "replies",
    Question: "questions",
    Step: "steps",
    Conversation: "conversations",
    LastWord: "last_words",
    AskQueue: "ask_queues",
    Profile: "profiles",
    Contact: "contacts",
    Pace: "paces",
    Outage: "outages",
    StoredFile: "files",
    Chunk: "chunks",
    GraphThread: "graph_threads",
    Strangers: "strangers",
    Streak: "streaks",
    UsedCredential: "used_credentials",
    Listener: "listeners",
    Claim: "claims",
    Erasure: "erasures",
    Handover: "handovers",
    OpenCalls: "open_calls",
    ScheduleCursor: "schedules",
    ToolKeys: "tool_keys",
    Usage: "usages",
    AuditEntry: "audit_entries",
    StoreOrigin: "origin",
}

# A move stores one of these as the format number, so that every release refuses to serve the store.
LEFT = 1001
ARRIVING = 1002
_SEALED = {
    LEFT: "it has been moved by `gateway store move`; set `store` to where it went, or finish the move",
    ARRIVING: "a move into it is not finished; run `gateway store move` again",
}


def scan_batch_size(kind: type, needles: Sequence[bytes]) -> int:
    """How many rows a SQL store scans at once: fewer if it must return them all."""
    return SCAN_BATCH if needles and all(needles) else 1 if kind is Chunk else SCAN_BATCH // 10


class Store(ABC):
    lease: float  # seconds for which a claim lasts unless it is renewed
    has_replicas = True  # several processes may serve it at once
    guard: Guard | None = None  # set once this process serves the store
    place: str  # where the store is, without any secret
    is_moving = False  # `gateway store move` may open a sealed store
    poll: float  # seconds between checks for changes that were not announced

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.clock = Clock()
        self.signals = Signals()
        self._complained_at = -float("inf")

    @property
    def places(self) -> list[str]:
        """Its place by each of the hosts that the configuration names."""
        return [self.place]

    @abstractmethod
    async def open(self, *, serve: bool) -> None:
        """Connect, creating the store if needed. `serve` says that this process is about to run messages.

        Raises `ConfigError` or `StoreUnavailable`. A store of an older format is not migrated here.
        """

    @abstractmethod
    async def open_to_check(self) -> bool:
        """Like `open`, but it writes nothing. Returns False if the store has yet to be created."""

    def check_format(self, found: int) -> None:
        if found > FORMAT and not (self.is_moving and found in _SEALED):
            newer = f"format {found} is newer than this program's {FORMAT}; upgrade once-gateway"
            raise NewerFormat(_SEALED.get(found, newer))

    def check_format_at_start(self, found: int, place: object = "store") -> None:
        try:
            self.check_format(found)
        except NewerFormat as error:
            raise ConfigError(f"{place}: {error}") from None

    @abstractmethod
    async def stored_format(self) -> int: ...

    @abstractmethod
    async def set_format(self, number: int) -> None: ...

    async def is_outdated(self) -> bool:
        """Whether the store has an older format, or an unfinished migration."""
        return await self.stored_format() < FORMAT or bool((await self.view(origin_of)).migration)

    async def upgrade(self) -> None:
        """Migrate the store if it is outdated. Raises `ConfigError` while an older server is attached."""
        if await self.is_outdated():
            log.warning("migrating", to_format=FORMAT, advice="it goes on from here if it is cut short")
            await self._migrate()
            # The identity comes from the store's place, so an older backup restored here is checked by the same marks.
            await self.write(restoration.give_identity, derive("migrated", self.place))

    @abstractmethod
    async def _migrate(self) -> None: ...

    @abstractmethod
    async def attach(self) -> None:
        """Announce that this process now serves the accounts in `self.rules`."""

    @abstractmethod
    async def is_served(self, account: str) -> bool:
        """Whether another server that shares this store has the account."""

    @abstractmethod
    async def close(self) -> None: ...

    async def check_durability(self) -> None:
        """Raises `ConfigError` if the server behind the store is set up in a way that breaks the promises."""
        return

    async def describe_failover(self) -> str:
        """Say what a failover would lose, for `gateway check`."""
        return ""

    @property
    def counts(self) -> Mapping[str, int]:
        """Counters of this process's requests to a database server, for /metrics."""
        return {}

    @abstractmethod
    def transact(self, work: Work[R], session: str = "") -> Awaitable[R]:
        """Run `work` atomically and durably. If `work` raises, nothing is written.

        `session` is the session to lock, if any. Calls for one session take effect in the order they were made. A call
        without a session may run later.
        """

    @abstractmethod
    async def view(self, work: Work[R]) -> R:
        """Run `work`, which only reads, without holding up writers."""

    @abstractmethod
    async def page(self, kind: type[Listed], where: Filter, limit: int) -> list[Listed]: ...

    @abstractmethod
    async def scan(self, kind: type, needles: Sequence[bytes], before: int, into: type[R]) -> tuple[list[R], int]:
        """Scan one batch for documents whose lower-case JSON contains any of the needles.

        Begin with `before=START`. Returns the matches, and the next `before`, which is 0 at the end. Documents are
        decoded as `into`: their own kind, a subclass, or `dict` for an older format. In a body, only the message's
        `words` are sure to be searched.

        Records, bodies, actions, replies and audit entries come newest first. Their position is their id or `seq`.
        """

    async def every(self, kind: type[D], needles: Sequence[bytes] = ()) -> AsyncIterator[D]:
        position = START
        while position:
            found, position = await self.scan(kind, needles, position, kind)
            for item in found:
                yield item

    @abstractmethod
    async def scrub(self) -> str:
        """Get what has been deleted out of the store's files. Returns what is left to do by hand, if anything."""

    async def has_checkpoints(self) -> bool:
        """Whether the default checkpointer has kept a graph's threads beside it."""
        return False

    async def is_backup(self) -> bool:
        """Whether the store is a backup that no gateway has served yet."""
        return False

    async def restore_note(self) -> tuple[str, float] | None:
        """Which system user restored this backup, and when. None once the backup has been served."""
        return None

    async def forget_being_a_backup(self) -> None:
        return

    @abstractmethod
    async def has_reached(self, progress: LatestCommit) -> bool:
        """Whether the store contains this commit."""

    @abstractmethod
    async def last_commit_before(self, at: float) -> float:
        """The time of the store's last commit before `at`, or 0 if that is not known."""

    async def has_server(self) -> bool:
        """Whether another process serves any of its accounts."""
        return any([await self.is_served(profile.id) for profile in await self.view(lambda tx: tx.profiles())])

    @abstractmethod
    async def summary(self) -> Summary: ...

    @abstractmethod
    async def tallies(self, hours: int) -> list[Tally]: ...

    @abstractmethod
    async def ping(self) -> None:
        """Raises `StoreUnavailable` unless the store takes writes."""

    def expect_work(self, lane: str) -> None:
        """Wake a lane's workers before work is queued there, so that their claim can share the same commit."""
        self.signals.wake(lane)

    async def share_draft(self, session: str, text: str) -> None:
        """Hand a preview to whoever watches its session, on any replica. It is not stored."""
        self.signals.show_draft(session, text)

    def transact_with_retry(self, work: Work[R], session: str = "") -> Awaitable[R]:
        """Like `transact`, but waits out an outage, and takes effect once."""
        return self._retry_outages(self.transact, work, session)

    def view_with_retry(self, work: Work[R]) -> Awaitable[R]:
        return self._retry_outages(self.view, work)

    async def _retry_outages(self, attempt: Callable[..., Awaitable[R]], *args: Any) -> R:
        while True:
            try:
                return await attempt(*args)
            except StoreUnavailable as error:
                self.complain(error)
                await asyncio.sleep(RETRY_PAUSE)

    def complain(self, outage: StoreUnavailable) -> None:
        if time.monotonic() - self._complained_at > COMPLAIN_EVERY:
            self._complained_at = time.monotonic()
            log.error("store_unavailable", reason=str(outage))

    def write(
        self, step: Callable[Concatenate[Tx, P], Awaitable[R]], *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[R]:
        return self.transact(lambda tx: step(tx, *args, **kwargs))

    async def with_bodies(self, records: list[Record]) -> list[tuple[Record, Body]]:
        """Pair each record with its body, skipping any that have been deleted meanwhile."""
        bodies = {body.id: body for body in await self.view(lambda tx: tx.get_many(Body, [r.id for r in records]))}
        return [(record, bodies[record.id]) for record in records if record.id in bodies]

    def first_page(self, kind: type[Listed], where: Filter) -> Awaitable[list[Listed]]:
        """Read the first page of matches, waiting out any outage."""
        return self._retry_outages(self.page, kind, where, PAGE)
