"""Where the bot can speak first: `provider/name:chat:ID` or `provider/name:user:ID`."""

import re
from typing import Any, NamedTuple, Self

from ..support.ids import join
from .key import Key

FORM = "write provider/name:chat:ID or provider/name:user:ID"
_ADDRESS = re.compile(r"([\w-]+/[\w-]+):(chat|user):(\S(?:.{0,510}\S)?)")
_PHONE = re.compile(r"\+[\d ().-]+")


def plain_id(id: str) -> str:
    """A phone number is the same with or without its plus and its punctuation."""
    return re.sub(r"\D", "", id) if id.startswith("+") and _PHONE.fullmatch(id) else id


def is_address(text: str) -> bool:
    return bool(_ADDRESS.fullmatch(text))


class Address(NamedTuple):
    channel: str  # provider/name
    kind: str  # chat or user
    id: str

    def __str__(self) -> str:
        return ":".join(self)

    @classmethod
    def parse(cls, text: object) -> Self:
        found = _ADDRESS.fullmatch(text) if isinstance(text, str) and text.isprintable() else None
        if found is None:
            raise ValueError(f"{str(text)[:80]!r} is not an address; {FORM}")
        return cls(*found.groups())

    @staticmethod
    def id_of_session(session: str) -> str:
        return Key.parse(f"{session}|").session_key.partition(":")[2]

    @property
    def session(self) -> str:
        return session_of_address(*self)


def session_of_address(channel: str, kind: str, id: str) -> str:
    """What is sent to an address queues in a session of its own, since the chat's may not be known yet."""
    provider, _, name = channel.partition("/")
    return join(provider, f"@{name}", f"{kind}:{plain_id(id)}")  # no account's name has an @


class Destination(NamedTuple):
    """What an adapter makes of an address."""

    address: Address  # in its usual spelling
    route: dict[str, Any]  # as `Message.route`
    session: str = ""  # only on a channel whose clients read replies from a session
