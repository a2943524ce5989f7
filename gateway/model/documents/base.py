"""What all stored documents share: the format's number, their base classes, and the lanes."""

from functools import lru_cache
from typing import Literal

import msgspec

FORMAT = 4

Scope = Literal["message", "session", "global"]

# A document with a `due` time is in exactly one lane. The lane says which worker handles it at that time.
WATCH = "watch"  # for upkeep, when a lease ends
TIMERS = "timers"  # for upkeep, when a question or a sleep ends
PURGE = "purge"  # for upkeep, when the document is old enough to delete


@lru_cache(1024)
def run_lane(channel: str) -> str:
    """The lane of an account's queued messages.

    Each account has its own, so that no account starves another, and a replica claims only what it can answer.
    """
    return f"run:{channel}"


@lru_cache(1024)
def send_lane(channel: str) -> str:
    return f"send:{channel}"


class Event(msgspec.Struct, array_like=True, gc=False):
    """A line of a timeline. Timelines and reasons are for people to read: no decision depends on them."""

    at: float
    what: str
    detail: str = ""


class Stored(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """The base of stored documents.

    Reading an unknown field is an error, since writing the document back would drop it. A document is a tree, so the
    garbage collector need not look for cycles in it.
    """


class ExpiringDocument(Stored, kw_only=True):
    due: float | None = None

    @property
    def lane(self) -> str:
        return PURGE
