from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..model.message import Message

T = TypeVar("T")
Next = Callable[[Message], Awaitable[T]]
