"""PDF files. Only ruled lines make a table. Other text keeps its layout, since gaps do not prove a column."""

import math
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from textwrap import dedent
from typing import Any

import pdfplumber
from pdfminer.pdfdocument import PDFEncryptionError
from pdfplumber.page import Page
from pdfplumber.utils.clustering import cluster_objects
from pdfplumber.utils.exceptions import PdfminerException
from pdfplumber.utils.pdfinternals import decode_text, resolve_all
from pdfplumber.utils.text import chars_to_textmap, dedupe_chars

from . import DAMAGED, PASSWORD, Unreadable, markdown
from .cut import Piece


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
    page = _without_doubles(page)
    characters, tops, tables = page.chars, [], []
    for table in sorted(page.find_tables() if characters else [], key=lambda table: table.bbox[1]):
        rows = table.extract(x_tolerance_ratio=0.15)
        if _is_grid(rows):
            tops.append(table.bbox[1])
            tables.append(markdown.table([[cell or "" for cell in row] for row in rows]))
            characters = [character for character in characters if not _in_cells(character, table)]
    bands: list[list[dict[str, Any]]] = [[] for _ in range(len(tables) + 1)]
    for character in characters:
        middle = (character["top"] + character["bottom"]) / 2
        # The library groups lines by their top, which would part a large total from its small label.
        bands[bisect(tops, middle)].append({**character, "top": middle})
    for above, band in zip(["", *tables], bands, strict=True):
        text = markdown.blocks([above, _laid_out(band)])
        yield re.sub(r"\(cid:\d+\)", "\ufffd", text)  # a character whose font does not say what it is


def _without_doubles(page: Any) -> Any:
    """Some programs print twice to make text bold. This goes line by line, since the library's time is quadratic."""
    kept = {id(character) for line in cluster_objects(page.chars, "doctop", 1) for character in dedupe_chars(line)}
    return page.filter(lambda item: item["object_type"] != "char" or id(item) in kept)


def _laid_out(characters: list[dict[str, Any]]) -> str:
    """Lines without their margins. Gaps inside a line stay, because they are all that shows an empty cell."""
    if not characters:
        return ""
    # Five points to a space is about a letter of body text. With more, long phrases would close the gap after them.
    layout = chars_to_textmap(characters, layout=True, x_density=5, x_tolerance_ratio=0.15, keep_blank_chars=True)
    return dedent("\n".join(line.rstrip() for line in layout.as_string.splitlines() if line.strip()))


def _is_grid(rows: list[list[str | None]]) -> bool:
    """Not a frame around text, and not an invoice that rules only its columns, whose amounts would share a cell."""
    stacked = any(sum(map(_is_amounts, row)) > 1 for row in rows)
    return len(rows) > 1 and len(rows[0]) > 1 and not stacked


def _is_amounts(cell: str | None) -> bool:
    return bool(cell and "\n" in cell and re.fullmatch(r"[\d\s.,%$€£¥￥-]+", cell))


def _in_cells(character: dict[str, Any], table: Any) -> bool:
    x, y = (character["x0"] + character["x1"]) / 2, (character["top"] + character["bottom"]) / 2
    return any(left <= x < right and top <= y < bottom for left, top, right, bottom in table.cells)
