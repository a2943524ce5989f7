"""The transaction that a store offers to the ledger. The ledger decides; a store only keeps and finds."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from ..config.schema import BACKLOG, HISTORY, SESSION_BACKLOG
from ..model.documents import Action, Document, Note, Record
from ..support.clock import Reading

D = TypeVar("D", Record, Action, Note)


@dataclass(frozen=True, kw_only=True)
class ChannelRules:
    ttl: float = 0
    stale_after: float = float("inf")
    merge: float = 0
    merge_max: float = 0
    notices: dict[str, list[str]] = field(default_factory=dict)  # ready to send


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The part of the configuration that the ledger obeys."""

    history: float = HISTORY
    backlog: int = BACKLOG
    session_backlog: int = SESSION_BACKLOG
    on_crash: Literal["hold", "resume"] = "hold"
    channels: dict[str, ChannelRules] = field(default_factory=dict)

    def ttl(self, channel: str) -> float:
        return self.channels[channel].ttl if channel in self.channels else 0


class Tx(ABC):
    """All of it happens or none. A read sees earlier writes, and returns a copy: `put` it to change it.

    A transaction may be run more than once, so the code in it must have no other effect.
    """

    def __init__(self, rules: Rules, lease: float, clock: Reading) -> None:
        self.rules = rules
        self.lease = lease
        self.clock = clock
        self.now = clock.now
        self.backlog_change = 0
        self.tallies: Counter[tuple[str, str]] = Counter()
        self.topics: set[str] = set()  # announced after the commit

    def put(self, item: Document) -> None:
        if not isinstance(item, Note):
            self.topics.add(item.session)
            if isinstance(item, Action) and item.kind == "action":
                self.topics.add(item.id)
            # Fresh leases are left out: upkeep looks often enough to see each before it ends.
            if item.due is not None and (item.overdue or item.state not in ("running", "started")):
                self.topics.add(item.lane)
        self.write(item)

    async def need(self, kind: type[D], id: int | str) -> D:
        """Like `get`, for something that another document points to."""
        item = await self.get(kind, id)
        if item is None:
            raise LookupError(f"the store has lost {kind.__name__.lower()} {id}")
        return item

    @abstractmethod
    def write(self, item: Document) -> None: ...

    @abstractmethod
    def delete(self, item: Document) -> None: ...

    @abstractmethod
    async def next_id(self) -> int: ...

    @abstractmethod
    async def get(self, kind: type[D], id: int | str) -> D | None: ...

    @abstractmethod
    async def due(self, kind: type[D], lane: str, limit: int) -> list[D]:
        """What is due in a lane, longest due first."""

    @abstractmethod
    async def not_due(self, kind: type[D], lane: str, limit: int) -> list[D]:
        """What is not yet due in a lane, latest first."""

    @abstractmethod
    async def next_due(self, kind: type[D], lane: str) -> float:
        """Seconds until anything in a lane is due; infinite if it is empty."""

    @abstractmethod
    async def backlog(self) -> int:
        """How many messages are unfinished."""

    @abstractmethod
    async def newest(self, key: str) -> Record | None: ...

    @abstractmethod
    async def queue_counts(self, session: str) -> tuple[int, int]:
        """How many of a session's messages are in line, and how many are waiting."""

    @abstractmethod
    async def session_queue(self, session: str, limit: int) -> list[Record]:
        """A session's queued and running messages, oldest first."""

    @abstractmethod
    async def outbox_head(self, session: str) -> Action | None:
        """A session's oldest reply that is queued or started."""

    @abstractmethod
    async def actions_of(self, record_id: int) -> list[Action]:
        """A record's actions and replies, oldest first."""

    @abstractmethod
    async def reply_known_as(self, platform_id: str) -> Action | None: ...

    @abstractmethod
    async def sent_replies(self, session: str, after: int, limit: int) -> list[Action]:
        """A session's replies that are done and whose `seq` is above `after`, oldest first."""
