"""Turns Feishu's events into messages."""

import json
from collections import defaultdict
from typing import Any

from gateway import SHAPE_ERRORS, Attachment, Message, read_json

from ..readable import spoken
from .card_text import full_card
from .content import FORWARDED, Content, open_id

UNAVAILABLE_FORWARD = "[forwarded messages that could not be fetched]"


def chat_of(event: dict[str, Any]) -> object:
    """The chat of a message, a recall or a tap."""
    body = event["event"]
    return body.get("message", body).get("chat_id") or body["context"]["open_chat_id"]


def is_group(body: dict[str, Any]) -> bool:
    return body["message"].get("chat_type") not in ("p2p", "private")


def mentioned(body: dict[str, Any]) -> set[str]:
    return {open_id(mention) for mention in body["message"].get("mentions") or ()} - {""}


def message(provider: str, app_id: str, body: dict[str, Any], bot: str | None, edit_id: str = "") -> Message:
    item, ids = body["message"], body["sender"].get("sender_id") or {}
    topic, kind = item.get("thread_id"), item.get("message_type")
    date = (edit_id and item.get("update_time")) or item.get("create_time")
    result = Message(
        provider=provider,
        account_id=app_id,
        session_key=item["chat_id"],
        id=item["message_id"] + (edit_id and f"#edit-{edit_id}"),  # not the event's id, which a retry may change
        edits=item["message_id"] if edit_id else "",
        sender=ids.get("open_id") or "",
        sender_aliases=[id for id in (ids.get("union_id"), ids.get("user_id")) if id],
        group=is_group(body),
        # A topic's opening message can lack its id.
        thread=topic or (item["message_id"] if item.get("chat_type") == "topic_group" else ""),
        thread_root=(topic and (item.get("root_id") or item.get("parent_id"))) or "",
        quoted_id="" if topic else item.get("parent_id") or "",  # in a topic, the parent is only its root
        sent_at=float(date) / 1000 if date else None,
        route={"message": item["message_id"], "chat": item["chat_id"], "topic": bool(topic)},
        raw=body,
    )
    result.partial = bool(result.quoted_id) or kind == "merge_forward"
    try:
        if kind == "system":
            result.ignored = "a system notice"
        elif kind == "merge_forward":
            result.text = UNAVAILABLE_FORWARD  # until `complete` has fetched them
        elif item["content"] in ("", "{}", None):
            result.ignored = "it is empty, as when it was recalled before its delivery"
        else:
            content = Content(bot).read(kind, item["content"], item.get("mentions"))
            result.text, result.attachments = content.text, attachments(item["message_id"], content)
            if kind == "interactive" and not full_card(read_json(item["content"])):
                result.partial = result.route["cut_down"] = True
            if not (result.text or result.attachments or result.quoted_id or item.get("mentions")):
                result.ignored = "it is empty"
    except SHAPE_ERRORS:
        result.unreadable = f"a message of type {str(kind)[:40]} whose content cannot be read"
    return result


def tap(provider: str, app_id: str, header: dict[str, Any], body: dict[str, Any]) -> Message:
    """Read a button tap. The event has no chat type or topic. Its token is a credential, and is not stored."""
    who, action, context = body["operator"], body.get("action") or {}, body["context"]
    value, date = action.get("value"), str(header.get("create_time") or "")
    chosen = {name: action[name] for name in ("value", "option", "input_value", "form_value") if action.get(name)}
    return Message(
        provider=provider,
        account_id=app_id,
        session_key=context["open_chat_id"],
        id=header["event_id"],
        sender=who["open_id"],
        sender_aliases=[id for id in (who.get("union_id"), who.get("user_id")) if id],
        text=f"[button] {json.dumps(chosen, ensure_ascii=False)}",
        choice=str((value.get("choice") if isinstance(value, dict) else None) or "other"),
        sent_at=float(f"{date[:10]}.{date[10:]}") if date else None,  # in microseconds here
        route={"message": context["open_message_id"], "chat": context["open_chat_id"], "topic": False},
        raw={name: item for name, item in body.items() if name != "token"},
    )


def recall(provider: str, app_id: str, body: dict[str, Any]) -> Message:
    id = body["message_id"]
    return Message(
        provider=provider, account_id=app_id, session_key=body["chat_id"], id=f"{id}#recall", recalls=id, raw=body
    )


def attachments(message_id: str, content: Content) -> list[Attachment]:
    return [Attachment(kind, f"{message_id} {key}", name) for kind, key, name in content.files]


def date_of(item: dict[str, Any], name: str = "create_time") -> float | None:
    return float(item[name]) / 1000 if item.get(name) else None


def _sender(item: dict[str, Any]) -> str:
    return str((item.get("sender") or {}).get("id") or "")


def _name(item: dict[str, Any]) -> str:
    sender = item.get("sender") or {}
    return " ".join(str(sender.get("sender_name") or sender.get("name") or "").split())


def earlier(message: Message, families: dict[str, list[dict[str, Any]]]) -> list[Message]:
    """Read the messages of this message's topic. `families` has the items that `fetched` needs, by message id."""
    found = []
    for id, items in families.items():
        item, content = _head(id, items), fetched(id, items)
        if item.get("msg_type") != "system" and not item.get("deleted"):
            found.append(
                Message(
                    provider=message.provider,
                    account_id=message.account_id,
                    session_key=message.session_key,
                    id=id,
                    sender=_sender(item),
                    sender_name=_name(item),
                    group=message.group,
                    thread=message.thread,
                    text=content.text,
                    attachments=attachments(id, content),
                    sent_at=date_of(item),
                    edited_at=date_of(item, "update_time") if item.get("updated") else None,
                )
            )
    return found


def _head(message_id: str, items: list[dict[str, Any]]) -> dict[str, Any]:
    forward = {"message_id": message_id, "msg_type": "merge_forward"}
    return next((item for item in items if not item.get("upper_message_id")), forward)


def fetched(message_id: str, items: list[dict[str, Any]]) -> Content:
    """A message as the API returns it: itself and, if it is a forward, all its descendants."""
    children = defaultdict(list)
    for item in items:
        if item.get("upper_message_id"):
            children[item["upper_message_id"]].append(item)

    def read(item: dict[str, Any]) -> Content:
        if item.get("deleted"):
            return Content(None, "[a recalled message]")
        if item.get("msg_type") == "merge_forward":
            lines = "\n".join(map(line, children.pop(item.get("message_id"), ())))
            return Content(None, f"{FORWARDED}\n{lines}" if lines else UNAVAILABLE_FORWARD)
        try:
            return Content(None).read(item["msg_type"], item["body"]["content"], item.get("mentions"))
        except SHAPE_ERRORS:
            return Content(None, f"[{item.get('msg_type')}]")

    def line(item: dict[str, Any]) -> str:
        content = read(item)
        # Feishu does not serve the files of a forward, so only name them.
        files = [f"[{kind}: {name}]" if name else f"[{kind}]" for kind, _, name in content.files]
        return spoken(_name(item) or _sender(item), " ".join(filter(None, [content.text, *files])))

    return read(_head(message_id, items))
