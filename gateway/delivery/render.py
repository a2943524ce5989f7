"""An agent's Markdown as the parts that one account sends."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..channel.adapter import Adapter
from ..model.message import Message
from ..support.jsonio import well_formed
from .split import split

MAX_REPLY = 1_000_000
QUICK_TO_FORMAT = 500  # characters; odd Markdown of more could hold up acks


class Renderer:
    def __init__(self, adapter: Adapter[Any], wording: dict[str, str]) -> None:
        self._adapter = adapter
        self._wording = wording
        self._thread = ThreadPoolExecutor(1, "render")  # one text at a time bounds the memory

    def notices(self) -> dict[str, list[str]]:
        return {name: self.parts(text) for name, text in self._wording.items()}

    def parts(self, text: str) -> list[str]:
        if len(text) > MAX_REPLY:
            raise ValueError(f"a reply holds at most {MAX_REPLY:,} characters, not {len(text):,}")
        text = well_formed(text)
        return split(self._adapter.format(text) or text, self._adapter.reply_limit, self._adapter.measure)

    async def render(self, text: str) -> list[str]:
        """`parts`, off the event loop if the text is long."""
        if len(text) < QUICK_TO_FORMAT:
            return self.parts(text)
        return await asyncio.get_running_loop().run_in_executor(self._thread, self.parts, text)

    def question(self, text: str, message: Message) -> str:
        return (
            f"{text}\n\n{self._wording['mention']}".rstrip() if message.group and self._adapter.needs_mention else text
        )
