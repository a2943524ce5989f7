"""A robot message in, a message out. HTTP and Stream carry the same JSON."""

import re
from typing import Any

from gateway import SHAPE_ERRORS, Attachment, Message, read_json

_MEDIA = {"picture": "image", "audio": "audio", "video": "video", "file": "file"}
Content = tuple[str, list[Attachment]]


def message(provider: str, client_id: str, event: dict[str, Any], reply_url: Any) -> Message:
    group = str(event.get("conversationType")) == "2"
    staff_id = event.get("senderStaffId")  # outsiders have none, and nobody does until the robot is published
    sender = staff_id or event["senderId"]
    result = Message(
        provider=provider,
        account_id=client_id,
        session_key=event["conversationId"],
        id=event["msgId"],
        sender=sender,
        sender_aliases=[id for id in (event.get("senderId"), event.get("senderUnionId")) if id and id != sender],
        sender_name=event.get("senderNick") or "",
        group=group,
        sent_at=float(event["createAt"]) / 1000 if event.get("createAt") else None,
        route={
            "url": reply_url if isinstance(reply_url, str) else "",
            "url_expires": float(event.get("sessionWebhookExpiredTime") or 0) / 1000,
            "robot": event.get("robotCode") or client_id,
            "group": event["conversationId"] if group else None,
            "user": staff_id,
        },
        route_expires=True,
        raw=event,
    )
    kind = event.get("msgtype")
    body: Any = event.get("text") if kind == "text" else event.get("content") or event.get(str(kind))
    try:
        if group and kind == "richText" and len(event.get("atUsers") or ()) == 1:
            body = body | {"richText": _without_mention(*body["richText"])}
        text, result.attachments = _content(kind, body)
        result.text = text.strip()
    except SHAPE_ERRORS:
        if event.get("errorMessage"):  # as when the quota is used up
            result.unreadable = f"DingTalk withheld the content: {event['errorMessage']}"[:300]
        else:
            result.unreadable = f"a message of type {str(kind)[:40]} whose content cannot be read"
    else:
        _add_quote(result, body.get("repliedMsg"))
    return result


def _without_mention(first: dict[str, Any], *rest: Any) -> list[Any]:
    """DingTalk strips the robot's name from plain text only."""
    return [first | {"text": re.sub(r"\A\s*@[^\s@]{1,20}(\s|\Z)", "", first.get("text") or "")}, *rest]


def _content(kind: Any, body: Any) -> Content:
    if kind in _MEDIA:
        attachment = Attachment(
            _MEDIA[kind], body.get("downloadCode") or body["pictureDownloadCode"], body.get("fileName") or ""
        )
        return body.get("recognition") or "", [attachment]
    match kind:
        case "text" | "markdown":
            return body["content"] if "content" in body else body["text"], []
        case "richText":
            items = body["richText"]
            pictures = [Attachment("image", item["downloadCode"]) for item in items if item.get("downloadCode")]
            return "".join(item.get("text") or item.get("content") or "" for item in items), pictures
        case "chatRecord":
            records = body.get("chatRecord") or []
            records = read_json(records) if isinstance(records, str) else records
            lines = [record["content"] for record in records if isinstance(record.get("content"), str)]
            return "\n".join(filter(None, ["[forwarded chat]", body.get("summary"), *lines])), []
        case "interactiveCard":
            return f"[document] {body['biz_custom_action_url']}", []
    raise ValueError(kind)


def _add_quote(message: Message, quote: Any) -> None:
    """Quotes are undocumented, so one of another shape is left in `raw` and the message still runs."""
    try:
        message.quoted_id = str(quote.get("msgId") or "")
        text, attachments = _content(quote.get("msgType") or "text", quote["content"])
        message.quoted = text.strip()
        message.attachments += attachments
    except SHAPE_ERRORS:
        return
