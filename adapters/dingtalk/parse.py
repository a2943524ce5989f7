"""Turns DingTalk's JSON into a message. HTTP and Stream carry the same JSON."""

import re
from typing import Any

from gateway import SHAPE_ERRORS, Message

from ..readable import file_names
from . import content

_COMMAND_OR_ANSWER = r"(/[A-Za-z]+|\S+\s+#[A-Za-z0-9]{5})"
_MENTION_BESIDE = re.compile(rf"@[^\s@]{{1,40}}\s+{_COMMAND_OR_ANSWER}|{_COMMAND_OR_ANSWER}\s+@[^\s@]{{1,40}}")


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
        by_sender=not group,
        sent_at=float(event["createAt"]) / 1000 if event.get("createAt") else None,
        route={
            "url": reply_url if isinstance(reply_url, str) else "",
            "url_expires": float(event.get("sessionWebhookExpiredTime") or 0) / 1000,
            "robot": event.get("robotCode") or client_id,
            "group": event["conversationId"] if group else None,
            "user": None if group else staff_id,  # a group's route may outlast this member's erasure
        },
        route_expires=True,
        raw=event,
    )
    kind = event.get("msgtype")
    body: Any = event.get("text") if kind == "text" else event.get("content") or event.get(str(kind))
    try:
        if kind == "unknownMsgType":
            raise ValueError(kind)
        if group and kind == "richText" and len(event.get("atUsers") or ()) == 1:
            body = body | {"richText": _without_mention(*body["richText"])}
        text, result.attachments = content.read(kind, body)
        result.text = text.strip()
        # Plain text can keep the robot's name too. Beside other words, an @ may be the sender's own, so it stays.
        if group and len(event.get("atUsers") or ()) <= 1 and (found := _MENTION_BESIDE.fullmatch(result.text)):
            result.text = found[1] or found[2]
    except SHAPE_ERRORS:
        if event.get("errorMessage"):  # as when the quota is used up
            result.unreadable = f"DingTalk withheld the content: {event['errorMessage']}"[:300]
        else:
            result.unreadable = f"a message of type {str(kind)[:40]} whose content cannot be read"
    else:
        _add_quote(result, body.get("repliedMsg") if isinstance(body, dict) else None)
        if key := event.get("originalProcessQueryKey"):  # the id that the robot was given for its own message
            result.quoted_id, result.partial = str(key), True
    return result


def _without_mention(first: Any, *rest: Any) -> list[Any]:
    """Remove the robot's name from the start of rich text. A Chinese name stays, since its end cannot be found."""
    if isinstance(first, dict) and isinstance(first.get("text"), str) and str([first, rest]).count("@") == 1:
        first = first | {"text": re.sub(r"\A\s*@[A-Za-z0-9_-]{1,20}(\s|\Z)", "", first["text"])}
    return [first, *rest]


def _add_quote(message: Message, quote: Any) -> None:
    if isinstance(quote, dict):
        text, files = content.read_nested(quote.get("msgType"), quote.get("content"))
        message.quoted_id = str(quote.get("msgId") or "")
        message.quotes_other = quote.get("senderId") not in (None, "", message.raw.get("chatbotUserId"))
        message.quoted = text.strip() or file_names(files)
        for file in files:
            file.is_quoted = True
        message.attachments = message.attachments + files
