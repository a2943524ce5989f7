"""Cut a reply to a platform's limit without breaking a character, a URL, a link or code."""

import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass

import regex
from markdown_it.token import Token

from ..channel.markdown import Markdown

_BLOCKS = Markdown(without=["inline", "html_block", "reference"])
_TABLES = Markdown("js-default", without=["inline", "reference"])
_BREAKS = [re.compile(pattern) for pattern in (r"\n\r?\n", r"\n", r"[.!?] |[。！？]", r" ")]
_WHOLE = re.compile(
    r"(?<!`)(`{1,9})(?!`).{1,2000}?(?<!`)\1(?!`)|!?\[[^\[\]\n]{0,300}\]\([!-~]{1,4000}\)"
    r"|<?https?://[^\s\u3000-\u303f\uff00-\uffef]+"
)
_CHARACTER = regex.compile(r"\X")
_STRIDE = 128  # `\X` is quadratic in a run of flags


@dataclass
class _Fence:
    """Offsets of its opening line, its code, its closing line and its end; and what stands before each line."""

    start: int
    code: int
    closer: int
    end: int
    indent: str
    marker: str
    language: str


@dataclass
class _Table:
    """Offsets of its header, its first row and its end."""

    start: int
    rows: int
    end: int


def split(text: str, limit: int, measure: Callable[[str], int] = len) -> list[str]:
    """Parts that each measure at most `limit`.

    A fence that spans a cut is closed there and opened again. A table is cut between rows, and its header is repeated.
    """
    if len(text) <= limit and measure(text) <= limit:
        return [text] if text.strip() else []
    blocks = _blocks(text)
    # A fenced block whose opening and closing lines would leave no room for code is cut like prose.
    fences = _fences(text, blocks)
    fences = [f for f in fences if measure(f"{f.indent * 3}{f.marker * 2}{f.language}\n\n") < limit * 0.75]
    tables = [table for table in _tables(text, blocks) if measure(text[table.start : table.rows]) < limit / 2]
    parts: list[str] = []
    start, reopen = 0, ""
    while start < len(text):
        window = text[start : start + limit + 1]  # a character never measures less than 1
        if measure(reopen + window) <= limit:
            parts.append(reopen + window)
            break
        room = limit - measure(reopen)
        while True:
            cut, fence = _step_back(
                _before_span(text, start, start + _cut(window, room, measure), limit), start, fences
            )
            cut, header = _between_rows(text, start, cut, tables)
            piece, mid_line = text[start:cut], text[cut - 1] != "\n"
            close = "\n" * mid_line + fence.indent + fence.marker if fence else ""
            excess = measure(reopen + piece + close) - limit
            if excess <= 0 or len(piece) == 1:
                break
            room = measure(piece) - excess
        parts.append(reopen + piece + close)
        if fence and cut < fence.closer:
            start, reopen = cut, f"{fence.indent}{fence.marker}{fence.language}\n{fence.indent * mid_line}"
        else:
            start, reopen = fence.end if fence else cut, header
    return [part for part in parts if part.strip()]


def _blocks(text: str) -> list[Token]:
    """Tables may cost too much to parse, and the fences are needed even then."""
    with_tables = _TABLES.read(text) if "|" in text else None
    return with_tables or (_BLOCKS.read(text) if "```" in text or "~~~" in text else None) or []


def _fences(text: str, tokens: list[Token]) -> list[_Fence]:
    if not tokens:
        return []
    lines = _line_starts(text)
    fences = []
    for token in tokens:
        if token.type == "fence" and token.map:
            first, after = token.map
            closer = min(after, first + 1 + len(re.findall(r".*\n|.+", token.content)))
            before = text[lines[first] : lines[first + 1]].partition(token.markup)[0]
            indent = re.sub(r"[^>\t]", " ", before)  # a list's marker is not repeated
            offsets = lines[first], lines[first + 1], lines[closer], lines[after]
            fences.append(_Fence(*offsets, indent, token.markup, token.info.strip()[:16]))
    return fences


def _line_starts(text: str) -> list[int]:
    return [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text)), len(text)]


def _tables(text: str, tokens: list[Token]) -> list[_Table]:
    spans = [token.map for token in tokens if token.type == "table_open" and token.map]
    lines = _line_starts(text) if spans else []
    return [_Table(lines[first], lines[first + 2], lines[after]) for first, after in spans]


def _between_rows(text: str, start: int, cut: int, tables: list[_Table]) -> tuple[int, str]:
    """Move a cut in a table back to the start of a row. Also returns the header that the next part needs."""
    index = bisect_right(tables, cut - 1, key=lambda table: table.start) - 1
    if index < 0 or cut >= (table := tables[index]).end:
        return cut, ""
    row = text.rfind("\n", start, cut) + 1
    if row > table.rows:
        return row, text[table.start : table.rows]
    return (table.start if table.start > start else cut), ""  # not even one row fits after the header


def _before_span(text: str, start: int, cut: int, limit: int) -> int:
    """Move a cut out of a code span, a link or a URL, if a part can hold that."""
    line = max(start, text.rfind("\n", start, cut) + 1)
    for span in _WHOLE.finditer(text, line, cut + limit):
        if span.end() > cut:
            return span.start() if start < span.start() < cut and len(span[0]) <= limit else cut
    return cut


def _step_back(cut: int, start: int, fences: list[_Fence]) -> tuple[int, _Fence | None]:
    """Move a cut out of a fence's opening and closing lines. Also returns the fence that it falls in."""
    index = bisect_right(fences, cut - 1, key=lambda fence: fence.start) - 1
    if index < 0 or cut >= (fence := fences[index]).end:
        return cut, None
    if cut <= fence.code and fence.start > start:
        return fence.start, None
    return (fence.closer if start < fence.closer < cut else cut), fence


def _cut(window: str, room: int, measure: Callable[[str], int]) -> int:
    """The best place to cut within `room`: after a paragraph, a line, a sentence, a word, or at least a character."""
    fits = max(1, bisect_right(range(1, len(window)), room, key=lambda size: measure(window[:size])))
    for pattern in _BREAKS:
        for end in reversed([match.end() for match in pattern.finditer(window, fits // 2, fits)]):
            if _last_character(window[end - 1 : end + 1]):  # no accent follows
                return end
    edge = 0
    while step := _last_character(window[edge : min(edge + _STRIDE, fits + 1)]):
        edge += step
    return edge or fits


def _last_character(text: str) -> int:
    """Return where the text's last character starts, counting a letter with its accents, or an emoji, as one."""
    return max((match.start() for match in _CHARACTER.finditer(text)), default=0)
