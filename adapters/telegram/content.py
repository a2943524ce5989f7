"""What a message says and holds. An entity's offset and length count UTF-16 units, not characters."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gateway import Attachment

from ..readable import marked

Item = dict[str, Any]  # Telegram's Message

MAX_ENTITIES = 5000  # a message has at most 4,096 characters
_LONGEST_NAME = 400  # bytes

# Each field with its kind and usual type. An animation also fills `document`, so only the first match counts.
_FILES = {
    "photo": ("image", "image/jpeg"),
    "animation": ("video", "video/mp4"),
    "video": ("video", "video/mp4"),
    "video_note": ("video", "video/mp4"),
    "voice": ("audio", "audio/ogg"),
    "audio": ("audio", ""),
    "sticker": ("sticker", ""),
    "document": ("file", ""),
}
# These reach the agent as a line of text. A venue also fills `location`.
_DESCRIBED = ("venue", "location", "poll", "checklist", "game", "story", "invoice", "paid_media", "rich_message")


class Bot(NamedTuple):
    id: str
    username: str  # empty if the message names no username, or is a direct one and the look-up has failed


class _Entity(NamedTuple):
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


def _utf16(item: Item) -> bytes:
    return str(item.get("text") or item.get("caption") or "").encode("utf-16-le", "surrogatepass")


def _decoded(data: bytes) -> str:
    return data.decode("utf-16-le", "replace")


def _entities(item: Item) -> Iterator[_Entity]:
    data, entities = _utf16(item), item.get("entities") or item.get("caption_entities") or ()
    if len(entities) > MAX_ENTITIES:
        raise ValueError(f"a message holds at most {MAX_ENTITIES:,} entities")
    for entity in entities:
        start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
        yield _Entity(entity["type"], start, end, _decoded(data[start : min(end, start + _LONGEST_NAME)]), entity)


def has_usernames(item: Item) -> bool:
    return any(entity.kind in ("mention", "bot_command") and "@" in entity.text for entity in _entities(item))


def mentions(item: Item, bot: Bot) -> bool:
    return any(entity.is_mention_of(bot) or entity.is_command_for(bot) for entity in _entities(item))


def commands_another_bot(item: Item, bot: Bot) -> bool:
    first = [entity for entity in _entities(item) if entity.kind == "bot_command" and entity.start == 0]
    return any("@" in command.text and not command.is_command_for(bot) for command in first)


def _changes(item: Item, bot: Bot | None) -> Iterator[tuple[int, int, str]]:
    """Each stretch of the text to replace, and its replacement."""
    for entity in _entities(item):
        if bot and entity.is_mention_of(bot):
            yield entity.start, entity.end, ""
        elif bot and entity.is_command_for(bot):
            yield entity.start, entity.end, entity.text.partition("@")[0]
        elif entity.kind == "text_link":
            yield entity.end, entity.end, f" ({entity.fields['url']})"
        elif entity.kind == "strikethrough":  # a struck-through yes is no yes
            yield from ((at, at, "~~") for at in (entity.start, entity.end))


def text_of(item: Item, bot: Bot | None = None) -> str:
    """The text or caption, with the targets of its links and without the bot's name."""
    data, done, pieces = _utf16(item), 0, []
    for start, end, replacement in sorted(_changes(item, bot)):
        pieces += [_decoded(data[done:start]), replacement]
        done = max(done, end)
    words = "".join([*pieces, _decoded(data[done:])]).strip()
    return "\n".join(filter(None, (_forwarded(item), _described(item), words)))


def _forwarded(item: Item) -> str:
    """A line that marks a forwarded message. With it, someone else's words cannot count as an answer or a command."""
    if not (origin := item.get("forward_origin")):
        return ""
    author = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or {}
    return f"[forwarded from {name_of(author) or origin.get('sender_user_name') or 'someone'}]"


def _described(item: Item) -> str:
    if contact := item.get("contact"):
        return f"[contact] {name_of(contact)}; {contact.get('phone_number')}"
    if dice := item.get("dice"):
        return f"[dice] {dice.get('emoji')} {dice.get('value')}"
    return next((marked(kind, item[kind]) for kind in _DESCRIBED if kind in item), "")


def name_of(who: dict[str, Any]) -> str:
    """Of a person or a chat."""
    return str(who.get("title") or " ".join(filter(None, (who.get("first_name"), who.get("last_name")))))


def attachments(item: Item) -> list[Attachment]:
    for field, (kind, usual_type) in _FILES.items():
        if file := item.get(field):
            if field == "photo":  # it comes in several sizes
                file = max(file, key=lambda size: size["width"] * size["height"])
            name = file.get("file_name") or file.get("emoji") or ""
            return [Attachment(kind, file["file_id"], name, file.get("mime_type") or usual_type)]
    return []
