"""A conversation that is handed over to people, and what has to pass between its two sides."""

from typing import Literal

from .base import ExpiringDocument, Stored


class Desk(Stored):
    """An account's `desk` settings."""

    wait: float
    idle: float
    to: str = ""  # the address of the desk's chat; empty if the console is the only desk
    by: list[str] = []


class Handover(ExpiringDocument):
    """It exists for as long as a conversation is not with the bot. See `ledger/inbox/handovers.py`."""

    id: str  # the conversation's
    record_id: int  # of the record that passes its messages on
    since: float
    deadline: float  # when it goes back to the bot, unless something happens
    taken: int = 0  # the audit entry that says who has taken it; 0 while it waits for a person
    unanswered_since: float = 0  # the customer has had the last word since then; 0 if a colleague has

    @property
    def is_unanswered(self) -> bool:
        return bool(self.unanswered_since)


PassingKind = Literal[
    "card",  # to the desk: who the customer is, and why they are there
    "customer",  # to the desk: a message, or its edit or recall
    "bot",  # to the desk: `text`, which the bot has told the customer
    "team",  # to the desk: what a colleague has told the customer by another way
    "desk notice",  # to the desk: the notice that `text` names
    "colleague",  # to the customer: a message from the desk
    "customer notice",  # to the customer: the notice that `text` names
]


class Passing(Stored):
    """One thing that has yet to pass between a customer and the desk."""

    id: int
    kind: PassingKind
    record_id: int  # of the message that it comes from, with which it is erased
    text: str = ""


class DeskWork(Stored):
    """The work of a hand-over's record. It may outlast the hand-over by a moment, until all has been passed on."""

    conversation: str
    pending: list[Passing] = []
    card: str = ""  # the id of the reply that begins its thread at the desk
    needs_person: bool = False  # it has ended with the customer unanswered
