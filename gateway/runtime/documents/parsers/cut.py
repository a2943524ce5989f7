"""Joins the pieces of a document, and stops its parser once the text is long enough."""

from collections.abc import Iterable
from typing import NamedTuple

from . import Unreadable

CHARACTERS = 100_000


class Piece(NamedTuple):
    text: str
    rest: str  # what is left out if the cut falls in this piece


def join(pieces: Iterable[Piece]) -> str:
    kept, room = [], CHARACTERS
    for text, rest in pieces:
        if len(text.rstrip()) > max(room, 0):
            kept.append(_whole_lines(text[: max(room, 0)]))
            return f"{''.join(kept).rstrip()}\n\n[Cut at {CHARACTERS:,} characters. Left out: {rest}.]"
        kept.append(text)
        room -= len(text)
    if whole := "".join(kept).strip("\n").rstrip():
        return whole
    raise Unreadable("it holds no text")


def _whole_lines(text: str) -> str:
    """Drops a line that the cut has broken, since half a number reads as another number. A very long line stays."""
    lines, _, broken = text.rpartition("\n")
    return lines if len(broken) < 2000 else text
