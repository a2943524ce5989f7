"""How a run ends."""

from dataclasses import dataclass, field

from ..model.documents import Note, Question


class Stop(BaseException):
    """Unwinds the handler. Not an `Exception`, so that `except Exception` lets it pass."""


@dataclass(slots=True)
class RunOutcome:
    """What a run has come to. It counts even if the handler catches `Stop` and goes on."""

    stopped: bool = False  # nothing more may start
    unknown: list[str] = field(default_factory=list)  # the actions that stopped it
    action_error: BaseException | None = None  # what the first of its own raised
    error: BaseException | None = None
    reply: list[str] = field(default_factory=list)
    waits: bool = False
    question: Question | None = None
    question_parts: list[str] = field(default_factory=list)
    note: Note | None = None  # stored if it succeeds

    def stop(self) -> Stop:
        self.stopped = True
        return Stop()

    def check(self) -> None:
        if self.stopped:
            raise Stop
