"""People's names. Events carry only ids, so names are looked up when a run starts."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from gateway import SHAPE_ERRORS, Host, Message, Never

from ..names import Names
from .api import Api
from .errors import NotAllowed
from .ids import USER_ID

LIFETIME = 3600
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


def _mentioned(message: Message) -> list[str]:
    texts = message.text, message.quoted
    return [found[1] for text in texts for found in islice(_MENTION.finditer(text), MAX_MENTIONS)]


class Naming:
    """Puts names into messages."""

    def __init__(self, host: Host, api: Api) -> None:
        self._api = api
        self._names = Names(host, self._fetch, lifetime=LIFETIME, refusal=NotAllowed)

    def prepare(self, message: Message) -> None:
        """Name the sender if that takes no call, and mark the message `partial` if there is more to name.

        A mention is never named here, because the text is yet to be read as an answer, and a name could hold a code.
        """
        names = self._names
        lacks_sender = not message.sender_name and names.is_due(message.sender)
        lacks_mentions = any(names.is_due(id) or names.known(id) for id in _mentioned(message))
        message.sender_name = message.sender_name or names.known(message.sender)
        message.partial = message.lacks_only_names = lacks_sender or lacks_mentions

    async def add_to(self, messages: Sequence[Message]) -> None:
        """Name the senders, and write each mention as `@U024BE7LH (Ada)`. What cannot be learnt stays an id."""
        names = self._names
        unnamed = [one for one in messages if one.sender_name in ("", names.known(one.sender))]  # or perhaps stale
        ids = [one.sender for one in unnamed] + [id for one in messages for id in _mentioned(one)]
        await names.learn(filter(USER_ID.fullmatch, ids))
        for message in unnamed:
            message.sender_name = names.known(message.sender)
        for message in messages:
            message.text, message.quoted = self._named(message.text), self._named(message.quoted)

    def _named(self, text: str) -> str:
        def named(found: re.Match[str]) -> str:
            return f"{found[0]} ({name})" if (name := self._names.known(found[1])) else found[0]

        return _MENTION.sub(named, text, MAX_MENTIONS)

    async def _fetch(self, id: str) -> str:
        with suppress(Never, *SHAPE_ERRORS):  # nobody whom the app may see, which is worth remembering too
            user = (await self._api.call("users.info", user=id))["user"]
            profile = user.get("profile") or {}
            return plain_name(
                profile.get("display_name"), profile.get("real_name"), user.get("real_name"), user.get("name")
            )
        return ""
