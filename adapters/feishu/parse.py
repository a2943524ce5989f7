"""The body of an `im.message.receive_v1` event in, a message out."""

import re
from collections.abc import Iterator
from typing import Any

from gateway import SHAPE_ERRORS, Attachment, Message, read_json

_MENTION = re.compile(r"(@_user_\d+|@_all)( ?)")
_FILES = {"file": "file", "audio": "audio", "media": "video", "sticker": "sticker"}
_LABELLED = {
    "share_chat": "shared chat",
    "share_user": "shared contact",
    "location": "location",
    "interactive": "card",
    "folder": "folder",
    "todo": "task",
    "vote": "poll",
    "hongbao": "red packet",
    "video_chat": "video call",
    "calendar": "calendar event",
    "general_calendar": "calendar event",
    "share_calendar_event": "calendar event",
}
_READABLE = "title text name file_name topic summary options latitude longitude chat_id user_id".split()  # noqa: SIM905


def is_group(body: dict[str, Any]) -> bool:
    return body["message"].get("chat_type") not in ("p2p", "private")


def mentioned(body: dict[str, Any]) -> set[str]:
    return {_open_id(mention) for mention in body["message"].get("mentions") or ()} - {""}


def _open_id(mention: dict[str, Any]) -> str:
    id = mention.get("id") or ""
    return str(id.get("open_id") or "" if isinstance(id, dict) else id)


def message(provider: str, app_id: str, body: dict[str, Any], bot: str | None) -> Message:
    item, ids = body["message"], body["sender"].get("sender_id") or {}
    topic = item.get("thread_id")
    result = Message(
        provider=provider,
        account_id=app_id,
        session_key=item["chat_id"],
        id=item["message_id"],  # not the event's id, which a retry may change
        sender=ids.get("open_id") or "",
        sender_aliases=[id for id in (ids.get("union_id"), ids.get("user_id")) if id],
        group=is_group(body),
        thread=topic or "",
        quoted_id="" if topic else item.get("parent_id") or "",  # in a topic, the parent is only its root
        sent_at=float(item["create_time"]) / 1000 if item.get("create_time") else None,
        route={"message": item["message_id"], "chat": item["chat_id"], "topic": bool(topic)},
        raw=body,
    )
    names = {"@_all": "@all"}
    for mention in item.get("mentions") or ():
        names[mention.get("key")] = "" if _open_id(mention) == bot else f"@{mention.get('name')}"
    kind = item.get("message_type")
    try:
        if kind == "system":
            result.ignored = "a system notice"
        else:
            text, files = _content(kind, item["content"], bot)
            result.text = _MENTION.sub(lambda m: (name := names.get(m[1], m[1])) and name + m[2], text).strip()
            result.attachments = [Attachment(kind, f"{result.id} {key}", name) for kind, key, name in files]
    except SHAPE_ERRORS:
        result.unreadable = f"a message of type {str(kind)[:40]} whose content cannot be read"
    return result


def _content(kind: Any, encoded: str, bot: str | None) -> tuple[str, list[tuple[str, str, str]]]:
    """The text, and each file's kind, key and name."""
    if kind == "merge_forward":  # its children are not included, and its content may not be JSON
        return "[forwarded messages]", []
    content = read_json(encoded)
    if kind == "text":
        return content["text"], []
    if kind == "image":
        return "", [("image", content["image_key"], "")]
    if kind in _FILES:
        return "", [(_FILES[kind], content["file_key"], content.get("file_name") or "")]
    if kind != "post":
        return f"[{_LABELLED[kind]}] {'; '.join(_words(content))}".rstrip(), []

    post = content if "content" in content else next(iter(content.values()))  # under a locale such as zh_cn
    lines = [
        post.get("title") or "",
        *("".join(_element(element, bot) for element in line) for line in post["content"]),
    ]
    files = [
        ("image", element["image_key"], "") if element["tag"] == "img" else ("video", element["file_key"], "")
        for line in post["content"]
        for element in line
        if element.get("tag") in ("img", "media")
    ]
    return "\n".join(lines), files


def _element(element: dict[str, Any], bot: str | None) -> str:
    text = str(element.get("text") or "")
    match element.get("tag"):
        case "a":
            return text if text == element.get("href") else f"[{text}]({element.get('href')})"
        case "at":
            who = str(element.get("user_id"))  # an id, or a placeholder
            return who if _MENTION.fullmatch(who) else "" if who == bot else f"@{element.get('user_name') or who}"
        case "code_block":
            return f"```{str(element.get('language') or '').lower()}\n{text.rstrip()}\n```"
        case "emotion":
            return f"[{element.get('emoji_type')}]"
        case "hr":
            return "---"
    return text


def _words(value: Any, name: str = "") -> Iterator[str]:
    """What a person could read in a card or the like."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _words(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _words(item, name)
    elif name in _READABLE and value not in ("", None):
        yield f"{name} {value}" if name in ("latitude", "longitude") else str(value)
