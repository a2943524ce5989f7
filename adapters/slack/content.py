"""The text and files of a Slack message, as an agent reads them."""

from typing import Any

from gateway import Attachment

from ..readable import file_names
from . import mrkdwn
from .blocks import Reader, lines, quote

Item = dict[str, Any]

_OF_A_PREVIEW = ("from_url", "original_url", "is_msg_unfurl", "is_app_unfurl")


def mentions(item: Item, user: str) -> bool:
    """Whether the sender mentioned this user. A mention in a forwarded message or a link's preview is not theirs."""
    _written(item, reader := Reader())
    return user in reader.mentioned


def written(item: Item) -> str:
    """What the sender wrote or pasted, without what Slack adds later."""
    return _written(item, Reader())


def text(item: Item, bot: str = "") -> str:
    """The sender's words, without the bot's mention. A link's preview is someone else's, so it is only marked."""
    markers = ["[link preview left out]" for attachment in _attachments(item) if _is_preview(attachment)]
    return lines([_written(item, Reader(bot)), *markers]).strip()


def as_quote(item: Item) -> str:
    """All of a message that is read as context, with what it forwards and previews."""
    reader = Reader()
    others = [quote(_attachment(one, reader)) for one in _attachments(item) if not _is_own(one)]
    return lines([_written(item, reader), *others]).strip() or file_names(_uploads(item))


def shared_messages(item: Item) -> list[Item]:
    """Those that the sender forwarded. The preview of a pasted link is no quote: it may come later, or never."""
    return [attachment for attachment in _attachments(item) if attachment.get("is_share")]


def shared_as_quote(shared: Item) -> str:
    return _attachment(shared, Reader()).strip() or "[a shared message]"


def _attachments(item: Item) -> list[Item]:
    return item.get("attachments") or []


def _is_preview(attachment: Item) -> bool:
    return not attachment.get("is_share") and any(map(attachment.get, _OF_A_PREVIEW))


def _is_own(attachment: Item) -> bool:
    """Pasted cells are an attachment, and so are many apps' alerts."""
    return not (attachment.get("is_share") or _is_preview(attachment))


def _written(item: Item, reader: Reader) -> str:
    own = [_attachment(attachment, reader) for attachment in _attachments(item) if _is_own(attachment)]
    return lines([_body(item.get("text"), item.get("blocks"), reader), *own])


def _body(text: str | None, blocks: list[Item] | None, reader: Reader) -> str:
    """Beside rich text, `text` is a poorer copy. Beside other blocks it is the notification, which may say more."""
    plain, shown = reader.mrkdwn(text or ""), reader.read(blocks)
    is_rich = any(isinstance(block, dict) and block.get("type") == "rich_text" for block in blocks or ())
    return shown if shown and (is_rich or plain in shown) else lines([plain, shown])


def _attachment(attachment: Item, reader: Reader) -> str:
    def field(name: str, of: Item = attachment) -> str:
        return "" if of.get(name) is None else reader.mrkdwn(str(of[name]))

    forwarded = [one.get("message") or {} for one in attachment.get("message_blocks") or ()]
    blocks = [block for one in (*forwarded, attachment) for block in one.get("blocks") or ()]
    pieces = [
        field("pretext"),
        field("service_name"),
        field("author_name") or field("author_subname"),
        mrkdwn.link(field("title"), attachment.get("title_link") or ""),
        _body(attachment.get("text"), blocks, reader),
        *(
            ": ".join(filter(None, (field("title", one), field("value", one))))
            for one in attachment.get("fields") or ()
        ),
        *(f"[image] {attachment[name]}" for name in ("image_url", "thumb_url") if attachment.get(name)),
        *(_attachment(inner, reader) for inner in _attachments(attachment)),
        field("footer"),
        reader.read(attachment.get("actions")),
    ]
    return lines([_color(attachment), lines(pieces) or file_names(_uploads(attachment)) or field("fallback")])


def _color(attachment: Item) -> str:
    """An alert's colour may be all that says how it went. That of a forward or a preview is decoration."""
    color = "".join(str(attachment.get("color") or "")[:20].split())
    return f"[color: {color}]" if color and _is_own(attachment) else ""


def files(item: Item) -> list[Attachment]:
    """Its uploads, and the pictures in its blocks that Slack keeps."""
    _written(item, reader := Reader())
    pictures = [Attachment("image", ref) for one in reader.pictures if (ref := one.get("id") or one.get("url"))]
    return _uploads(item) + pictures


def _uploads(item: Item) -> list[Attachment]:
    """In a Slack Connect channel a file may come as an id alone, which is looked up when the file is read."""
    found = []
    for file in item.get("files") or ():
        mime_type = file.get("mimetype") or ""
        kind = mime_type.partition("/")[0]
        kind = kind if kind in ("image", "audio", "video") else "file"
        found.append(Attachment(kind, download_url(file) or file["id"], file.get("name") or "", mime_type))
    return found


def download_url(file: Item) -> str:
    """Empty for a file that is kept elsewhere, since whoever shared such a file chose its URL."""
    return "" if file.get("is_external") else file.get("url_private_download") or file.get("url_private") or ""
