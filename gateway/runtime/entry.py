"""One entry into a handler, and the ways in which it can end."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..ledger.consent.showing import Asking
from ..ledger.inbox.conversations import MAX_HISTORY_CHARACTERS, picture_marks
from ..ledger.inbox.waiting import Sleep
from ..ledger.outbox.replies import Target
from ..model.documents import Step
from ..model.message import Message, as_prompt
from ..support.errors import NotDone


class Stop(BaseException):
    """Ends the handler, as at a question. It is not an `Exception`, so that `except Exception` does not catch it."""


class Returned(NamedTuple):
    reply: list[str] = []
    target: Target | None = None  # where the reply goes, if not to the message's own chat


class Raised(NamedTuple):
    error: BaseException


class Asks(NamedTuple):
    step: Step | None = None  # None if it only waits for another message's question to close
    asking: Asking | None = None


class Sleeps(NamedTuple):
    step: Step
    sleep: Sleep


class Diverged(NamedTuple):
    reason: str  # how the entry differs from the journal


class LeftPending:
    """An agent over HTTP goes on with the entry."""


Ending = Returned | Raised | Asks | Sleeps | Diverged | LeftPending


@dataclass(slots=True)
class Entry:
    """What an entry has come to. Its first ending counts, even if the handler catches `Stop` and goes on."""

    ending: Ending | None = None
    stopped: bool = False  # nothing more may start
    unknown: list[str] = field(default_factory=list)  # the actions that stopped it; they overrule any ending
    action_error: BaseException | None = None  # what the first of those raised
    not_done: dict[int, tuple[NotDone, str]] | None = None
    handed_over: bool = False  # an HTTP agent has a token, and may end the entry first
    said: str = ""  # the start of what it has replied, for the history
    turn: tuple[str, str] | None = None  # the message and its answer, added to the history on success
    pictures: list[str] = field(default_factory=list)  # of that turn

    def note_not_done(self, error: NotDone, action_id: str) -> None:
        """Note which action, or with no id which read, an error has first come out of."""
        self.not_done = self.not_done or {}
        self.not_done.setdefault(id(error), (error, action_id))

    def speaks_for(self, error: NotDone, action_id: str) -> bool:
        """Whether the error is this action's own word that nothing has happened, and not that of a call inside it."""
        return (self.not_done or {}).get(id(error), (error, action_id))[1] == action_id

    def note_reply(self, text: str) -> None:
        if len(self.said) < MAX_HISTORY_CHARACTERS:
            self.said += f"{text}\n\n"

    def note_turn(self, message: Message, reply: object) -> None:
        answered = (self.said + (reply if isinstance(reply, str) else "")).strip()
        self.turn = (as_prompt(message), answered) if answered else None
        self.pictures = picture_marks(message) if answered else []

    def stop(self, ending: Ending | None = None) -> Stop:
        """Let nothing more start. Returns the exception that ends the handler."""
        self.stopped, self.ending = True, ending if self.ending is None else self.ending
        return Stop()

    def check(self) -> None:
        if self.stopped:
            raise Stop
