"""The text and files of a Slack message, as an agent reads them."""

import re
from collections.abc import Iterator
from typing import Any

from gateway import Attachment

_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}
_REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_EMOJI = re.compile(r":([\w+'-]+):(?::skin-tone-\d:)?")


def mentions(item: dict[str, Any], user: str) -> bool:
    return any(found[1] == f"@{user}" for found in _REFERENCE.finditer(item.get("text") or ""))


def text(item: dict[str, Any], bot: str = "") -> str:
    """Without the bot's own mention, and with each emoji as its character, so that a 👍 is a yes."""
    emoji = dict(_emoji(item.get("blocks")))
    written = _EMOJI.sub(lambda found: emoji.get(found[1], found[0]), item.get("text") or "")
    written = _REFERENCE.sub(lambda found: _reference(found[1], found[2] or "", bot), written)
    return re.sub("|".join(_ENTITIES), lambda found: _ENTITIES[found[0]], written).strip()


def _reference(target: str, label: str, bot: str) -> str:
    """What stands in angle brackets: a person, a channel, a group of people, a date or a link."""
    if bot and target == f"@{bot}":
        return ""
    if target[0] in "@#":
        return target[0] + (label or target[1:])
    if target[0] == "!":
        return label if label and "^" in target else "@" + target[1:].removeprefix("subteam^")
    if label in (target, re.sub(r"^\w+:(//)?", "", target)):  # Slack made the link from what was typed
        return label
    return f"{label} ({target})" if label else target


def _emoji(elements: Any) -> Iterator[tuple[str, str]]:
    """The text has only each emoji's name. The blocks have its code points too."""
    for element in elements or ():
        if not isinstance(element, dict):
            continue
        if element.get("type") == "emoji" and element.get("unicode"):
            yield element["name"], "".join(chr(int(point, 16)) for point in element["unicode"].split("-"))
        yield from _emoji(element.get("elements"))


def files(item: dict[str, Any]) -> list[Attachment]:
    """In a Slack Connect channel a file may come as an id alone, which is looked up when the file is read."""
    found = []
    for file in item.get("files") or ():
        mime_type = file.get("mimetype") or ""
        kind = mime_type.partition("/")[0]
        kind = kind if kind in ("image", "audio", "video") else "file"
        found.append(Attachment(kind, download_url(file) or file["id"], file.get("name") or "", mime_type))
    return found


def download_url(file: dict[str, Any]) -> str:
    """Empty for a file that is kept elsewhere, since whoever shared such a file chose its URL."""
    return "" if file.get("is_external") else file.get("url_private_download") or file.get("url_private") or ""


def shared_messages(item: dict[str, Any]) -> list[dict[str, Any]]:
    """Those that the sender forwarded. The preview of a pasted link is no quote: it may come later, or never."""
    return [attachment for attachment in item.get("attachments") or () if attachment.get("is_share")]


def as_quote(item: dict[str, Any]) -> str:
    """With the text of its attachments, which is where many bots put an alert."""
    lines = [text(item)]
    for attachment in item.get("attachments") or ():
        pieces = [attachment.get(name) for name in ("pretext", "title", "text") if attachment.get(name)]
        lines += [text({"text": piece}) for piece in pieces or [attachment.get("fallback")]]
    return "\n".join(filter(None, lines)) or " ".join(f"[{file.name or file.kind}]" for file in files(item))
