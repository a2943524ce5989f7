"""What the store holds. These structs, as JSON, are the stored format: see `FORMAT`."""

from typing import Any, Literal

import msgspec

from .key import session_of
from .message import Message, decode_message

FORMAT = 1

State = Literal["queued", "running", "waiting", "done", "failed", "interrupted", "stale", "ignored"]
ActionState = Literal["queued", "started", "done", "failed", "unknown", "removed"]
Scope = Literal["message", "session", "global"]

IN_QUEUE = ("queued", "running")
UNFINISHED = (*IN_QUEUE, "waiting")
TROUBLED = ("failed", "interrupted", "stale")
FINISHED = ("done", *TROUBLED, "ignored")
IN_OUTBOX = ("queued", "started")

# Whatever has a `due` time stands in one lane, which says who looks at it then.
RUN = "run"  # the dispatcher; only the message whose turn it is in its session
WATCH = "watch"  # upkeep: a lease or a question runs out
PURGE = "purge"  # upkeep: history runs out
PERSON = "person"  # an operator


def send_lane(channel: str) -> str:
    """Each account has its own, so that a slow platform holds up no other."""
    return f"send:{channel}"


class Step(msgspec.Struct, array_like=True, gc=False):
    at: float
    what: str
    detail: str = ""


class Question(msgspec.Struct, omit_defaults=True):
    id: str
    approval: bool
    reply_id: str = ""  # the last part of the reply that carries it
    deferred: bool = False  # a message came while that part was being sent
    answer: str | None = None  # empty if the question expired


class Record(msgspec.Struct, omit_defaults=True):
    """One admission of a message."""

    id: int  # microseconds of the store's clock, strictly rising; also the place in the session's line
    key: str
    channel: str
    state: State
    received: float
    expires: float  # the soonest that the key is free again; see `ledger/keys.py`
    body: msgspec.Raw
    steps: list[Step]
    due: float | None = None
    reason: str = ""
    duplicates: int = 0
    attempts: int = 0  # also the fence: only the latest attempt may write
    overdue: bool = False  # its lease has run out once
    crashes: int = 0
    unreachable_since: float | None = None
    dismissed: bool = False
    owner: str = ""  # the key of the message that this one answered or was merged into
    may_answer: bool = False  # if the question that was being sent when it came turns out to have left
    merged: list[msgspec.Raw] = []
    route: dict[str, Any] | None = None  # renewed by an answer
    questions: list[Question] = []
    floor: str = ""  # the note that gives it the right to question its sender
    open_actions: list[str] = []
    blocked_on: list[str] = []

    @property
    def session(self) -> str:
        return session_of(self.key)

    @property
    def message(self) -> Message:
        return decode_message(self.body)

    @property
    def merged_message(self) -> Message:
        """What the agent sees: this message with the rest of its burst."""
        message = self.message
        for later in map(decode_message, self.merged):
            message.text = "\n".join(filter(None, (message.text, later.text)))
            message.attachments += later.attachments
            if not message.quoted_id:
                message.quoted, message.quoted_id = later.quoted or message.quoted, later.quoted_id
        return message

    @property
    def needs_person(self) -> bool:
        return self.state in TROUBLED and not self.dismissed

    @property
    def lane(self) -> str:
        if self.state in UNFINISHED:
            return RUN if self.state == "queued" else WATCH
        return PERSON if self.needs_person else PURGE


class Action(msgspec.Struct, omit_defaults=True):
    """One side effect: a call through `run.once`, or one part of a reply."""

    id: str
    seq: int  # from the same clock as record ids
    kind: Literal["action", "reply"]
    name: str
    key: str
    scope: Scope
    record_id: int
    message_key: str
    channel: str
    state: ActionState
    steps: list[Step] = []  # only ever appended to
    due: float | None = None
    reason: str = ""
    dismissed: bool = False

    token: str = ""
    idempotent: bool = False
    site: str = ""
    result: str | None = "null"  # JSON; None if it could not be stored
    blocked: list[int] = []  # the records that stopped at it

    text: str = ""
    digest: str = ""  # of the whole reply's text
    route: dict[str, Any] = {}
    queued_at: float = 0
    attempts: int = 0
    overdue: bool = False
    doubt_since: float | None = None  # the first attempt that may have arrived
    platform_id: str = ""
    receipt: str = ""
    replaces: list[str] = []  # platform ids of the copies that an operator had sent again

    @property
    def session(self) -> str:
        return session_of(self.message_key)

    @property
    def needs_person(self) -> bool:
        if self.dismissed:
            return False
        if self.kind == "reply":
            return self.state in ("failed", "unknown")
        return self.state == "unknown" and not self.idempotent

    @property
    def lane(self) -> str:
        if self.state in IN_OUTBOX:
            return send_lane(self.channel) if self.state == "queued" else WATCH
        return PERSON if self.needs_person else PURGE

    def enter(self, state: ActionState, now: float, reason: str = "") -> None:
        self.state, self.reason, self.dismissed, self.overdue = state, reason, False, False
        self.due = now if self.needs_person else None
        self.steps.append(Step(now, state, reason))


class Note(msgspec.Struct, omit_defaults=True):
    """A small fact about a session, such as its history or who may ask its sender a question."""

    id: str
    value: Any
    due: float | None = None

    @property
    def lane(self) -> str:
        return PURGE


Document = Record | Action | Note

_DECODERS: dict[type, msgspec.json.Decoder[Any]] = {kind: msgspec.json.Decoder(kind) for kind in (Record, Action, Note)}


def decode(kind: type, data: bytes) -> Any:
    return _DECODERS[kind].decode(data)
