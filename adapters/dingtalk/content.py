"""A message's content as text and files. Quotes and forwards are undocumented, so nothing here insists on a shape."""

import re
from typing import Any

from gateway import SHAPE_ERRORS, Attachment, read_json

from ..readable import marked, words

Content = tuple[str, list[Attachment]]
_MEDIA = {"picture": "image", "audio": "audio", "video": "video", "file": "file"}
_CIPHERTEXT = re.compile(r"[A-Za-z0-9+/=\s]{8,}(\|\|\d+){3}\s*")
_SPEAKER = re.compile(r"([^:：\n]{1,40})[:：]")


def read(kind: Any, body: Any) -> Content:
    if isinstance(body, str):
        return body, []
    match kind:
        case "text":
            return body["content"] if "content" in body else body["text"], []
        case "markdown":
            return body.get("content") or body.get("text") or body["title"], []
        case "richText":
            return _joined("", [_element(item) for item in _unpacked(body["richText"])])
        case "chatRecord":
            return _forward(body)
        case "interactiveCard" if "cardContent" in body:  # as the robot's own replies are quoted
            return "\n".join(words(_unpacked(body["cardContent"]))), []
        case "interactiveCard":
            return marked("document", body), []
    files = _file(kind, body)
    return (str(body.get("recognition") or "") if kind in _MEDIA and files else marked(kind, body)), files


def read_nested(kind: Any, body: Any) -> Content:
    """Like `read`, with a mark in place of what cannot be read."""
    try:
        text, files = read(kind or "text", body)
        return "[an encrypted message]" if _CIPHERTEXT.fullmatch(text) else text, files
    except SHAPE_ERRORS:
        return marked(kind or "message", body if isinstance(body, dict) else None), []


def _file(kind: Any, item: dict[str, Any]) -> list[Attachment]:
    code = item.get("downloadCode") or item.get("pictureDownloadCode")
    return [Attachment(_MEDIA.get(kind, "file"), code, item.get("fileName") or "")] if code else []


def _unpacked(value: Any) -> Any:
    """A list may come as its JSON."""
    try:
        return read_json(value) if isinstance(value, str) and value.lstrip().startswith("[") else value
    except ValueError:
        return value


def _joined(gap: str, contents: list[Content]) -> Content:
    return gap.join(text for text, _ in contents), [file for _, files in contents for file in files]


def _element(item: Any) -> Content:
    if not isinstance(item, dict):
        return " ".join(words(item)), []
    kind = item.get("type") or item.get("msgType") or ("text" if {"text", "content"} & item.keys() else "picture")
    files, text = _file(kind, item), item.get("text") or item.get("content") or ""
    if kind == "text" and isinstance(text, str):
        link = item.get("url") or item.get("href")
        return f"[{text}]({link})" if link and link != text else text, files
    return (" ".join(words(text)) if kind in _MEDIA and files else marked(kind, item)), files


def _forward(body: dict[str, Any]) -> Content:
    """Only the summary names the speakers, and it may stop early."""
    summary, records = _unpacked(body.get("summary") or []), _unpacked(body.get("chatRecord") or [])
    lines = [*map(str, summary)] if isinstance(summary, list) else str(summary).split("\n")
    records = records if isinstance(records, list) else []
    contents: list[Content] = [("[forwarded chat]", [])]
    for number, record in enumerate(record if isinstance(record, dict) else {"content": record} for record in records):
        inner, kind = record.get("content"), record.get("msgType") or record.get("msgtype")
        text, files = read_nested(kind, inner if isinstance(inner, dict) else record)
        summed = _SPEAKER.match(lines[number]) if number < len(lines) else None
        speaker = record.get("senderNick") or record.get("senderName") or (summed[1] if summed else "")
        said = " ".join(filter(None, [text, *(f"[{file.name or file.kind}]" for file in files)]))
        contents.append((f"{speaker}: {said}" if speaker else said, files))
    return _joined("\n", contents + [(line, []) for line in lines[len(records) :]])
