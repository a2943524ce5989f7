"""An authentic delivery, as sources and expressions read it."""

import hashlib
import re
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from gateway import Delivery, read_json

_SECRET_HEADERS = ("authorization", "proxy-authorization", "cookie", "x-gitlab-token")
_PIECE = re.compile(rb"(?s).{1,65536}[^%]*")  # it ends before an escape; between two pieces, other threads can run


class Headers(dict[str, str]):
    """Finds a header however an expression spells its name."""

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


class Event(NamedTuple):
    body: Any  # the JSON value; if there is none, the body as text
    headers: Headers  # without those that can hold a secret
    digest: str  # of the body's bytes
    is_json: bool


def read_event(delivery: Delivery, secret_header: str | None) -> Event:
    """A body that is not JSON is not refused, since many senders would never deliver it again."""
    hidden = (*_SECRET_HEADERS, (secret_header or "").lower())
    headers = Headers({name.lower(): value for name, value in delivery.headers.items() if name.lower() not in hidden})
    digest = hashlib.sha256(delivery.body).hexdigest()[:32]
    try:
        return Event(read_json(_without_form(delivery.body)), headers, digest, is_json=True)
    except ValueError:
        return Event(delivery.body.decode(errors="replace"), headers, digest, is_json=False)


def _without_form(body: bytes) -> bytes:
    """By default, GitHub posts a form whose only field holds the JSON."""
    if not body.startswith(b"payload="):
        return body
    pieces = _PIECE.findall(body.removeprefix(b"payload=").replace(b"+", b" "))
    return b"".join(unquote_to_bytes(piece) for piece in pieces)
