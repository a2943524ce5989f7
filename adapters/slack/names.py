"""People's names. Events carry only ids, so names are looked up when a run starts, and remembered."""

import asyncio
import re
import time
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from gateway import SHAPE_ERRORS, Host, Message, Never, PlatformError, Retry

from .api import Api
from .errors import NotAllowed
from .ids import USER_ID

LIFETIME = 3600  # of a name, and of the knowledge that the app lacks the scope
PAUSE = 30  # after an outage or a throttle
TIMEOUT = 3
MAX_KNOWN = 5000
MAX_LOOKUPS = 20  # for one message or thread; `users.info` takes about 100 calls a minute
MAX_MENTIONS = 200  # that get a name, in one text
MAX_LENGTH = 60
_MENTION = re.compile(r"@([UW][A-Z0-9]{1,20}+)(?![A-Za-z0-9])")
_LIKE_AN_ID = re.compile(r"[UWB](?=.*\d)[A-Z0-9]+")  # it would pass for a speaker whose name is unknown


def plain_name(*candidates: object) -> str:
    """The first usable name. People choose their own, so it keeps nothing that could end it or start a line."""
    for candidate in filter(None, candidates):
        kept = (c if unicodedata.category(c)[0] in "LMN" or c in ".,'’-_" else " " for c in str(candidate)[:MAX_LENGTH])
        if (name := " ".join("".join(kept).split())) and not _LIKE_AN_ID.fullmatch(name):
            return name
    return ""


def name_in(item: dict[str, Any]) -> str:
    """The author's name, if the message holds it."""
    person, app = item.get("user_profile") or {}, item.get("bot_profile") or {}
    return plain_name(person.get("display_name"), person.get("real_name"), item.get("username"), app.get("name"))


class Names:
    def __init__(self, host: Host, api: Api) -> None:
        self._host = host
        self._api = api
        self._known: dict[str, tuple[str, float]] = {}  # by id: the name and when it expires, oldest first
        self._paused_until = 0.0

    def prepare(self, message: Message) -> None:
        """Name the sender if that takes no call, and mark the message `partial` if there is more to name.

        A mention is never named here, because the text is yet to be read as an answer, and a name could hold a code.
        """
        message.sender_name = message.sender_name or self._name(message.sender)
        may_ask = time.monotonic() >= self._paused_until
        lacks_sender = not (message.sender_name or self._is_fresh(message.sender))
        may_mention = message.thread_root or _MENTION.search(message.text) or _MENTION.search(message.quoted)
        is_worth_it = (may_ask and lacks_sender) or (may_mention and (may_ask or self._known))
        message.partial = message.lacks_only_names = bool(is_worth_it)

    async def add_to(self, messages: Sequence[Message]) -> None:
        """Name the senders, and write each mention as `@U024BE7LH (Ada)`. What cannot be learnt stays an id."""
        ids = [message.sender for message in messages if not message.sender_name]
        for text in (text for message in messages for text in (message.text, message.quoted)):
            ids += [found[1] for found in islice(_MENTION.finditer(text), MAX_MENTIONS)]
        await self._learn([id for id in dict.fromkeys(ids) if USER_ID.fullmatch(id) and not self._is_fresh(id)])
        for message in messages:
            message.sender_name = message.sender_name or self._name(message.sender)
            message.text, message.quoted = self._named(message.text), self._named(message.quoted)

    def _named(self, text: str) -> str:
        def named(found: re.Match[str]) -> str:
            return f"{found[0]} ({name})" if (name := self._name(found[1])) else found[0]

        return _MENTION.sub(named, text, MAX_MENTIONS)

    def _name(self, id: str) -> str:
        return self._known.get(id, ("", 0))[0]

    def _is_fresh(self, id: str) -> bool:
        return time.monotonic() < self._known.get(id, ("", 0))[1]

    async def _learn(self, ids: list[str]) -> None:
        if not ids or time.monotonic() < self._paused_until:
            return
        try:
            async with asyncio.timeout(TIMEOUT):
                await asyncio.gather(*map(self._look_up, ids[:MAX_LOOKUPS]))
        except TimeoutError:
            self._pause(PAUSE, "timed out")

    async def _look_up(self, id: str) -> None:
        name = ""
        try:
            with suppress(Never, *SHAPE_ERRORS):  # nobody whom the app may see, which is worth remembering too
                user = (await self._api.call("users.info", user=id))["user"]
                profile = user.get("profile") or {}
                name = plain_name(
                    profile.get("display_name"), profile.get("real_name"), user.get("real_name"), user.get("name")
                )
        except PlatformError as error:
            wait = max(PAUSE, error.after) if isinstance(error, Retry) else PAUSE
            self._pause(LIFETIME if isinstance(error, NotAllowed) else wait, str(error))
            return
        self._known.pop(id, None)
        self._known[id] = (name, time.monotonic() + LIFETIME)
        if len(self._known) > MAX_KNOWN:
            del self._known[next(iter(self._known))]

    def _pause(self, seconds: float, reason: str) -> None:
        now = time.monotonic()
        if now >= self._paused_until:
            self._host.log.warning("fetch_failed", reason=f"people's names: {reason}")
        self._paused_until = max(self._paused_until, now + seconds)
