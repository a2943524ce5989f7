from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import TypeVar

from ..message import Message

T = TypeVar("T")
Next = Callable[[Message], Awaitable[T]]


class Outcome(StrEnum):
    """What admission made of a message. The platform gets the same success for each."""

    ACCEPTED = "accepted"
    DUPLICATE = "duplicate"
    DENIED = "denied"
