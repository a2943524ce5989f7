"""Where the bot can speak first: `provider/name:chat:ID` or `provider/name:user:ID`."""

import re
from typing import Any, NamedTuple, Self

from ..support.ids import join

FORM = "write provider/name:chat:ID or provider/name:user:ID"
_ADDRESS = re.compile(r"([\w-]+/[\w-]+):(chat|user):(\S(?:.{0,510}\S)?)")
_PHONE = re.compile(r"\+[\d ().-]+")


def plain_id(id: str) -> str:
    """Strip the plus and the punctuation from a phone number, so that all its spellings match.

    Other ids are unchanged.
    """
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

    @property
    def session(self) -> str:
        return session_of_address(*self)


def session_of_address(channel: str, kind: str, id: str) -> str:
    """The session in which replies to an address queue. It is not the chat's session, which may not be known yet."""
    provider, _, name = channel.partition("/")
    return join(provider, f"@{name}", f"{kind}:{plain_id(id)}")  # no account's name has an @


class Destination(NamedTuple):
    """Where an address leads, as the account's adapter has worked it out."""

    address: Address  # in its usual spelling
    route: dict[str, Any]  # as `Message.route`
    session: str = ""  # only on a channel whose clients read replies from a session
