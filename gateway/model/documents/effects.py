"""What the gateway does to the outside world at most once: actions and replies."""

import re
from typing import Any, ClassVar, Literal

from ...support.ids import derive
from ..address import plain_id
from ..content import Choice, FileRef, Part
from ..key import session_of
from ..mentions import Mention, Mentioning
from ..states import (
    ACTION_TRANSITIONS,
    REPLY_TRANSITIONS,
    EffectState,
    Substate,
    Transitions,
    check_transition,
)
from .base import PURGE, WATCH, Event, Scope, Stored, send_lane

ReplyKind = Literal[
    "reply",
    "send",
    "question",
    "repeat",  # an open question, shown again
    "notice",
    "apology",  # the notice that another reply could not be delivered
    "preview",
    "edit",
    "invitation",
    "desk",  # what a desk's chat is shown of a hand-over
]


class _Effect(Stored, kw_only=True):
    """Something that is done to the outside world at most once."""

    transitions: ClassVar[Transitions]

    id: str
    seq: int  # from the same clock as record ids
    record_id: int
    message_key: str
    channel: str
    state: EffectState = "queued"
    substate: Substate = ""
    reason: str = ""
    changed_at: float = 0  # when it entered its state
    changes: int = 0  # counts its changes, so that an operator's verdict on one attempt is not applied to a later one
    attempts: int = 0
    due: float | None = None
    timeline: list[Event] = []

    @property
    def session(self) -> str:
        return session_of(self.message_key)

    def enter(self, state: EffectState, now: float, reason: str = "") -> None:
        check_transition(self.transitions, self.state, state)
        self.state, self.substate, self.changed_at, self.reason, self.due = state, "", now, reason, None
        self.note(now, state, reason)

    def note(self, now: float, what: str, detail: str = "") -> None:
        self.changes += 1
        self.timeline.append(Event(now, what, detail))


def owner_digest(provider: str, account_id: str, sender: str) -> str:
    """A digest that identifies a sender in an action, which may be kept for ever."""
    return derive(provider, account_id, sender)


class Action(_Effect, kw_only=True):
    """One call through `run.once`."""

    transitions = ACTION_TRANSITIONS

    name: str
    key: str = ""
    scope: Scope = "message"
    token: str = ""
    idempotent: bool = False
    task: str = ""  # the graph task that called it, if any
    result: str | None = "null"  # JSON; None if it could not be stored
    file: FileRef | None = None  # in place of a result
    blocked: list[int] = []  # the records whose runs stopped because its outcome is unknown
    audit_entry: int = 0  # the id of the entry for its latest attempt
    is_error: bool = False  # its result is a tool's error, which may have come before its effect or after
    rule: str = ""  # under which its latest attempt needed no approval
    owners: list[str] = []  # of a business key's result: an `owner_digest` for each id of the sender who got it
    is_erased: bool = False  # that result has been erased, so nobody gets it

    @property
    def mark(self) -> str:
        """The `mark` of the steps that call it."""
        return self.id + self.task

    @property
    def needs_person(self) -> bool:
        return self.state == "unknown" and not (self.idempotent or self.substate)

    @property
    def lane(self) -> str:
        return PURGE


class BackOff(Stored):
    """A wait that the gateway has chosen after a failure, and that `waits.hurry` may therefore shorten."""

    earliest: float  # the reply must not leave before this time, even if it is hurried
    needs_mending: bool = False  # the cause is a token, a permission or the connection, and not a throttle


class StoredReply(_Effect, kw_only=True):
    """One outgoing message. A long text, or a text with files, is stored as several replies."""

    transitions = REPLY_TRANSITIONS

    kind: ReplyKind
    text: str
    file: FileRef | None = None
    mentions: list[Mention] = []
    choices: list[Choice] = []
    hint: str = ""  # shown under the text if buttons cannot be; for an edit, the decision
    edits: str = ""  # the reply whose message it changes
    handle: str = ""  # the platform's name for its uploaded file or its card
    route: dict[str, Any] = {}
    outbox: str = ""  # the session that it queues in, if not its message's
    address: str = ""
    to: str = ""  # the person that it speaks to; empty for everyone there
    thread: str = ""
    step: str = ""  # which of the handler's calls made it
    digest: str = ""  # of that call's whole text
    part: int = 0
    in_action: bool = False  # that call was inside `run.once`
    question: int = 0  # the id of the question that it asks
    handover: int = 0  # the record of the hand-over that it is passed on in
    under: str = ""  # the reply in whose thread it goes
    thread_root: str = ""  # the platform's id for that reply, once that has left
    variables: dict[str, str] = {}  # fills the invitation, if the window is closed
    queued_at: float = 0
    doubt_since: float | None = None  # when the first attempt began that may have arrived
    doubtful_attempt: int = 0  # the number of that attempt
    back_off: BackOff | None = None
    in_history: bool = False  # it entered the chat's history before it left; see `history.note_released`
    erased: bool = False
    platform_id: str = ""
    receipt: str = ""
    replaces: list[str] = []  # platform ids of the copies that were sent again

    @property
    def session(self) -> str:
        return self.outbox or session_of(self.message_key)

    @property
    def as_text(self) -> str:
        return f"{self.text}\n\n{self.hint}" if self.hint else self.text

    @property
    def as_part(self) -> Part:
        """This reply's content, in the form needed to post it again."""
        return self.file or (Mentioning(self.text, self.mentions) if self.mentions else self.text)

    @property
    def summary(self) -> str:
        return f"[{self.file.name}]" if self.file else self.text

    def without_addressee(self, error: str) -> str:
        """Remove the addressee's id from a platform's error, so that the error can be logged.

        An id of a few characters is left in, since it may also be the error's code.
        """
        for id in {plain_id(self.to), plain_id(self.address.split(":", 2)[-1])}:
            error = re.sub(rf"(?<!\w){re.escape(id)}(?!\w)", "(addressee)", error) if len(id) > 4 else error
        return error

    def retire_platform_id(self) -> None:
        """Call this before sending the reply again, so that late receipts for the earlier copy are recognised."""
        if self.platform_id:
            self.replaces.append(self.platform_id)

    @property
    def needs_mending(self) -> bool:
        return self.back_off is not None and self.back_off.needs_mending

    @property
    def belongs_in_history(self) -> bool:
        """Whether this was sent to a chat from elsewhere. A run's own replies enter the history with its `Turn`."""
        return bool(self.outbox) and self.kind in ("send", "reply")

    @property
    def is_colleagues(self) -> bool:
        """Whether it takes a colleague's words to a customer."""
        return bool(self.handover) and self.kind != "desk"

    @property
    def needs_handle(self) -> bool:
        return not self.handle and (self.file is not None or self.kind == "preview")

    @property
    def needs_person(self) -> bool:
        return self.substate == "stranded" or (self.state in ("failed", "unknown") and not self.substate)

    @property
    def lane(self) -> str:
        return send_lane(self.channel) if self.state == "queued" else WATCH
