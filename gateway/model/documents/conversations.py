"""What is kept about a conversation from one message to the next."""

import msgspec

from ...support.ids import derive
from .audit import Party
from .base import ExpiringDocument, Stored
from .tools import ToolCall


def conversation_id(session: str, thread: str) -> str:
    return derive("history", session, *([thread] if thread else []))


def member_history_id(conversation: str, sender: str) -> str:
    return derive("history", conversation, "member", sender)


def sender_digest(conversation: str, sender: str) -> str:
    """A digest that identifies a sender in documents that are kept for longer than the sender's messages."""
    return derive("sender", conversation, sender)


def erased_person_id(provider: str, id: str) -> str:
    """The id of a person's `Erasure`."""
    return derive("erased", provider, id)


class Turn(msgspec.Struct, array_like=True, omit_defaults=True):
    """One exchange in a conversation's history: what a person said, and what they were then shown.

    A message has several if it has waited while someone spoke.
    """

    at: float
    said: str
    answered: str
    by: str = ""
    record_id: int = 0
    pictures: list[str] = []  # a digest of the `ref` of each that the agent was given
    calls: list[ToolCall] = []
    has_failed: bool = False
    at_desk: bool = False  # it was said while the conversation was not with the bot


class Conversation(ExpiringDocument):
    """The history and the agent's state for one thread of a session."""

    id: str
    turns: list[Turn] = []
    sent: dict[str, float] = {}  # the ids of recent replies from elsewhere, and when each left
    state: dict[str, str] = {}  # the agent's own, as JSON
    # By `sender_digest`, the records of each sender's latest `/new`.
    fresh_starts: dict[str, list[int]] = msgspec.field(default={}, name="starts")


class Erasure(ExpiringDocument):
    """When a person was erased, so that their earlier words are not read from a thread again. It never expires."""

    id: str  # an `erased_person_id`
    at: float


class LastWord(ExpiringDocument):
    """What was last said in a conversation, which decides whether a bare yes counts. See `ledger/last_word.py`."""

    id: str  # the conversation's
    said_at: float = 0  # when the bot last spoke
    seq: int = 0  # of that reply
    question: int = 0  # the id of the question that the reply asked, if any
    alone: bool = False  # that reply first showed the question, and nobody has spoken since
    open_questions: int = 0
    closed_at: float = 0  # when a question last closed that a late yes could be meant for


class GraphThread(Stored):
    """A thread in a graph's checkpointer."""

    id: str
    agent: str
    people: list[str] = []
    used_at: float = 0
    # The replies that were copied into it, each with its author. They outlast the replies, as the copies do.
    sends: dict[str, Party | None] = {}
    speakers: list[str] = []  # those whose remarks were copied into it, and may stay

    @property
    def session(self) -> str:
        return "|".join(self.id.split("|")[:3])
