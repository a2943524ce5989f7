"""Makes a message of an event. Every event becomes one: what cannot run is stored with the reason."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote

from gateway import Message

from .event import Event
from .expressions import BadValue, evaluate
from .plain import as_plain_text
from .sources import Source

DEFAULT_SESSION = "events"
TEST_MARK = "[TEST]"
MAX_NAME = 200  # characters of an id or a session


class Expressions(NamedTuple):
    """The expressions in an account's settings. For each that is None, the source's default applies."""

    id: str | None
    session: str | None
    text: str | None
    filter: str | None


def to_message(event: Event, source: Source, expressions: Expressions, **account: Any) -> Message:
    problems = [] if event.is_json else ["the body is not JSON, or has too many values"]

    def read(setting: str, convert: Callable[[Any], Any]) -> Any:
        """What one of the account's expressions gives. None if it is not set, finds nothing or fails."""
        try:
            expression = getattr(expressions, setting)
            return convert(evaluate(expression, event)) if expression else None
        except BadValue as error:
            problems.append(f"`{setting}` {error}")
            return None

    is_filtered_out = event.is_json and read("filter", _is_true) is False
    id = read("id", _as_name) if expressions.id else _name_if_any(source.id(event))
    session = read("session", _as_name) or _name_if_any(source.session(event)) or DEFAULT_SESSION
    text = read("text", _as_text) or source.text(event)
    if id is None:
        problems.append("the event has no id, so a retry cannot be told from a new event; set `id` to find one")
    sent_at = source.sent_at(event)
    return Message(
        **account,
        session_key=session,
        id=id or f"no-id-{event.digest}",
        text=as_plain_text(f"{TEST_MARK} {text}" if source.is_test(event) else text),
        raw=event.body,
        sent_at=sent_at if type(sent_at) is int and 0 < sent_at < 2**40 else None,
        from_program=True,
        ignored="it does not pass the account's `filter`" if is_filtered_out else "",
        unreadable=problems[0] if problems and not is_filtered_out else "",
    )


def _is_true(value: Any) -> bool:
    """Whether a filter's value lets the event through. As in JMESPath, 0 is true."""
    return value is not False and value not in (None, "", [], {})


def _as_name(value: Any) -> str | None:
    """An id or a session, from a string, a whole number or a list of them. None if any part is missing."""
    parts = value if isinstance(value, list) else [value]
    if not parts or None in parts or "" in parts:
        return None
    if any(type(part) not in (str, int) for part in parts):
        raise BadValue("must give a string, a whole number or a list of them")
    name = ":".join(quote(str(part), errors="surrogatepass") for part in parts) if parts[1:] else str(parts[0])
    if len(name) <= MAX_NAME and name.isprintable():
        return name
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()


def _name_if_any(value: Any) -> str | None:
    return _as_name(value) if type(value) in (str, int) else None


def _as_text(value: Any) -> str:
    """A list's parts are joined by spaces, without those that are missing."""
    parts = [part for part in (value if isinstance(value, list) else [value]) if part not in (None, "")]
    if any(isinstance(part, list | dict) for part in parts):
        raise BadValue("must give a string, a number or a list of them; to_string() gives any value as JSON")
    return " ".join(map(str, parts)).strip()
