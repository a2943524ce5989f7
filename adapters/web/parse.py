"""A request in, a message out. The caller is there to be told, so bad input is a 400 and nothing is stored."""

import re
from typing import Any

from gateway import Delivery, Host, Key, Message, Rejected

MAX_NAME = 255
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


def name(value: object, what: str) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME or _UNPRINTABLE.search(value):
        raise Rejected(f"{what} is required: a string of 1 to {MAX_NAME} printable characters", 400)
    return value


def event(delivery: Delivery, session: str | None = None) -> dict[str, Any]:
    """A visitor of the page has their `session` from the server, and speaks as nobody else."""
    key = delivery.headers.get("Idempotency-Key", "").strip()
    if len(key) > 1 and key[0] == key[-1] == '"':  # the IETF draft quotes it, Stripe does not
        key = re.sub(r'\\(["\\])', r"\1", key[1:-1])
    id, body = name(key, "the Idempotency-Key header"), delivery.json()
    if not (isinstance(body.get("text"), str) and body["text"].strip()):
        raise Rejected("text is required: a string that is not empty", 400)
    if session:
        seen = body.get("seen")
        if not (seen is None or (type(seen) is int and 0 <= seen < 2**63)):
            raise Rejected("seen must be the id of a reply's event, or 0", 400)
        return {"id": id, "session": session, "sender": None, "seen": seen, "body": {"text": body["text"]}}
    sender = None if body.get("sender") is None else name(body["sender"], "sender")
    return {"id": id, "session": name(body.get("session"), "session"), "sender": sender, "body": body}


def message(host: Host, event: dict[str, Any]) -> Message:
    return Message(
        provider=host.provider,
        account_id=host.name,
        session_key=event["session"],
        id=event["id"],
        sender=event["sender"] or event["session"],
        group=event["sender"] is not None,
        text=event["body"]["text"],
        seen=event.get("seen"),
        raw=event["body"],
    )


def session(host: Host, session_key: str) -> str:
    return Key(host.provider, host.name, session_key, "").session
