"""Cut a reply to a platform's limit without breaking a character or a code fence."""

import re
from bisect import bisect_right
from collections.abc import Callable

import regex

_FENCE = re.compile(r"^[ \t]{0,8}(`{3,16}|~{3,16})(?![`~])([^`\n]*)$", re.MULTILINE)
_BREAKS = [re.compile(pattern) for pattern in (r"\n\n", r"\n", r"[.!?] |[。！？]", r" ")]
_CHARACTER = regex.compile(r"\X")
_MAX_OPENER = 32


def split(text: str, limit: int, measure: Callable[[str], int] = len) -> list[str]:
    """Parts that each measure at most `limit`. A fence that spans a cut is closed there and opened again."""
    parts: list[str] = []
    start, reopen = 0, ""
    while start < len(text):
        window = text[start : start + limit + 1]  # a character never measures less than 1
        if measure(reopen + window) <= limit:
            parts.append(reopen + window)
            break
        room = limit - measure(reopen)
        while True:
            piece = window[: _cut(window, room, measure)]
            marker, language = _open_fence(reopen + piece)
            close = (marker if piece.endswith("\n") else f"\n{marker}") if marker else ""
            excess = measure(reopen + piece + close) - limit
            if excess <= 0 or len(piece) == 1:
                break
            room = measure(piece) - excess
        parts.append(reopen + piece + close)
        start += len(piece)
        reopen = f"{marker}{language}"[:_MAX_OPENER] + "\n" if marker else ""
    return [part for part in parts if part.strip()]


def _cut(window: str, room: int, measure: Callable[[str], int]) -> int:
    """The best place to cut within `room`: after a paragraph, a line, a sentence, a word, or at least a character."""
    fits = max(1, bisect_right(range(1, len(window)), room, key=lambda size: measure(window[:size])))
    for fence in _FENCE.finditer(window):
        if 0 < fence.start() < fits <= fence.end():
            return fence.start()
    edges = {match.end() for match in _CHARACTER.finditer(window)}
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(window, fits // 2, fits) if match.end() in edges]:
            return ends[-1]
    return max((edge for edge in edges if edge <= fits), default=fits)


def _open_fence(text: str) -> tuple[str, str]:
    """The marker and language of the fence that `text` leaves open, if any."""
    marker = language = ""
    for found, info in _FENCE.findall(text):
        if not marker:
            marker, language = found, info.strip()
        elif found.startswith(marker) and not info.strip():
            marker = language = ""
    return marker, language
