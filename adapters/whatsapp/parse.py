"""Turns the items of a `messages` webhook into messages and receipts."""

import json
from collections.abc import Iterator
from typing import Any

from gateway import SHAPE_ERRORS, Attachment, Message, Receipt, read_json

from ..readable import marked, words
from . import errors as codes

Contacts = dict[tuple[str, str], dict[str, Any]]  # by the name of an id's field, and that id
_SILENT = ("reaction", "system", "request_welcome")
_AMENDING = ("edit", "revoke")
PLACEHOLDER = 131060
_MEDIA = {"image": "image", "video": "video", "audio": "audio", "sticker": "sticker", "document": "file"}
_STATUSES: dict[str, Any] = {
    "sent": "sent",
    "delivered": "delivered",
    "read": "delivered",
    "played": "delivered",
    "failed": "failed",
}


def is_silent(item: dict[str, Any]) -> bool:
    kind = item.get("type")
    return kind in _SILENT or (kind in _AMENDING and not (item.get(kind) or {}).get("original_message_id"))


def message(provider: str, item: dict[str, Any], value: dict[str, Any], contacts: Contacts) -> Message:
    contact = _contact(item, value, contacts)
    user_id = item.get("from_user_id") or contact.get("user_id")
    phone = item.get("from") or contact.get("wa_id")
    sender, group = user_id or phone, item.get("group_id")  # the phone number can come and go
    number = value["metadata"]["phone_number_id"]
    if group:
        recipient = {"recipient_type": "group", "to": group}
    elif phone:  # without the plus, Meta may put the business's own country code in front
        recipient = {"recipient_type": "individual", "to": f"+{phone.removeprefix('+')}"}
    else:
        recipient = {"recipient_type": "individual", "recipient": user_id}
    aliases = (phone, contact.get("wa_id"), item.get("from_parent_user_id"), contact.get("parent_user_id"))
    errors = item.get("errors") or []
    # The real message may follow under the placeholder's id.
    placeholder = item.get("type") == "unsupported" and any(
        str(error.get("code")) == str(PLACEHOLDER) for error in errors
    )

    result = Message(
        provider=provider,
        account_id=number,
        session_key=group or sender or "",
        id=f"{item['id']}#placeholder" if placeholder else item["id"],
        sender=sender or "",
        sender_aliases=[alias for alias in dict.fromkeys(aliases) if alias and alias != sender],
        group=bool(group),
        by_sender=not group,
        route={"number": number, "recipient": recipient},
        raw=item,
    )
    try:
        result.sent_at = float(item["timestamp"])
        result.sender_name = (contact.get("profile") or {}).get("name") or ""
        context, kind = item.get("context") or {}, item["type"]
        result.quoted_id, result.quoted = context.get("id") or "", _origin(item, context)
        if placeholder:
            result.ignored = "a placeholder (131060); the real message should follow"
        elif kind == "unsupported" and (item.get(kind) or {}).get("type") in (*_AMENDING, *_SILENT):
            result.ignored = f"Meta gives nothing more of this {item[kind]['type']}"
        elif kind == "revoke":
            result.recalls = item[kind]["original_message_id"]
        elif kind == "edit":
            result.edits, new = item[kind]["original_message_id"], item[kind]["message"]
            result.text, result.attachments = _content(new["type"], new[new["type"]], edited=True)
        else:
            result.text, result.attachments = _content(kind, item.get(kind))
            if kind == "interactive":
                result.choice = str(item[kind][item[kind]["type"]].get("id") or "")
            elif kind == "button":
                result.choice = str(item[kind].get("payload") or result.text)
    except SHAPE_ERRORS:
        reported = _describe(errors or value.get("errors"))
        result.unreadable = (
            f"a message of type {str(item.get('type'))[:40]} whose content cannot be read; {reported}".rstrip("; ")
        )
    return result


def _origin(item: dict[str, Any], context: dict[str, Any]) -> str:
    """What the sender sees above their text: the ad or product that they came from, or that it is forwarded."""
    lines = ["[forwarded]"] if context.get("forwarded") or context.get("frequently_forwarded") else []
    if ad := item.get("referral"):
        media = ad.get("media_type") and f"[{ad['media_type']}]"  # Meta gives no id to download it by
        shown = [media, *map(ad.get, ("headline", "body", "source_url", "welcome_message"))]
        lines.append(marked("post" if ad.get("source_type") == "post" else "ad", shown))
    if product := context.get("referred_product"):
        lines.append(marked("product", product.get("product_retailer_id")))
    return "\n".join(lines)


def contacts_in(value: dict[str, Any]) -> Contacts:
    listed, found = value.get("contacts"), Contacts()
    for contact in listed if isinstance(listed, list) else ():
        for field in ("user_id", "wa_id"):
            if isinstance(contact, dict) and contact.get(field):
                found.setdefault((field, str(contact[field])), contact)
    return found


