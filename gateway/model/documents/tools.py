"""What is kept about a model's tools: their calls, the requests for approval, and whose business keys are used."""

from typing import Literal

from .base import ExpiringDocument, Stored

CallState = Literal[
    "done",
    "error",  # the tool answered with an error, which may have followed its effect
    "not_done",
    "waiting",  # for approval
    "refused",
    "expired",
    "stopped",  # it was waiting, and its request has been closed since
    "unknown",
]


class ToolCall(Stored):
    """One call in a conversation's history. Only later turns of the same sender see it."""

    number: str  # its place in its message, such as 2.1 for the first call of the model's second turn
    tool: str  # as the model knows it
    arguments: str  # JSON
    state: CallState
    result: str = ""  # what the model was told


class Request(Stored):
    """A write that the model has asked for, and that has neither begun nor been turned down."""

    number: str  # of the `ToolCall`, which is also its question's key
    tool: str
    arguments: str
    claim: str  # the id of its `Claim`
    terms: str  # a digest of the settings under which it was asked for


class Claim(ExpiringDocument):
    """Says which message has a request open for a call or a business key, so that no other makes one meanwhile."""

    id: str
    record_id: int


class OpenCalls(ExpiringDocument):
    """One caller's latest calls on an account that serves tools. All that are unfinished are among them."""

    id: str
    records: list[int] = []
    were_open: int = 0  # when the finished ones were last taken out


class ToolKeys(ExpiringDocument):
    """Says that a tool has used business keys under an action's name. Like those keys, it never expires."""

    id: str  # the action's name
    channel: str  # an account whose agent has the tool
    recipes: dict[str, str] = {}  # by tool: what its latest key was made from
