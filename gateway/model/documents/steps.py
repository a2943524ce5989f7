"""The steps of a message's journal: each call on `run` whose outcome can vary, with that outcome."""

from typing import Any, Literal

from ..content import FileRef
from .base import Stored

StepKind = Literal[
    "action", "read", "look_up", "state.get", "state.set", "history", "fresh_start", "reply", "question", "sleep"
]
StepState = Literal[
    "begun",  # it has no outcome yet, so the entry that meets it carries it out
    "done",
    "failed",
    "cancelled",  # by the handler, as `asyncio.wait_for` does
    "held",  # a changed reply, which is sent only with its question when that is asked anew
    "erased",  # its value held words of someone who has been erased
]

LOOSE = "*"  # the strand of a step whose place is not known, as after an upgrade; its `mark` identifies it
WAITS = "?"  # it ends the name of a strand that holds only the waits of a graph's node, or of an agent over HTTP


class StoredError(Stored):
    """An exception as plain data."""

    classes: list[str]  # `module:name` of its class, and then of each base
    text: str = ""
    args: list[Any] = []  # see `runtime/stored_errors.py` for values that are not JSON
    attributes: dict[str, Any] = {}


class Step(Stored, kw_only=True):
    """One call on `run`. A later entry into the handler must make the same call, and is given this outcome."""

    id: str = ""
    record_id: int = 0
    strand: str = ""  # the task that made the call; see `runtime/strands.py`
    node: str = ""  # the graph's task that made it, if any
    position: int = 0  # in the order in which the message's steps got their outcomes
    began: int = 0  # the journal's latest position when the call was made
    optional: bool = False  # a later entry need not make the call
    entry: int = 0  # the latest entry that met it; kept up only where calls come over HTTP

    kind: StepKind
    name: str = ""  # for a sleep, its seconds; for a reply or a question, a digest of what identifies it
    key: str = ""
    mark: str = ""  # it identifies the step within the whole message, should the step become loose

    fingerprint: tuple[str, str] = ("", "")  # of a read's function: digests of its code and of its inputs

    state: StepState = "begun"
    value: str = "null"  # JSON
    file: FileRef | None = None  # in place of a value
    error: StoredError | None = None
    question: int = 0  # the id of the question that it asked
    is_pending: bool = False  # a `state.set` that has yet to take effect
    replaces: str = ""  # for that: a digest of the value that the conversation had when it was called
    sources: list[str] = []  # the ids of the documents that its value was copied from, by which an erasure finds it

    @property
    def is_wait(self) -> bool:
        return self.kind in ("question", "sleep")

    @property
    def is_interrupt(self) -> bool:
        """Whether this is the question that a graph's node has paused for. It is asked after the node has ended."""
        return bool(self.node) and self.strand.endswith(WAITS)

    def covers(self, strand: str) -> bool:
        """Whether this question covers the replies of a strand: its own, and those of the tasks that it started."""
        return strand.startswith(self.node if self.strand.endswith(WAITS) else self.strand)
