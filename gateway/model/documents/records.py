"""A message or a send that has been admitted: its state in a `Record`, and its content in a `Body`."""

from itertools import pairwise
from typing import Any, Literal

import msgspec

from ..key import session_of
from ..language import Language
from ..message import Message
from ..states import (
    RECORD_TRANSITIONS,
    TROUBLED,
    UNFINISHED,
    State,
    Substate,
    check_transition,
)
from .audit import Operator
from .base import PURGE, TIMERS, WATCH, Event, Stored, run_lane
from .conversations import conversation_id, member_history_id
from .desk import DeskWork
from .tools import Request

RecordKind = Literal[
    "message",  # the only kind that can run
    "send",  # what the bot says first, under its caller's key
    "amendment",  # a recall or an edit of another message
    "placeholder",  # it stands for a message that its recall or edit has overtaken
    "refusal",  # it stands for the events that an account has refused under overload
    "reminder",  # it waits, and then sends a text to the chat of the message that set it
    "handover",  # it passes messages between a customer and the desk
    "colleague",  # a message in a desk's chat
    "recalled",
    "erased",
]


class Remote(Stored):
    """The state of a run that has been handed to an agent which calls back over HTTP."""

    token: str  # a digest
    entry: int
    deadline: float
    said: str = ""  # the start of the message as the agent was given it, for the history


class Edit(Stored):
    """The latest edit of a message."""

    at: float  # by the platform's clock
    key: str


# Short stored names for the fields that every record has. The full names would be an eighth of its size.
SHORT_NAMES = {"channel": "c", "state": "s", "received": "r", "changed_at": "u", "expires": "e", "timeline": "t"}
SHORT_NAMES |= {"sender": "by", "sent_at": "at", "attempts": "n", "language": "l"}


class Record(Stored, rename=SHORT_NAMES):
    """The state of one admitted message or send.

    The replies, actions, questions and steps that it caused point to it by its id.
    """

    id: int  # microseconds of the store's clock, strictly rising; also the place in the session's queue
    key: str
    channel: str
    state: State
    received: float
    changed_at: float  # when it entered its state
    expires: float  # the soonest that the key is free again; see `ledger/inbox/keys.py`
    timeline: list[Event]
    kind: RecordKind = "message"
    substate: Substate = ""
    reason: str = ""
    due: float | None = None  # when the loop that serves its `lane` must next look at it; None for never
    duplicates: int = 0
    forgotten_at: float = 0  # when an operator freed its key

    sender: str = ""
    thread: str = ""
    album: str = ""
    cut: bool = False  # its text may go on in the sender's next message
    language: Language | None = None  # of the notices about it; None for a send or an older format
    own_history: bool = False  # whether the sender's history is kept apart from the group's
    sent_at: float | None = None
    edit: Edit | None = None
    route: dict[str, Any] | None = None  # if set, a newer route that came with an answer
    owner: str = ""  # the key of the message that this one answered, amended, was merged into or was set by
    answered: int = 0  # the id of the question that this message answered
    # The ids of replies to this message that are stored with another message, because they quote its question.
    prompted: list[str] = []

    attempts: int = 0  # how often a run has started; only the latest attempt may write
    waits: int = 0  # how often it has stopped to ask or to sleep
    crashes: int = 0
    retried_at: float = 0  # when an operator last retried it
    retry_entry: int = 0  # the entry which that retry started; only it may leave the journal's path
    unreachable_since: float | None = None
    stopping: str = ""  # the reason for cancelling it, while its run has yet to end
    question: int = 0  # the id of its open question
    ask_queue: str = ""  # the `AskQueue` that it stands in
    current_sleep: str = ""  # the id of the step that it sleeps in
    has_steps: bool = False  # its journal is not empty
    preview: str = ""  # the id of the reply that shows its preview, until the real reply replaces that
    open_actions: list[str] = []
    blocked_on: list[str] = []
    remote: Remote | None = None
    request: Request | None = None  # for a tool call
    desk_work: DeskWork | None = None  # of a hand-over
    noted: int = 0  # an id from when it was last written into the history; see `ledger/inbox/turns.py`

    def enter(self, state: State, now: float, reason: str = "", detail: str = "") -> None:
        check_transition(RECORD_TRANSITIONS, self.state, state)
        self.state, self.substate, self.changed_at, self.reason = state, "", now, reason
        self.stopping, self.forgotten_at = "", 0
        self.note(now, state, reason or detail)

    def note(self, now: float, what: str, detail: str = "") -> None:
        self.timeline.append(Event(now, what, detail))

    @property
    def seq(self) -> int:
        return self.id

    @property
    def session(self) -> str:
        return session_of(self.key)

    @property
    def conversation(self) -> str:
        return conversation_id(self.session, self.thread)

    @property
    def history_id(self) -> str:
        """The id of the `Conversation` that has this message's history and state."""
        return member_history_id(self.conversation, self.sender) if self.own_history else self.conversation

    @property
    def needs_person(self) -> bool:
        return self.substate == "stranded" or (self.state in TROUBLED and not self.substate)

    @property
    def waits_for(self) -> Literal["time", "answer", "turn to ask", "desk", ""]:
        """What will end its wait. Empty unless it is waiting."""
        if self.state != "waiting":
            return ""
        if self.desk_work:
            return "desk"
        return "time" if self.substate == "asleep" else "answer" if self.question else "turn to ask"

    @property
    def may_be_carried_on(self) -> bool:
        """Whether it has run and ended early, so that an operator could still make it go on."""
        has_ended_early = self.state in ("failed", "interrupted") and bool(self.attempts)
        return has_ended_early and self.needs_person and self.kind == "message"

    def stopped_by(self, time: float) -> bool:
        """Whether it is failed or interrupted, and has been since this time or before."""
        return self.state in ("failed", "interrupted") and self.changed_at <= time

    def may_have_got_further(self, restored_at: float) -> bool:
        """Whether it may have done more than its actions show, as when a restore has lost them."""
        return self.state == "interrupted" or self.stopped_by(restored_at)

    @property
    def open_request(self) -> Request | None:
        """Its request, as long as that can still lead to a call."""
        return self.request if (self.state in UNFINISHED and not self.stopping) or self.may_be_carried_on else None

    @property
    def lane(self) -> str:
        """Whose work it is once it is `due`: to run it, to end its wait, to take over its lease, or to purge it."""
        if self.state in UNFINISHED:
            return run_lane(self.channel) if self.state == "queued" else TIMERS if self.state == "waiting" else WATCH
        return PURGE


