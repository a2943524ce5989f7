"""One entry into a handler, and the ways in which it can end."""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from ..ledger.consent.showing import Asking
from ..ledger.inbox.conversations import EXCERPT, picture_marks, shortened
from ..ledger.inbox.turns import Told
from ..ledger.inbox.waiting import Sleep
from ..ledger.outbox.replies import Target
from ..model.documents import Request, Step, ToolCall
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
    has_remote: bool = False  # an HTTP agent has a token, and may end the entry first
    request: Request | None = None  # that its question is about
    # For the history
    message: Message | None = None  # as the agent got it, so perhaps redacted by middleware
    texts: dict[str, str] | None = None  # the Markdown of its replies, by their steps
    calls: dict[str, ToolCall] | None = None  # by their numbers
    final: object = None  # what the agent has returned

    def note_not_done(self, error: NotDone, action_id: str) -> None:
        """Note which action, or with no id which read, an error has first come out of."""
        self.not_done = self.not_done or {}
        self.not_done.setdefault(id(error), (error, action_id))

    def speaks_for(self, error: NotDone, action_id: str) -> bool:
        """Whether the error is this action's own word that nothing has happened, and not that of a call inside it."""
        return (self.not_done or {}).get(id(error), (error, action_id))[1] == action_id

    def note_reply(self, step: str, text: str) -> None:
        self.texts = self.texts or {}
        self.texts[step] = text

    def told(self) -> Told:
        calls = [replace(call, result=shortened(call.result, EXCERPT)) for call in (self.calls or {}).values()]
        final = self.final if isinstance(self.final, str) and isinstance(self.ending, Returned) else ""
        if self.message is None:
            return Told(texts={**(self.texts or {})}, calls=calls)
        return Told(as_prompt(self.message), picture_marks(self.message), {**(self.texts or {})}, calls, final)

    def stop(self, ending: Ending | None = None) -> Stop:
        """Let nothing more start. Returns the exception that ends the handler."""
        self.stopped, self.ending = True, ending if self.ending is None else self.ending
        return Stop()

    def check(self) -> None:
        if self.stopped:
            raise Stop
