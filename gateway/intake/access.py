"""The allow-list."""

import re
from collections.abc import Iterable

from ..model.message import Message
from ..model.outcome import Outcome
from ..support.logs import log
from .chain import Next, T

_PHONE = re.compile(r"\+[\d ().-]+")


def _plain(id: str) -> str:
    return re.sub(r"\D", "", id) if _PHONE.fullmatch(id) else id


class Access:
    def __init__(self, allow_from: Iterable[str]) -> None:
        self._allowed = {_plain(id) for id in allow_from}

    def allows(self, message: Message) -> bool:
        if "*" in self._allowed or (
            (message.unreadable or message.recalls) and not message.sender
        ):  # it will not run either way
            return True
        return any(_plain(id) in self._allowed for id in (message.sender, *message.sender_aliases) if id)

    async def __call__(self, message: Message, call_next: Next[T]) -> T | Outcome:
        if self.allows(message):
            return await call_next(message)
        log.warning("denied", key=message.key, sender=message.sender, reason="not in allow_from")
        return Outcome.DENIED
