"""What a run needs of its message's account."""

from typing import NamedTuple, Protocol

from ..channel.channel import Channel
from ..model.message import Message


class Renders(Protocol):
    async def render(self, text: str) -> list[str]: ...

    def question(self, text: str, message: Message) -> str: ...


class RunAccount(NamedTuple):
    channel: Channel
    renderer: Renders
