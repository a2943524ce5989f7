"""What a store holds. These structs are the stored format: see `FORMAT`."""

from typing import Any, Literal, get_args

import msgspec

from ..support.errors import NewerFormat
from ..support.ids import derive
from .content import Choice, FileRef, Rate
from .key import session_of
from .message import Message

FORMAT = 2

State = Literal["queued", "running", "waiting", "done", "failed", "interrupted", "stale", "ignored", "cancelled"]
ActionState = Literal["queued", "started", "done", "failed", "unknown", "removed"]  # of replies too
QuestionState = Literal["open", "answered", "expired", "undelivered", "withdrawn"]
Scope = Literal["message", "session", "global"]

IN_QUEUE = ("queued", "running")
UNFINISHED = (*IN_QUEUE, "waiting")
TROUBLED = ("failed", "interrupted", "stale")
FINISHED = ("done", *TROUBLED, "ignored", "cancelled")
IN_OUTBOX = ("queued", "started")
A_FILE = "its result is a file"

# Whatever has a `due` time stands in one lane, which says who looks at it then.
WATCH = "watch"  # upkeep: a lease or a question runs out
PURGE = "purge"  # upkeep: history runs out


def run_lane(channel: str) -> str:
    """Each account has its own, so that accounts take turns and a replica claims only what it can answer."""
    return f"run:{channel}"


def send_lane(channel: str) -> str:
    return f"send:{channel}"


def conversation_id(session: str, thread: str) -> str:
    return derive("history", session, *([thread] if thread else []))


class Event(msgspec.Struct, array_like=True, gc=False):
    """A line of a timeline."""

    at: float
    what: str
    detail: str = ""


