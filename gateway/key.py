"""The dedupe key: `{provider}|{accountId}|{sessionKey}|{messageId}`."""

import hashlib
import re
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

# Lone surrogates are escaped too: no store can hold them, and replacing them would make two ids one.
_SPECIAL = re.compile("[%|\ud800-\udfff]")


def _quote(match: re.Match[str]) -> str:
    return quote(match[0], errors="surrogatepass")


def join(*fields: str) -> str:
    """Join fields with `|` so that none can forge a boundary."""
    if not _SPECIAL.search("".join(fields)):
        return "|".join(fields)
    return "|".join([_SPECIAL.sub(_quote, field) for field in fields])


def session_of(key: str) -> str:
    return key.rpartition("|")[0]


def derive(*fields: str | int) -> str:
    """A stable id of 32 hex digits that reveals nothing of its fields."""
    return hashlib.sha256(join(*map(str, fields)).encode()).hexdigest()[:32]


class Key(NamedTuple):
    provider: str
    account_id: str
    session_key: str
    message_id: str

    def __str__(self) -> str:
        return join(*self)

    @property
    def session(self) -> str:
        return join(*self[:3])

    @classmethod
    def parse(cls, key: str) -> Self:
        fields = key.split("|")
        if len(fields) != 4:
            raise ValueError("a key has four fields: provider|accountId|sessionKey|messageId")
        return cls(*(unquote(field, errors="surrogatepass") for field in fields))
