"""The questions that handlers ask, and the answers that close them."""

from ...support.ids import join
from ..language import Language
from ..states import (
    QUESTION_TRANSITIONS,
    QuestionState,
    check_transition,
)
from .base import Event, Stored


class StoredDecision(Stored):
    """The answer that closed a question."""

    text: str = ""
    granted: bool = False
    by: str = ""
    by_name: str = ""
    key: str = ""  # of its message
    by_ids: list[str] = []  # all of that person's ids
    reason: str = ""  # the words that followed a no
    is_neither: bool = False  # an approval was closed by a text that is neither a yes nor a no


def audience(session: str, thread: str, person: str, own: bool) -> str:
    """The name under which open questions are indexed. `person` is empty if several people may answer."""
    return join(session, thread, person, "own" if own else "")


class Question(Stored, kw_only=True):
    """One asking of a question.

    If the text, or a reply that it covers, changes on a later entry, a new `Question` is made.
    """

    id: int = 0  # from the same clock as record ids
    record_id: int = 0
    code: str = ""  # unique among those that its session has stored
    text: str
    approval: bool
    choices: list[str] = []

    step: str = ""  # a digest of its key, text and choices, and of who may answer where
    key: str = ""
    of_graph: bool = False  # it is a graph's interrupt
    node: str = ""  # the graph's task that asked it, if any
    covers: list[str] = []  # the digests of the replies that must be the same on every entry
    entry: int = 0  # the number of the handler's entry that asked it
    repeats: int = 0  # how often in a row it has been asked anew for having changed

    session: str = ""
    thread: str = ""
    by: list[str] = []  # who may answer
    own: bool = True  # it is put to its message's sender alone, in that chat
    context: list[str] = []  # the ids of the parts that were shown before it
    parts: list[str] = []  # the ids of its own parts
    language: Language | None = None  # of the message that asks it
    mention_hint: str = ""  # the line that ends it, where the bot hears only those who mention it
    left_at: float | None = None  # when the platform took its last part, or may have
    deadline: float = 0
    remind_at: float = 0  # when to send the reminder; 0 if there is none to send

    state: QuestionState = "open"
    decision: StoredDecision | None = None
    audit_entry: int = 0  # of its outcome
    timeline: list[Event] = []

    def enter(self, state: QuestionState, now: float, detail: str = "") -> None:
        check_transition(QUESTION_TRANSITIONS, self.state, state)
        self.state = state
        self.timeline.append(Event(now, state, detail))

    @property
    def is_dropped(self) -> bool:
        """Whether the question no longer counts, so that the handler asks again when it reaches it."""
        return self.state in ("withdrawn", "void")

    @property
    def has_outcome(self) -> bool:
        return self.state != "open" and not self.is_dropped

    @property
    def next_due(self) -> float:
        return min(self.deadline, self.remind_at or self.deadline)

    @property
    def granted(self) -> bool:
        return self.decision is not None and self.decision.granted

    @property
    def refused(self) -> bool:
        return self.approval and self.decision is not None and not (self.decision.granted or self.decision.is_neither)

    @property
    def audience(self) -> str:
        person = self.by[0] if self.by and (self.own or len(self.by) == 1) else ""
        return audience(self.session, self.thread, person, self.own)

    @property
    def code_in_session(self) -> str:
        return f"{self.session} {self.code}"


class AskQueue(Stored):
    """The records that want to ask one sender a question in one conversation. Only the first record may ask."""

    id: str
    records: list[int] = []
