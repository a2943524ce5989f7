"""A message's content as text and files. Quotes and forwards are undocumented, so nothing here insists on a shape."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gateway import SHAPE_ERRORS, Attachment, read_json

from ..readable import file_names, marked, run_together, spoken, words

Content = tuple[str, list[Attachment]]
_MEDIA = {"picture": "image", "audio": "audio", "video": "video", "file": "file"}
_CIPHERTEXT = re.compile(r"(?<![A-Za-z0-9+/=\r\n])[A-Za-z0-9+/=\r\n]{8,}+(\|\|\d+){3}")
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
            return _joined(
                run_together,
                [_element(item) for item in _unpacked(body["richText" if "richText" in body else "content"])],
            )
        case "chatRecord":
            return _forward(body)
        case "interactiveCard" if "cardContent" in body:  # as the robot's own replies are quoted
            return _joined("\n".join, [*_card_lines(_unpacked(body["cardContent"]))])
        case "interactiveCard":
            return marked("document", body), []
    files = _file(kind, body)
    if kind in _MEDIA and files:
        files[0].transcript = str(body.get("recognition") or "") if kind == "audio" else ""
        return str(body.get("recognition") or body.get("text") or ""), files
    return marked(kind, body), [*_files_within(body, kind)]


def read_nested(kind: Any, body: Any) -> Content:
    """Like `read`, with a mark in place of what cannot be read."""
    try:
        text, files = read(kind or _kind_of(body), body)
    except SHAPE_ERRORS:
        text, files = marked(kind or "message", body if isinstance(body, dict) else None), []
    for file in files:
        file.transcript = ""  # it is not the text of the message that quotes or forwards it
    return _CIPHERTEXT.sub("[an encrypted message]", text), files


def _kind_of(body: Any) -> str:
    if not isinstance(body, dict):
        return "text"
    signs = {"richText": "richText", "cardContent": "interactiveCard", "fileName": "file", "downloadCode": "picture"}
    return next((kind for field, kind in signs.items() if field in body), "text")


def _card_lines(item: Any) -> Iterator[Content]:
    if isinstance(item, list):
        yield from (line for child in item for line in _card_lines(child))
    elif isinstance(item, dict) and "children" in item:
        yield from ((word, []) for word in words(item | {"children": None}))
        yield from _card_lines(item["children"])
    elif isinstance(item, dict) and item.get("elementType") not in (None, "TEXT", "UNKNOWN", "RICHTEXT"):
        kind = str(item["elementType"]).lower()
        yield marked(kind, item), [*_files_within(item, "picture" if kind == "image" else kind)]
    else:
        yield from ((word, []) for word in words(item))


def _files_within(item: Any, kind: Any = None) -> Iterator[Attachment]:
    """The files at any depth of content whose shape is unknown."""
    if isinstance(item, dict):
        kind = item.get("type") or item.get("msgType") or kind
        yield from _file(str(kind), item)
    for child in item.values() if isinstance(item, dict) else item if isinstance(item, list) else ():
        yield from _files_within(child, kind)


def _file(kind: Any, item: dict[str, Any]) -> list[Attachment]:
    code = item.get("downloadCode") or item.get("pictureDownloadCode")
    return [Attachment(_MEDIA.get(kind, "file"), code, item.get("fileName") or "")] if code else []


def _unpacked(value: Any) -> Any:
    """A list may come as its JSON."""
    try:
        return read_json(value) if isinstance(value, str) and value.lstrip().startswith("[") else value
    except ValueError:
        return value


def _joined(join: Callable[[Iterable[str]], str], contents: list[Content]) -> Content:
    return join(text for text, _ in contents), [file for _, files in contents for file in files]


def _element(item: Any) -> Content:
    if not isinstance(item, dict):
        return " ".join(words(item)), []
    kind = item.get("type") or item.get("msgType") or ("text" if {"text", "content"} & item.keys() else "picture")
    files, text = _file(kind, item), item.get("text") or item.get("content") or ""
    if kind == "text" and isinstance(text, str):
        link = item.get("url") or item.get("href")
        return f"[{text}]({link})" if link and link != text else text, files
    if kind in _MEDIA and files:
        return " ".join(words(text)), files
    return marked(kind, item), [*_files_within(item, kind)]


def _forward(body: dict[str, Any]) -> Content:
    """Read a forwarded chat. The speakers may be named only in its summary, which can stop early."""
    summary, records = _unpacked(body.get("summary") or []), _unpacked(body.get("chatRecord") or [])
    lines = [*map(str, summary)] if isinstance(summary, list) else str(summary).split("\n")
    records = records if isinstance(records, list) else []
    contents: list[Content] = [(" ".join(marked("forwarded chat", body.get("title")).split()), [])]
    at = 0
    for record in (record if isinstance(record, dict) else {"content": record} for record in records):
        inner, kind = record.get("content"), record.get("msgType") or record.get("msgtype")
        text, files = read_nested(kind, inner if isinstance(inner, dict) else record)
        line = lines[at] if at < len(lines) else ""
        summed, at = _SPEAKER.match(line), at + 1
        for further in text.split("\n")[1:]:  # a plain summary keeps a message's line breaks
            at += lines[at : at + 1] == [further] and not isinstance(summary, list)
        if text == f"[{kind}]":
            text = f"{text} {line[summed.end() if summed else 0 :]}".rstrip()
        speaker = record.get("senderNick") or record.get("senderName") or (summed[1] if summed else "")
        said = " ".join(filter(None, [text, file_names(files)]))
        contents.append((spoken(speaker, said), files))
    return _joined("\n".join, contents + [("\n  ".join(line.splitlines()), []) for line in lines[at:]])