class _Stored(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A field that is not known is an error, since a rewrite would drop it."""


class Remote(_Stored):
    """An entry into an agent that calls back over HTTP."""

    token: str  # a digest
    entry: int
    deadline: float
    pending: bool = False  # no worker holds it any more
    steps: list[Any] = []  # where its journal has got to


# The fields that every record has. In full, their names would be an eighth of it.
SHORT_NAMES = {"channel": "c", "state": "s", "received": "r", "expires": "e", "timeline": "t"}
SHORT_NAMES |= {"sender": "by", "sent_at": "at", "attempts": "n"}


class Record(_Stored, rename=SHORT_NAMES):
    """One admission of a message. Its journal is its replies, actions and questions."""

    id: int  # microseconds of the store's clock, strictly rising; also the place in the session's queue
    key: str
    channel: str
    state: State
    received: float
    expires: float  # the soonest that the key is free again; see `ledger/keys.py`
    timeline: list[Event]
    sender: str = ""
    thread: str = ""
    sent_at: float | None = None
    due: float | None = None
    reason: str = ""
    duplicates: int = 0
    attempts: int = 0  # also the fence: only the latest attempt may write
    overdue: bool = False  # its lease has run out once
    crashes: int = 0
    unreachable_since: float | None = None
    dismissed: bool = False
    stranded: bool = False  # queued for an account that no server has
    owner: str = ""  # the key of the message that this one answered or was merged into
    may_answer: bool = False  # if the question that was being sent when it came turns out to have left
    route: dict[str, Any] | None = None  # renewed by an answer
    question: int = 0  # the open one
    preview: str = ""  # the reply that shows one, until another takes its place
    in_question_queue: bool = False
    open_actions: list[str] = []
    blocked_on: list[str] = []
    remote: Remote | None = None
    stopping: str = ""  # why it is to be cancelled, while it still runs
    recalled: bool = False
    edited_at: float = 0
    placeholder: bool = False  # it stands for a message that its recall or edit has overtaken
    diverged: bool = False  # an entry did not match the journal, so a retry asks for consent afresh
    erased: bool = False
    migrated: bool = False  # from format 1

    @property
    def seq(self) -> int:
        return self.id

    @property
    def session(self) -> str:
        return session_of(self.key)

    @property
    def conversation(self) -> str:
        return conversation_id(self.session, "" if self.migrated else self.thread)  # format 1 knew no threads

    @property
    def is_pending(self) -> bool:
        return self.state == "running" and self.remote is not None and self.remote.pending

    @property
    def needs_person(self) -> bool:
        return (self.state in TROUBLED or self.stranded) and not self.dismissed

    @property
    def lane(self) -> str:
        if self.state in UNFINISHED:
            return run_lane(self.channel) if self.state == "queued" else WATCH
        return PURGE


class Body(_Stored):
    """A record's message, kept apart from the state that is rewritten."""

    id: int  # the record's
    message: Message
    merged: list[Message] = []  # the rest of its burst

    def whole(self) -> Message:
        """What the agent sees."""
        message = msgspec.structs.replace(self.message) if self.merged else self.message
        for later in self.merged:
            message.text = "\n".join(filter(None, (message.text, later.text)))
            message.attachments = message.attachments + later.attachments
            if not message.quoted_id:
                message.quoted, message.quoted_id = later.quoted or message.quoted, later.quoted_id
        return message


class _Effect(_Stored, kw_only=True):
    """Something that is done to the outside world at most once."""

    id: str
    seq: int  # from the same clock as record ids
    name: str
    record_id: int
    message_key: str
    channel: str
    state: ActionState
    timeline: list[Event] = []  # only ever appended to
    due: float | None = None
    reason: str = ""
    dismissed: bool = False

    @property
    def session(self) -> str:
        return session_of(self.message_key)

    def enter(self, state: ActionState, now: float, reason: str = "") -> None:
        self.state, self.reason, self.dismissed, self.due = state, reason, False, None
        self.timeline.append(Event(now, state, reason))


class Action(_Effect, kw_only=True):
    """One call through `run.once`."""

    key: str = ""
    scope: Scope = "message"
    token: str = ""
    idempotent: bool = False
    task: str = ""  # of a graph
    result: str | None = "null"  # JSON; None if it could not be stored
    blocked: list[int] = []  # the records that stopped at it

    @property
    def file(self) -> FileRef | None:
        return msgspec.json.decode(self.result, type=FileRef) if self.result and self.reason == A_FILE else None

    @property
    def is_deed(self) -> bool:
        """As against a draft or a look-up, which is idempotent and needs no key."""
        return bool(self.key) or not self.idempotent

    @property
    def needs_person(self) -> bool:
        return self.state == "unknown" and not (self.idempotent or self.dismissed)

    @property
    def lane(self) -> str:
        return PURGE


class Reply(_Effect, kw_only=True):
    """One outgoing part. Its `name` is reply, question, notice, preview, edit or invitation."""

    text: str
    file: FileRef | None = None
    choices: list[Choice] = []
    hint: str = ""  # shown under the text when the buttons are not; of an edit, the decision
    edits: str = ""  # the reply whose message it changes
    handle: str = ""  # the platform's name for its uploaded file or its card
    route: dict[str, Any] = {}
    outbox: str = ""  # the session that it queues in, if not its message's
    address: str = ""
    via: str = ""  # the `account_id` that it left from, where an account has several
    to: str = ""  # the person that it speaks to; empty for everyone there
    thread: str = ""
    step: str = ""  # which of the handler's calls made it
    digest: str = ""  # of that call's whole text
    part: int = 0
    question: int = 0  # the one that it puts
    queued_at: float = 0
    attempts: int = 0
    overdue: bool = False
    stranded: bool = False
    doubt_since: float | None = None  # the first attempt that may have arrived
    erased: bool = False
    platform_id: str = ""
    receipt: str = ""
    replaces: list[str] = []  # platform ids of the copies that an operator had sent again

    @property
    def session(self) -> str:
        return self.outbox or session_of(self.message_key)

    @property
    def as_text(self) -> str:
        return f"{self.text}\n\n{self.hint}" if self.hint else self.text

    @property
    def summary(self) -> str:
        return f"[{self.file.name}]" if self.file else self.text

    @property
    def needs_handle(self) -> bool:
        return not self.handle and (self.file is not None or self.name == "preview")

    @property
    def needs_person(self) -> bool:
        return (self.state in ("failed", "unknown") or self.stranded) and not self.dismissed

    @property
    def lane(self) -> str:
        return send_lane(self.channel) if self.state == "queued" else WATCH

    @property
    def left_at(self) -> float | None:
        """When the attempt began that may have shown it."""
        if self.state == "failed" or (self.state == "queued" and not self.doubt_since):
            return None
        attempts = (event.at for event in reversed(self.timeline) if event.what == "started")
        return self.doubt_since or next(attempts, self.queued_at)

    def enter(self, state: ActionState, now: float, reason: str = "") -> None:
        super().enter(state, now, reason)
        self.overdue = self.stranded = False


class Question(_Stored, kw_only=True):
    """One asking. If what it showed has changed since, the handler's call gets a new one."""

    id: int = 0  # from the same clock as record ids
    record_id: int = 0
    text: str
    approval: bool
    choices: list[str] = []
    form: str = ""  # a digest of its choices, and of who may answer where

    step: str  # which of the handler's calls asks it, by its text
    key: str = ""
    task: str = ""  # empty for the handler's own task, else `CHILD_TASK` or a graph's
    after_action: bool = False  # the handler came to an action that is not idempotent since its previous question
    covers: list[str] = []  # the digests of the replies that were shown with it

    session: str = ""
    thread: str = ""
    by: list[str] = []  # who may answer
    own: bool = True  # it is put to its message's sender alone, in that chat
    deadline: float = 0
    context: list[str] = []  # the ids of the parts that it covers, as last shown
    parts: list[str] = []  # and of its own
    deferred: bool = False  # a message came while it was being sent

    state: QuestionState = "open"
    timeline: list[Event] = []
    answer: str = ""
    granted: bool = False
    answered_by: str = ""
    answered_by_name: str = ""
    answer_key: str = ""  # of the message that answered
    used: bool = False  # the handler has been given its answer
    standing: Literal["valid", "replaced", "void"] = "valid"  # by a later asking; by an operator's retry
    migrated: bool = False

    @property
    def of_graph(self) -> bool:
        return self.task not in ("", CHILD_TASK)


CHILD_TASK = "(child)"


class Turn(msgspec.Struct, array_like=True):
    at: float
    said: str
    answered: str
    by: str = ""


class _Expiring(_Stored, kw_only=True):
    due: float | None = None

    @property
    def lane(self) -> str:
        return PURGE


class Conversation(_Expiring):
    """A session's thread."""

    id: str
    turns: list[Turn] = []
    state: dict[str, str] = {}  # the agent's own, as JSON
    fresh_starts: dict[str, list[int]] = {}  # for each sender, the records of their latest `/new`
    question_queues: dict[str, list[int]] = {}  # for each sender, the records that want to ask; only the first may
    overflows: dict[str, int] = {}  # for each sender, the record at which they were last told of a flood


class Profile(_Stored, kw_only=True):
    """An account's rules. They are stored for the processes that lack the account or its secrets."""

    id: str  # provider/name
    identity: str = ""  # the same under another name
    siblings: list[str] = []  # the accounts that were configured beside it, so are not it renamed
    ttl: float = 0
    stale_after: float | None = None
    merge: float = 0
    merge_max: float = 0
    notices: dict[str, list[str]] = {}  # ready to send
    on_crash: Literal["hold", "resume"] = "hold"
    question_timeout: float = 23 * 3600
    commands: dict[str, str] = {}  # each spelling, with new or stop
    reply_limit: int = 4000
    rates: list[Rate] = []
    window: float = 0  # for how long after someone's message the platform takes one for them; 0 for always
    invites: bool = False  # it can ask them to write
    keeps_files: float = 0  # for how long after it is sent a file may be needed
    shows_decisions: bool = False


class Contact(_Expiring):
    """An address's latest message, where the account has a `window`."""

    id: str  # the address's session
    route: dict[str, Any] = {}
    account_id: str = ""
    wrote_at: float = 0
    held: list[str] = []  # the replies that wait for them to write
    invitation: str = ""
    opened_at: float = 0  # when held replies were last let go


class Pace(_Expiring):
    """The recent sends that count towards one rate."""

    id: str
    sent: list[float] = []
    last_put_off: float = 0


class Stranger(msgspec.Struct, array_like=True):
    sender: str
    name: str
    aliases: list[str]
    at: float
    count: int
    keys: list[str]  # digests of their latest messages' keys


class Strangers(_Expiring):
    """Some of the senders that an account has turned away."""

    id: str
    senders: list[Stranger] = []


class StoredFile(_Expiring):
    id: str
    size: int
    record_id: int = 0  # of the run that stored it
    replies: list[str] = []


class GraphThread(_Stored):
    """A thread in a graph's checkpointer."""

    id: str
    agent: str
    people: list[str] = []
    used_at: float = 0


class Origin(_Stored):
    """Where the store itself has come from. There is at most one."""

    id: str = "origin"
    restored_at: float = 0  # when it was last served from a backup
    move: str = ""  # the same in both stores of the latest move
    has_moved: bool = False


class Chunk(_Stored):
    id: str
    data: bytes


Expiring = Conversation | Contact | Pace | StoredFile | Strangers
Document = Record | Body | Action | Reply | Question | Profile | Chunk | GraphThread | Origin | Expiring

_DECODERS: dict[type, msgspec.json.Decoder[Any]] = {kind: msgspec.json.Decoder(kind) for kind in get_args(Document)}


def decode(kind: type, data: bytes, decoder: msgspec.msgpack.Decoder[Any] | None = None) -> Any:
    try:
        return (decoder or _DECODERS[kind]).decode(data)
    except msgspec.ValidationError as error:
        raise NewerFormat(f"a {kind.__name__.lower()} is not of format {FORMAT} ({error})") from None
