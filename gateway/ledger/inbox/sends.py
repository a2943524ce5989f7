"""A send on its way into the store. It has a key, so it passes `Dedupe` as a message does."""

from typing import NamedTuple

from ...model.documents import Send
from ..outbox.replies import Content


class NewSend(NamedTuple):
    send: Send
    channel: str
    content: Content  # the text and files, ready to send

    @property
    def key(self) -> str:
        return self.send.key
