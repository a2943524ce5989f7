"""A text and its entities. An entity's offset and length count UTF-16 units, not characters."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

MAX_ENTITIES = 5000  # a message has at most 4,096 characters
MAX_QUOTES = 100  # Telegram keeps no more formatting than that
_LONGEST_NAME = 400  # bytes
_QUOTES = ("blockquote", "expandable_blockquote")


class Bot(NamedTuple):
    id: str
    username: str  # empty if the message names no username, or is a direct one and the look-up has failed


class Entity(NamedTuple):
    kind: str
    start: int  # in bytes of UTF-16
    end: int
    text: str  # or its start, if it is longer than any mention or command
    fields: dict[str, Any]

    def is_mention_of(self, bot: Bot) -> bool:
        if self.kind == "text_mention":
            return str(self.fields["user"]["id"]) == bot.id
        return self.kind == "mention" and self.text.lower() == f"@{bot.username.lower()}"

    def is_command_for(self, bot: Bot) -> bool:
        return self.kind == "bot_command" and self.text.lower().endswith(f"@{bot.username.lower()}")


def _utf16(holder: dict[str, Any], field: str) -> bytes:
    return str(holder.get(field) or "").encode("utf-16-le", "surrogatepass")


def _decoded(data: bytes) -> str:
    return data.decode("utf-16-le", "replace")


def entities_of(holder: dict[str, Any], field: str) -> Iterator[Entity]:
    """The entities of one of an object's texts, such as a message's `caption` or a poll's `question`."""
    data = _utf16(holder, field)
    entities = holder.get(f"{field}_entities") or (field == "text" and holder.get("entities")) or ()
    if len(entities) > MAX_ENTITIES or sum(entity["type"] in _QUOTES for entity in entities) > MAX_QUOTES:
        raise ValueError("a text has more entities than Telegram allows")
    for entity in entities:
        start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
        yield Entity(entity["type"], start, end, _decoded(data[start : min(end, start + _LONGEST_NAME)]), entity)


def moment(unix_time: int) -> str:
    """The app shows such a time in its reader's zone."""
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=min(max(unix_time, 0), 2**37)):%Y-%m-%d %H:%M} UTC"


def _changes(entity: Entity, data: bytes, bot: Bot | None) -> Iterator[tuple[int, int, str]]:
    """Each stretch of the text to replace, and its replacement."""
    if bot and entity.is_mention_of(bot):
        yield entity.start, entity.end, ""
    elif bot and entity.is_command_for(bot):
        yield entity.start, entity.end, entity.text.partition("@")[0]
    elif entity.kind == "text_link":
        yield entity.end, entity.end, f" ({entity.fields['url']})"
    elif entity.kind == "date_time":
        yield entity.end, entity.end, f" ({moment(entity.fields['unix_time'])})"
    elif entity.kind == "strikethrough":  # a struck-through yes is no yes
        yield from ((at, at, "~~") for at in (entity.start, entity.end))
    elif entity.kind in _QUOTES:  # nor is a quoted one
        inside = range(max(entity.start, 0) + 2, min(entity.end, len(data), 4 * MAX_ENTITIES), 2)
        yield from ((at, at, "> ") for at in (entity.start, *(at for at in inside if data[at - 2 : at] == b"\n\0")))


def written(holder: dict[str, Any], field: str, bot: Bot | None = None) -> str:
    """One of an object's texts, with what its entities add to the meaning, and without the bot's name."""
    data, done, pieces = _utf16(holder, field), 0, []
    changes = [change for entity in entities_of(holder, field) for change in _changes(entity, data, bot)]
    for start, end, replacement in sorted(changes, key=lambda change: (*change[:2], change[2] != "> ")):
        pieces += [_decoded(data[done:start]), replacement]
        done = max(done, end)
    text, sent = "".join([*pieces, _decoded(data[done:])]), _decoded(data)
    # Only the gap that the bot's name leaves is trimmed. Other space may part the words of two pieces.
    text = text if sent[:1].isspace() else text.lstrip()
    return text if sent[-1:].isspace() else text.rstrip()