def _contact(item: dict[str, Any], value: dict[str, Any], contacts: Contacts) -> dict[str, Any]:
    """Find the sender's contact by id. A retry may be batched in another order, and must get the same key."""
    for theirs, ours in (("user_id", "from_user_id"), ("wa_id", "from")):
        if item.get(ours) and (contact := contacts.get((theirs, str(item[ours])))):
            return contact
    anonymous = not (item.get("from") or item.get("from_user_id"))
    alone = len(value.get("contacts") or ()) == len(value["messages"]) == 1 and not value.get("statuses")
    only: dict[str, Any] = value["contacts"][0] if anonymous and alone else {}
    return only


def _content(kind: str, body: Any, *, edited: bool = False) -> tuple[str, list[Attachment]]:
    if edited and kind in _MEDIA:  # only its caption can change
        return body.get("caption") or "", [Attachment(_MEDIA[kind], "")]
    if kind in _MEDIA:
        attachment = Attachment(_MEDIA[kind], body["id"], body.get("filename") or "", body.get("mime_type") or "")
        return body.get("caption") or "", [attachment]
    match kind:
        case "text":
            text = body["body"]
        case "button":
            text = body["text"]
        case "location":
            place = (body.get("name"), body.get("address"), f"{body['latitude']}, {body['longitude']}", body.get("url"))
            text = f"[location] {'; '.join(filter(None, place))}"
        case "contacts":
            text = "\n".join(_card(card) for card in body)
        case "order":
            lines = [
                f"{item['quantity']} x {item['product_retailer_id']} at {item['item_price']} {item['currency']}"
                for item in body["product_items"]
            ]
            text = "\n".join(filter(None, ["[order]", *lines, body.get("text")]))
        case "interactive":
            choice = body[body["type"]]
            if choice.get("response_json"):
                return _flow(choice)
            text = "\n".join(filter(None, [choice.get("title"), choice.get("description")]))
            text = text or marked(body["type"], [choice.get("response"), choice])
        case _ if kind in ("unsupported", "unknown") or body is None:
            raise ValueError(kind)
        case _:
            served = isinstance(body, dict) and body.get("id") and body.get("mime_type")
            files = [Attachment("file", body["id"], body.get("filename") or "", body["mime_type"])] if served else []
            return marked(kind, body), files
    return text, []


def _flow(reply: dict[str, Any]) -> tuple[str, list[Attachment]]:
    """Read a form's answers, and the files from its pickers."""
    text = reply["response_json"]
    try:
        answers = read_json(text)
    except ValueError:
        answers = None
    if answers and "\\u" in text:  # give the person's words, not their escapes
        text = json.dumps(answers, ensure_ascii=False)
    lists = [value for value in answers.values() if isinstance(value, list)] if isinstance(answers, dict) else []
    files = [
        Attachment("image" if mime.startswith("image/") else "file", str(item["id"]), item.get("file_name") or "", mime)
        for items in lists
        for item in items
        if isinstance(item, dict) and item.get("id") and (mime := item.get("mime_type"))
    ]
    return "\n".join(filter(None, [reply.get("body"), text])), files


def _card(card: dict[str, Any]) -> str:
    name = card.get("name") or {}
    details = words({key: value for key, value in card.items() if key != "name"})
    return f"[contact] {', '.join([*words(name.get('formatted_name') or name), *details])}"


def receipts(status: dict[str, Any]) -> Iterator[Receipt]:
    if status["status"] in _STATUSES:
        found = [codes.code_of(error) for error in status.get("errors") or ()]
        reply_id, _, attempt = str(status.get("biz_opaque_callback_data") or "").partition(".")
        yield Receipt(
            status=_STATUSES[status["status"]],
            reply_id=reply_id,
            attempt=int(attempt) if attempt.isdecimal() else int(bool(reply_id)),
            platform_id=str(status["id"]),
            reason=_describe(status.get("errors")),
            retry=bool(found) and all(map(codes.will_pass, found)),
            needs_mending=bool(found) and all(map(codes.needs_mending, found)),
            unreachable=not found or any(map(codes.is_unreachable, found)),
            window_closed=codes.WINDOW_CLOSED in found,
            recipient_ids=ids_in(status, "recipient_user_id", "recipient_id"),
        )


def ids_in(item: Any, *fields: str) -> list[str]:
    found = [item.get(field) for field in fields] if isinstance(item, dict) else []
    return [id for id in found if id and isinstance(id, str)]


def _describe(errors: Any) -> str:
    found = [error for error in errors[:3] if isinstance(error, dict)] if isinstance(errors, list) else []
    return "; ".join(f"WhatsApp error {error.get('code')}: {codes.explain(error)}" for error in found)
