"""Plain text, and the tables that are saved as text: CSV and TSV."""

import csv
import re
import sys
from collections.abc import Iterator
from io import StringIO
from itertools import islice

import chardet

from . import Unreadable, markdown
from .cut import CHARACTERS, Piece

_SURE = 0.15  # below this confidence, chardet often takes one code page for another
_NOT_SURE = 'its encoding is unclear; save it as UTF-8 ("CSV UTF-8" in Excel), or as .xlsx or .docx'
_DELIMITERS = "\t;,|"  # a tie goes to the first: where semicolons divide cells, commas are in the numbers
_ONE_COLUMN = "\x1f"  # a delimiter that divides nothing
_MAY_BE_TABLES = ("", "txt", "dat", "bin", "xls", "xlsx")  # many systems export a CSV under Excel's name

csv.field_size_limit(sys.maxsize)


def decode(data: bytes) -> str | None:
    """The file's text, or None if it is not text."""
    found = chardet.detect(data, max_bytes=4 * CHARACTERS, prefer_superset=True)
    if found["confidence"] < _SURE:
        raise Unreadable(_NOT_SURE)
    return data.decode(found["encoding"], "replace") if found["encoding"] else None


def parse(text: str, extension: str) -> Iterator[Piece]:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if stated := re.match(r'"?sep=(.)"?[,;\t]*\n', text, re.IGNORECASE):
        return _table(text[stated.end() :], stated[1])
    delimiter = _delimiter(text[:CHARACTERS])
    if extension in ("csv", "tsv") or (extension in _MAY_BE_TABLES and _is_table(text[:CHARACTERS], delimiter)):
        return _table(text, delimiter)
    return _lines(text)


def _lines(text: str) -> Iterator[Piece]:
    last = text.count("\n") + (not text.endswith("\n"))
    for number, line in enumerate(StringIO(text[: 2 * CHARACTERS]), 1):
        yield Piece(line, f"from line {number:,} of {last:,}")
    yield Piece(text[2 * CHARACTERS :], f"the rest of its {last:,} lines")


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = (line[0] for line in re.finditer(r".*\n|.+", text))
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ((number, cells) for number, cells in enumerate(rows, 1) if any(map(str.strip, cells)))


def _widths(text: str, delimiter: str) -> list[int]:
    return [len(cells) for _, cells in islice(_rows(text, delimiter), 200)] or [1]


def _delimiter(text: str) -> str:
    """The delimiter that divides the most rows. `csv.Sniffer` gives up on ragged rows, and splits one column."""
    widths = {delimiter: _widths(text, delimiter) for delimiter in _DELIMITERS}
    shares = {delimiter: 1 - counts.count(1) / len(counts) for delimiter, counts in widths.items()}
    best = max(shares, key=shares.__getitem__)
    # Under a heading of one cell, `1,5` and `Lovelace, Ada` are one cell too.
    commas_in_cells = best == "," and widths[best][0] == 1 and max(widths[best]) == 2
    return _ONE_COLUMN if shares[best] < 0.5 or commas_in_cells else best


def _is_table(text: str, delimiter: str) -> bool:
    """Whether a text that is not called a table is too regular to be anything else."""
    widths = _widths(text, delimiter)
    regular = len(set(widths)) == 1 and min(len(widths), widths[0]) >= 2 and len(widths) * widths[0] >= 6
    return regular and not text.lstrip().startswith(("{", "[", "<", "|"))


def _table(text: str, delimiter: str) -> Iterator[Piece]:
    rows, size, last = [], 0, 0
    for last, cells in _rows(text, delimiter):
        if size <= CHARACTERS:
            rows.append((last, cells))
            size += len(markdown.row(cells, 0)) - 1
    width = max((len(cells) for _, cells in rows), default=0)
    for index, (number, cells) in enumerate(rows):
        write = markdown.row if index else markdown.header
        yield Piece(write(cells, width), f"from row {number:,} of {last:,}")
