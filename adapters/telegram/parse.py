"""An update in, a message out."""

import zlib
from typing import Any

from gateway import SHAPE_ERRORS, Message

from ..readable import file_names
from . import content, pieces
from .content import Item
from .entities import Bot, written

FROM_ELSEWHERE = "[a message from another chat, or a story]"


def platform_id(bot_id: str, chat_id: int, message_id: int) -> str:
    """Names a message of the bot's. Telegram's own id is unique only within one bot's view of one chat."""
    return f"{bot_id}:{chat_id}:{message_id}"


def is_noise(item: Item, is_edit: bool) -> bool:
    """Another bot's message, or an update that changes nothing that a person wrote, as a live location sends."""
    is_from_a_bot = "sender_chat" not in item and bool(item["from"].get("is_bot"))
    return is_from_a_bot or (is_edit and ("location" in item or "edit_date" not in item))


def _quoted_item(item: Item) -> Item | None:
    """A message in a topic that quotes nothing still comes as a reply to the topic's creation."""
    quoted: Item | None = item.get("reply_to_message")
    return None if quoted is None or "forum_topic_created" in quoted else quoted


def replies_to(item: Item, bot: Bot) -> bool:
    quoted = _quoted_item(item)
    return quoted is not None and str(quoted.get("from", {}).get("id")) == bot.id


def _in_chat(provider: str, bot_id: str, id: str, item: Item, sender: dict[str, Any]) -> Message:
    """What a message and a tap have in common. `item` is the message that an answer would reply to."""
    chat, group = item["chat"], item["chat"]["type"] != "private"
    # Outside a forum, `message_thread_id` names a chain of replies, which cannot be sent to.
    subscriber = item.get("direct_messages_topic", {}).get("topic_id")
    topic = item["message_thread_id"] if item.get("is_topic_message") and not subscriber else None
    route = {"chat_id": chat["id"], "topic": topic, "subscriber": subscriber, "reply_to": group and item["message_id"]}
    return Message(
        provider=provider,
        account_id=bot_id,
        # All direct messages to a channel share one chat, of which each subscriber sees only their own topic.
        session_key=f"{chat['id']}/{subscriber}" if subscriber else str(chat["id"]),
        id=id,
        sender=str(sender["id"]),  # and no aliases: people choose their usernames, and can give them up
        sender_name=content.name_of(sender),
        group=group,
        by_sender=not group,
        thread=str(topic or ""),
        route={name: value for name, value in route.items() if value},
    )


def message(provider: str, bot: Bot, update_id: int, item: Item, is_edit: bool) -> Message:
    id = str(item["message_id"] or f"update-{update_id}")  # every ephemeral message has the id 0
    # With `sender_chat`, `from` is a stand-in that all anonymous admins, or all channels, share.
    sender = item.get("sender_chat") or item["from"]
    result = _in_chat(provider, bot.id, f"{id}#edit-{_version(item)}" if is_edit else id, item, sender)
    result.edits, result.sent_at = id if is_edit else "", item["edit_date" if is_edit else "date"]
    result.album, result.raw = item.get("media_group_id", ""), item
    try:
        result.text, result.attachments = content.read(item, bot)
        result.joiner = None if is_edit else pieces.joiner(item)
        result.room = 0 if is_edit or "text" not in item else pieces.room(item)
        _add_quote(result, item, bot)
    except SHAPE_ERRORS:
        result.unreadable = "its content has an unexpected shape"
    if "sender_chat" in item:
        result.ignored = "it was sent in the name of a group or a channel, so the person behind it is not known"
    elif not item["message_id"]:
        result.unreadable = "it is an ephemeral message, and an answer would show to the whole chat"
    elif not (result.text or result.attachments or {"text", "rich_message"} & {*item} or result.unreadable):
        result.ignored = "it is a service message, or of a kind that has no text and no file"
    return result


def _version(item: Item) -> str:
    """Tells edits apart. Telegram may report one edit again when something else about its message changes."""
    texts = [item.get(field) for field in ("text", "caption", "entities", "caption_entities")]
    shown = repr(texts + [item[field] for field in ("rich_message", "checklist") if field in item])
    return f"{item['edit_date']}-{zlib.crc32(shown.encode())}"


def _add_quote(result: Message, item: Item, bot: Bot) -> None:
    selected = written(item.get("quote", {}), "text")  # if the sender has picked a part of the message
    if quoted := _quoted_item(item):
        (text, files), id = content.read(quoted), quoted["message_id"]
        result.quoted_id = platform_id(bot.id, item["chat"]["id"], id) if replies_to(item, bot) else str(id)
        result.quotes_other = not replies_to(item, bot)
        result.quoted = selected or text or file_names(files)
    elif "external_reply" in item or "reply_to_story" in item:
        text, files = content.read(item.get("external_reply", {}))
        result.quoted, result.quotes_other = "\n".join(filter(None, (text, selected))) or FROM_ELSEWHERE, True
    else:
        return
    if not result.album or "caption" in item:  # each item of an album repeats the quote
        for file in files:
            file.is_quoted = True
        result.attachments = result.attachments + files


def as_recall(edit: Message) -> Message:
    """For an edit that is not addressed to the bot: it takes the message back, and none of its text is stored."""
    key = {name: getattr(edit, name) for name in ("provider", "account_id", "session_key", "id")}
    return Message(**key, recalls=edit.edits, sender=edit.sender, group=True, thread=edit.thread, sent_at=edit.sent_at)


def tap(provider: str, bot_id: str, query: dict[str, Any]) -> list[Message]:
    """A tap has no date. Its sender is always a person, even if they write in the group as an anonymous admin."""
    if "message" not in query:  # the button is under an inline result, in a chat that Telegram does not name
        return []
    result = _in_chat(provider, bot_id, f"tap-{query['id']}", query["message"], query["from"])
    result.choice = query.get("data") or "other"
    result.text, result.raw = f"[button] {result.choice}", query
    return [result]
