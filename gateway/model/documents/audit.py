"""The entries of the audit trail, and the people whom they name."""

import json
from typing import Literal

import msgspec

from ...support.jsonio import readable
from .base import PURGE, Scope, Stored


class Operator(Stored):
    """The person who makes a change, as the audit trail names them."""

    name: str  # of the token, or of the system user
    user: str = ""  # the user that a sign-on proxy has named, if any
    via: str = ""  # console or command line

    def __str__(self) -> str:
        return f"{self.user} ({self.name})" if self.user else self.name


class Party(Stored):
    """A person in the audit trail."""

    provider: str
    id: str
    name: str = ""
    ids: list[str] = []  # all of their ids, by which an erasure finds them


class EarlierDecision(Stored):
    """A copy of what a decision's entry says, since that entry is older and is deleted sooner."""

    entry: int
    outcome: str
    decider: Party | None = None


class AuditEntry(Stored, kw_only=True):
    """A decision, an attempt at an action, an operator's change, or a change of hands. See `ledger/audit.py`."""

    id: int  # from the same clock as record ids
    at: float
    kind: Literal["decision", "action", "change", "handover"]
    name: str
    outcome: str = ""
    reason: str = ""
    record_id: int = 0
    message_key: str = ""
    requester: Party | None = None  # who wrote that message
    erased: bool = False  # whether the requester has been erased

    shown: str = ""
    answer: str = ""
    asked: list[Party] = []  # who could answer
    decider: Party | None = None
    decider_erased: bool = False
    earlier: list[EarlierDecision] = []  # the decisions that came before this action, or the one that is taken back

    key: str = ""
    scope: Scope = "message"
    result: str = ""  # JSON
    rule: str = ""  # under which the action needed no approval

    operator: Operator | None = None
    subject: str = ""  # what was changed
    old: str = ""  # JSON
    new: str = ""

    @property
    def lane(self) -> str:
        return PURGE

    @property
    def due(self) -> float:
        """The entry's own time.

        The deadline is not stored, so that a change of the `audit` setting applies to old entries too.
        """
        return self.at

    @property
    def parties(self) -> list[Party]:
        deciders = [self.decider, *(decision.decider for decision in self.earlier)]
        return [party for party in (self.requester, *deciders, *self.asked) if party]

    def without_requester(self) -> "AuditEntry":
        """A copy without the requester and their words. The outcome, the business key and any other decider remain."""
        blank = msgspec.structs.replace(self, requester=None, message_key="", erased=True)
        blank.shown = blank.answer = blank.result = blank.reason = blank.rule = ""
        blank.key = "" if self.scope == "message" else self.key
        blank.old, blank.new = (
            text and readable({name: value for name, value in json.loads(text).items() if name != "result"})
            for text in (self.old, self.new)
        )
        return blank
