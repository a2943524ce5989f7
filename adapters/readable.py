"""Extracts the text that a person would see from JSON of an unknown shape."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from gateway import Attachment

_SHOWN = re.compile(
    r"(?i)(^|_|[a-z](?=(?-i:[A-Z])))(text|content|title|name|caption|body|summary|description|desc|label|topic|options?"
    r"|question|value|url|href|link|address|street|city|state|zip|country|company|department|phone|email|birthday"
    r"|latitude|longitude|emoji|placeholder|time|headline|amount|price|quantity|currency)$"
)
_HIDDEN = ("config", "style", "icon")


def words(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            if key == "behaviors":  # of a button: its link is for people, its value is not
                yield from (word for word in words(item) if "://" in word)
            elif key == "rows" and isinstance(item, list):
                yield from filter(None, map(_row, item))
            elif key not in _HIDDEN:
                yield from words(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from words(item, name)
    elif value not in ("", "{}", None) and not isinstance(value, bool) and (not name or _SHOWN.search(name)):
        yield f"{name} {value}" if name in ("latitude", "longitude") or name.endswith("time") else str(value)


def _row(row: Any) -> str:
    """A row's keys are its table's own column names, so every cell counts."""
    cells = row.values() if isinstance(row, dict) else row if isinstance(row, list) else [row]
    return " | ".join(" ".join(words(cell)) for cell in cells)


def marked(kind: object, value: Any) -> str:
    """Describe unknown content as `[kind]`, followed by whatever text can be read from it."""
    return f"[{str(kind)[:40]}] {'; '.join(words(value))}".rstrip()


def file_names(files: Iterable[Attachment]) -> str:
    """What stands for a message that has files and no text, such as `[report.pdf] [image]`."""
    return " ".join(f"[{file.name or file.kind}]" for file in files)


def spoken(speaker: object, text: str) -> str:
    """One message of a forwarded chat. Its further lines are indented, so that none passes for another speaker's."""
    return f"{' '.join(str(speaker or 'someone').split())}: " + "\n  ".join(text.splitlines())


def run_together(pieces: Iterable[str]) -> str:
    """Join pieces of text. An empty piece was a picture or a mention, so a space keeps the words around it apart."""
    kept: list[str] = []
    gap = False
    for piece in pieces:
        if piece:
            kept.append(f" {piece}" if gap and kept and kept[-1][-1].isalnum() and piece[0].isalnum() else piece)
        gap = not piece
    return "".join(kept)
