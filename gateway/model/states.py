"""The states of each stored thing, and the only steps that it may take between them."""

from collections.abc import Mapping
from typing import Literal

State = Literal["queued", "running", "waiting", "done", "failed", "interrupted", "stale", "ignored", "cancelled"]
EffectState = Literal["queued", "started", "done", "failed", "unknown", "removed"]  # of an action or a reply
QuestionState = Literal["open", "answered", "taken", "expired", "undelivered", "withdrawn", "void"]

# A substate says more about a state, and is cleared when the state changes.
Substate = Literal[
    "",
    "overdue",  # running or started: its lease has run out once
    "pending",  # running: a remote agent has the run, and no worker does
    "asleep",  # waiting: for a time, not for an answer
    "stranded",  # queued: no server has its account
    "held",  # a queued reply: the platform's window is closed until the person writes
    "dismissed",  # it needed a person, and an operator has said that it does not
    "needless",  # an undelivered reply that nobody will miss, or an action that only stored a model's turn
]

IN_QUEUE = ("queued", "running")
UNFINISHED = (*IN_QUEUE, "waiting")
TROUBLED = ("failed", "interrupted", "stale")
FINISHED = ("done", *TROUBLED, "ignored", "cancelled")
IN_OUTBOX = ("queued", "started")

# The reason given to all work that a restored store cannot vouch for.
GONE_BACK_IN_TIME = "the store has gone back in time, as after a restore, and this may have been done since"

Transitions = Mapping[str, tuple[str, ...]]

RECORD_TRANSITIONS: Transitions = {
    "queued": ("running", "waiting", *FINISHED),  # only a reminder waits without having run
    "running": ("queued", "waiting", "done", "failed", "interrupted", "ignored", "cancelled"),
    "waiting": ("queued", "interrupted", "cancelled"),
    **dict.fromkeys(("failed", "interrupted"), ("queued", "cancelled")),  # by an operator, or by the sender's /stop
    **dict.fromkeys(("stale", "ignored"), ("queued",)),
}
ACTION_TRANSITIONS: Transitions = {
    "queued": ("started",),  # it is first stored as started
    "started": ("done", "failed", "unknown"),
    "done": ("done", "removed"),  # an operator corrects its result, or frees its business key
    "failed": ("started", "removed"),
    "unknown": ("started", "done", "failed", "removed"),  # only an idempotent action starts again by itself
    "removed": ("started",),
}
REPLY_TRANSITIONS: Transitions = {  # a receipt or an operator can correct any outcome
    "queued": ("queued", "started", "done", "failed", "unknown"),
    "started": ("queued", "done", "failed", "unknown"),
    "done": ("queued", "failed"),
    "failed": ("queued", "done"),
    "unknown": ("queued", "done", "failed"),
}
QUESTION_TRANSITIONS: Transitions = {  # the handler is asked anew after `withdrawn` and `void`
    "open": ("answered", "expired", "undelivered", "withdrawn"),
    "answered": ("taken", "void"),  # taken by a graph, whose finished nodes do not come to it again
    **dict.fromkeys(("taken", "expired", "undelivered"), ("void",)),
}


def check_transition(transitions: Transitions, before: str, after: str) -> None:
    if after not in transitions.get(before, ()):
        raise RuntimeError(f"the state cannot change from {before} to {after}")
