"""Items of a `messages` change in, messages and receipts out."""

from collections.abc import Iterator
from typing import Any

from gateway import SHAPE_ERRORS, Attachment, Message, Receipt

SILENT_TYPES = ("reaction", "system", "edit", "revoke", "request_welcome")
PLACEHOLDER = 131060
_MEDIA = {"image": "image", "video": "video", "audio": "audio", "sticker": "sticker", "document": "file"}
_STATUSES: dict[str, Any] = {
    "sent": "sent",
    "delivered": "delivered",
    "read": "delivered",
    "played": "delivered",
    "failed": "failed",
}


def message(provider: str, item: dict[str, Any], value: dict[str, Any]) -> Message:
    contact = _contact(item, value)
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
        route={"number": number, "recipient": recipient},
        raw=item,
    )
    try:
        result.sent_at = float(item["timestamp"])
        result.sender_name = (contact.get("profile") or {}).get("name") or ""
        result.quoted_id = (item.get("context") or {}).get("id") or ""
        if placeholder:
            result.ignored = "a placeholder (131060); the real message should follow"
        else:
            result.text, result.attachments = _content(item["type"], item.get(item["type"]))
    except SHAPE_ERRORS:
        codes = _describe(errors or value.get("errors"))
        result.unreadable = (
            f"a message of type {str(item.get('type'))[:40]} whose content cannot be read; {codes}".rstrip("; ")
        )
    return result


def _contact(item: dict[str, Any], value: dict[str, Any]) -> dict[str, Any]:
    """By id, never by position: a retry may be batched another way, and must get the same key."""
    contacts = value.get("contacts")
    for theirs, ours in (("user_id", "from_user_id"), ("wa_id", "from")):
        if wanted := item.get(ours):
            for contact in contacts or ():
                if isinstance(contact, dict) and contact.get(theirs) == wanted:
                    return contact
    anonymous = not (item.get("from") or item.get("from_user_id"))
    alone = len(contacts or ()) == len(value["messages"]) == 1 and not value.get("statuses")
    only: dict[str, Any] = value["contacts"][0] if anonymous and alone else {}
    return only


def _content(kind: str, body: Any) -> tuple[str, list[Attachment]]:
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
            text = choice.get("title") or choice.get("response_json") or f"[{body['type']}] {choice['response']}"
        case _:
            raise ValueError(kind)
    return text, []


def _card(card: dict[str, Any]) -> str:
    phones = [phone["phone"] for phone in card.get("phones") or () if phone.get("phone")]
    emails = [email["email"] for email in card.get("emails") or () if email.get("email")]
    return f"[contact] {', '.join(filter(None, [(card.get('name') or {}).get('formatted_name'), *phones, *emails]))}"


def receipts(status: dict[str, Any]) -> Iterator[Receipt]:
    if status["status"] in _STATUSES:
        yield Receipt(
            status=_STATUSES[status["status"]],
            reply_id=str(status.get("biz_opaque_callback_data") or ""),
            platform_id=str(status["id"]),
            reason=_describe(status.get("errors")),
        )


def _describe(errors: Any) -> str:
    found = [error for error in errors if isinstance(error, dict)] if isinstance(errors, list) else []
    return "; ".join(f"WhatsApp error {error.get('code')}: {error.get('title')}"[:200] for error in found[:3])
