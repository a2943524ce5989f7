"""The dedupe key: `{provider}|{accountId}|{sessionKey}|{messageId}`."""

from functools import lru_cache
from typing import NamedTuple, Self
from urllib.parse import unquote

from ..support.ids import join

DEFAULT_TTL = 300.0


@lru_cache(1024)  # each step of a message asks again
def session_of(key: str) -> str:
    return key.rpartition("|")[0]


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
