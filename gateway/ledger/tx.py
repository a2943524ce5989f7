"""The transaction that a store offers to the ledger. The ledger decides; a store only keeps and finds."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from ..config.schema import BACKLOG, HISTORY, SESSION_BACKLOG
from ..model.answers import Vocabulary
from ..model.documents import (
    Action,
    AuditEntry,
    Document,
    Expiring,
    Profile,
    Question,
    Record,
    Step,
    StoredReply,
    StoreOrigin,
    noun,
)
from ..support.clock import ClockReading

D = TypeVar("D", bound=Document)
Owned = TypeVar("Owned", Action, StoredReply, Question, Step)
Timed = TypeVar("Timed", bound=Record | Action | StoredReply | AuditEntry | Expiring)

ALL = 2**31 - 1
Index = Literal[
    "key",  # records, by their key
    "queue",  # queued and running records, by their session
    "waiting",  # waiting records, by their session
    "session",  # all records, or all replies, by their session
    "outbox",  # queued and started replies, by their session
    "platform",  # replies, by the platform's id for them
    "audience",  # open questions, by `Question.audience`
    "code",  # all questions, by `Question.code_in_session`
]


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The part of the configuration that the ledger obeys."""

    history: float = HISTORY
    audit: float | None = None  # None for as long as `history`
    backlog: int = BACKLOG
    session_backlog: int = SESSION_BACKLOG
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    named_only: bool = False
    restored_at: float = 0  # when this store was last found to have gone back in time
    accounts: dict[str, Profile] = field(default_factory=dict)  # those that this process serves


class Tx(ABC):
    """All of it happens or none. A read sees earlier writes, and returns a copy: `put` it to change it.

    A transaction may be run more than once, so the code in it must have no other effect.
    """

    may_have_open_questions = True  # a store that knows better sets this to False, which saves reads

    def __init__(self, rules: Rules, lease: float, clock: ClockReading) -> None:
        self.rules = rules
        self.lease = lease
        self.clock = clock
        self.now = clock.now
        self.backlog_change = 0
        self.tallies: Counter[tuple[str, str]] = Counter()
        self.topics: set[str] = set()  # announced after the commit

    def put(self, item: Document) -> None:
        if isinstance(item, (Record, StoredReply)):
            self.topics.add(item.session)
            # Fresh leases are left out: upkeep looks often enough to see each before it ends.
            if item.due is not None and (item.substate == "overdue" or item.state in ("queued", "waiting")):
                self.topics.add(item.lane)
            if isinstance(item, StoredReply) and item.outbox:
                self.topics.add(item.message_key)
        elif isinstance(item, Action):
            self.topics.add(item.id)
        elif isinstance(item, Question):
            self.topics.add(item.session)
        self.write(item)

    async def get(self, kind: type[D], id: int | str) -> D | None:
        return next(iter(await self.get_many(kind, [id])), None)

    async def need(self, kind: type[D], id: int | str) -> D:
        """Get a document that must exist because another points to it. Raises `LookupError` if it is missing."""
        item = await self.get(kind, id)
        if item is None:
            raise LookupError(f"the store has lost {noun(kind)} {id}")
        return item

    async def profile(self, channel: str) -> Profile:
        return self.rules.accounts.get(channel) or await self.get(Profile, channel) or Profile(id=channel)

    async def newest(self, key: str) -> Record | None:
        return next(iter(await self.find(Record, "key", key, 1, newest=True)), None)

    def may_have_replied(self, session: str, since: float) -> bool:
        """False if the store knows, without a read, that none of the session's replies has changed since then."""
        return True

    async def outbox_head(self, session: str) -> StoredReply | None:
        return next(iter(await self.find(StoredReply, "outbox", session, 1)), None)

    async def reply_known_as(self, platform_id: str) -> StoredReply | None:
        if not platform_id:
            return None
        return next(iter(await self.find(StoredReply, "platform", platform_id, 1, newest=True)), None)

    @abstractmethod
    async def find(self, kind: type[D], index: Index, name: str, limit: int = ALL, *, newest: bool = False) -> list[D]:
        """The documents that an index lists under a name, oldest first unless `newest`."""

    @abstractmethod
    def write(self, item: Document) -> None: ...

    @abstractmethod
    def delete(self, item: Document) -> None: ...

    @abstractmethod
    async def next_id(self, session: str = "") -> int:
        """A new id: the clock's time in microseconds.

        It is above every id of `session`, and of any session that was read.
        """

    @abstractmethod
    async def get_many(self, kind: type[D], ids: Sequence[int | str]) -> list[D]:
        """The documents that exist, in the order of `ids`."""

    @abstractmethod
    async def due(self, kind: type[Timed], lane: str, limit: int) -> list[Timed]:
        """What is due in a lane, longest due first."""

    @abstractmethod
    async def not_due(self, kind: type[Timed], lane: str, limit: int) -> list[Timed]:
        """What is not yet due in a lane, latest first."""

    @abstractmethod
    async def next_due(self, kind: type[Timed], lane: str) -> float:
        """Seconds until anything in a lane is due; infinite if it is empty."""

    @abstractmethod
    async def backlog(self) -> int:
        """How many messages are unfinished."""

    @abstractmethod
    async def profiles(self) -> list[Profile]: ...

    @abstractmethod
    async def recent_records(self, channel: str, limit: int) -> list[Record]:
        """An account's latest records, newest first. They may be slightly out of date."""

    @abstractmethod
    async def queue_length(self, session: str) -> int:
        """How many of a session's messages are queued or running."""

    @abstractmethod
    async def owned_by(self, kind: type[Owned], *record_ids: int) -> list[Owned]:
        """What these records own, oldest first unless it is steps. To change a shared action, `get` it."""

    @abstractmethod
    async def sent_replies(self, session: str, after: int, limit: int) -> list[StoredReply]:
        """A session's replies that are done and whose `seq` is above `after`, oldest first."""


async def origin_of(tx: Tx) -> StoreOrigin:
    return await tx.get(StoreOrigin, StoreOrigin().id) or StoreOrigin()