class Send(Stored):
    """A message that the bot starts outside any run: from `POST /send`, from the command line, or as an alert."""

    key: str
    to: str = ""  # empty once it is erased
    text: str = ""
    files: list[list[str]] = []  # each one's name and id
    about: list[str] = []  # for an alert: a mark for each problem that it reports
    variables: dict[str, str] = {}
    mentions: list[str] = []  # ids, sorted
    operator: Operator | None = None  # who answers a customer with it, from the console

    @property
    def words(self) -> list[str]:
        """The texts that an operator's search looks through."""
        return [self.key, self.to, self.text]


class Body(Stored):
    """A record's message or send. It is stored apart from the record, which is rewritten at every step."""

    id: int  # the record's
    inbound: Message | None = msgspec.field(default=None, name="message")
    merged: list[Message] = []  # the later messages that were merged into this one
    send: Send | None = None

    @property
    def message(self) -> Message:
        """The inbound message. Use this only for a record that is known not to be a send."""
        assert self.inbound
        return self.inbound

    @property
    def content(self) -> Message | Send:
        return self.send or self.message

    def whole(self) -> Message:
        """The message as the agent sees it, including the text and attachments of the messages that were merged into
        it.
        """
        message = msgspec.structs.replace(self.message) if self.merged else self.message
        for earlier, later in pairwise([self.message, *self.merged]):
            is_piece = earlier.is_continued_by(later)
            joiner = (earlier.joiner or "") if is_piece else "\n"
            message.text = joiner.join(filter(None, (message.text, later.text)))
            # Each piece of a reply repeats the quoted file.
            files = [file for file in later.attachments if not (is_piece and file in message.attachments)]
            message.attachments = message.attachments + files
            if not message.quoted_id:
                message.quoted, message.quoted_id = later.quoted or message.quoted, later.quoted_id
        return message


class _Unparsed(Message):
    raw: msgspec.Raw = msgspec.Raw()


class ScannedBody(Body):
    """A body for a search through many. Its `raw` stays JSON, since freeing millions of values would hold up acks."""

    inbound: _Unparsed | None = msgspec.field(default=None, name="message")
