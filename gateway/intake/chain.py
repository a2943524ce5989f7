from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..model.message import Message
from ..model.outcome import Outcome

T = TypeVar("T")
Next = Callable[[Message], Awaitable[T]]


async def accepted(message: Message) -> Outcome:
    """The end of the chain. The store's `add` has queued the message, and the workers take it from there."""
    return Outcome.ACCEPTED
