"""PDF files. A PDF only places characters on a page, so tables are found from its ruled lines and from wide gaps."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from itertools import groupby
from typing import Any, NamedTuple

import pdfplumber
from pdfminer.pdfdocument import PDFEncryptionError
from pdfplumber.page import Page
from pdfplumber.utils.clustering import cluster_objects
from pdfplumber.utils.exceptions import PdfminerException
from pdfplumber.utils.pdfinternals import decode_text, resolve_all
from pdfplumber.utils.text import extract_words

from . import DAMAGED, PASSWORD, Unreadable, markdown
from .cut import Piece


class _Phrase(NamedTuple):
    left: float
    right: float
    text: str


class _Line(NamedTuple):
    """A line of text. A ruled table is a line with one phrase."""

    top: float
    phrases: list[_Phrase]


def parse(file: BytesIO) -> Iterator[Piece]:
    pages = _pages(file)
    held, has_text = [], False
    for number, page in enumerate(pages, 1):
        page = _upright(page)
        text = markdown.blocks([*_text(page), *_fields(page)])
        held.append(
            Piece(
                markdown.blocks([f"## Page {number}", text, _mark(page, bool(text))]) + "\n\n",
                f"from page {number:,} of {len(pages):,}",
            )
        )
        page.close()
        if has_text := has_text or bool(text):
            yield from held
            held.clear()
    if not has_text:
        raise Unreadable("it has no text, so it is probably a scan; send the original, or a copy with recognised text")


def _pages(file: BytesIO) -> list[Any]:
    try:
        pages = pdfplumber.open(file).pages
    except PdfminerException as error:
        if isinstance(error.__context__, PDFEncryptionError):
            raise Unreadable(PASSWORD) from None
        raise
    if not pages:
        raise Unreadable(DAMAGED)
    return pages


def _upright(page: Any) -> Any:
    """The page turned so that most of its text runs left to right. Otherwise words and numbers come out backwards."""
    turns = Counter(round(math.atan2(b, a) / (math.pi / 2)) for a, b, *_ in (each["matrix"] for each in page.chars))
    turn = max(turns, key=turns.__getitem__, default=0)
    if not turn:
        return page
    page.close()
    source = page.page_obj
    source.rotate = source.attrs["Rotate"] = (source.rotate + 90 * turn) % 360
    return Page(page.pdf, source, page.page_number)


def _mark(page: Any, has_text: bool) -> str:
    if not has_text:
        return markdown.not_read("Scanned page or drawing") if page.objects else "[Empty page]"
    if page.images:
        return markdown.not_read("Picture" if len(page.images) == 1 else f"{len(page.images)} pictures")
    return markdown.not_read("Drawing or chart") if len(page.curves) > 4 else ""


def _fields(page: Any) -> Iterator[str]:
    """What was typed into a form or a comment, and where links lead. These lie on top of the page's text."""
    for note in page.annots:
        field = note["data"]
        value = resolve_all(field.get("V")) if field.get("FT") else None
        if isinstance(value, bytes):
            value = decode_text(value)
        if value and not isinstance(value, dict):
            yield f"{note['title'] or 'Field'}: {getattr(value, 'name', value)}"
        elif note["uri"]:
            yield f"Link: {note['uri']}"
        elif note["contents"] and getattr(field.get("Subtype"), "name", "") != "Link":
            yield f"Comment: {note['contents']}"


def _text(page: Any) -> Iterator[str]:
    page = page.dedupe_chars()  # some programs print twice to make text bold
    characters, lines = page.chars, []
    for table in page.find_tables() if characters else []:
        rows = table.extract(x_tolerance_ratio=0.15)
        if _is_grid(rows):
            text = markdown.table([[cell or "" for cell in row] for row in rows])
            lines.append(_Line(table.bbox[1], [_Phrase(0, 0, f"\n{text}\n")]))
            characters = [character for character in characters if not _in_cells(character, table)]
    words = extract_words(characters, x_tolerance_ratio=0.15)
    for line in cluster_objects(words, lambda word: (word["top"] + word["bottom"]) / 2, 3):
        lines.append(_Line(line[0]["top"], _phrases(line)))
    for in_columns, group in groupby(sorted(lines), key=lambda line: len(line.phrases) > 1):
        run = [line.phrases for line in group]
        text = (
            _columns(run)
            if in_columns and len(run) > 1
            else "\n".join("   ".join(p.text for p in line) for line in run)
        )
        yield re.sub(r"\(cid:\d+\)", "\ufffd", text.strip("\n"))  # a character whose font does not say what it is


def _is_grid(rows: list[list[str | None]]) -> bool:
    """Not a frame around text, and not an invoice that rules only its columns, whose amounts would share a cell."""
    stacked = any(sum(map(_is_amounts, row)) > 1 for row in rows)
    return len(rows) > 1 and len(rows[0]) > 1 and not stacked


def _is_amounts(cell: str | None) -> bool:
    return bool(cell and "\n" in cell and re.fullmatch(r"[\d\s.,%$€£¥￥-]+", cell))


def _in_cells(character: dict[str, Any], table: Any) -> bool:
    x, y = (character["x0"] + character["x1"]) / 2, (character["top"] + character["bottom"]) / 2
    return any(left <= x < right and top <= y < bottom for left, top, right, bottom in table.cells)


def _phrases(words: list[dict[str, Any]]) -> list[_Phrase]:
    """Joins a line's words, except across a gap that is wider than the text is high."""
    phrases: list[_Phrase] = []
    for word in sorted(words, key=lambda word: word["x0"]):
        if phrases and word["x0"] - phrases[-1].right < word["height"]:
            phrases[-1] = _Phrase(phrases[-1].left, word["x1"], f"{phrases[-1].text} {word['text']}")
        else:
            phrases.append(_Phrase(word["x0"], word["x1"], word["text"]))
    return phrases


def _columns(lines: list[list[_Phrase]]) -> str:
    """A table without rules. The fullest line sets the columns, and a phrase goes to the one that it overlaps most."""
    columns = max(lines, key=len)
    rows = []
    for line in lines:
        cells = [""] * len(columns)
        for place, phrase in enumerate(line):
            overlaps = [min(phrase.right, column.right) - max(phrase.left, column.left) for column in columns]
            index = place if len(line) == len(columns) else overlaps.index(max(overlaps))
            cells[index] += f" {phrase.text}"
        rows.append(cells)
    return markdown.table(rows)
