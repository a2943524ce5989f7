"""CSV that a spreadsheet shows as it was written. Left to itself, Excel runs formulas and rounds long ids."""

import asyncio
import csv
import io
import re
import unicodedata
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from datetime import datetime, tzinfo

from .views import View

LONGEST_CELL = 32_000  # in UTF-16 units; Excel lets what is past 32,767 spill into other cells
CUT = "… (cut here; `gateway audit --json` has all of it)"
_DRIVES_A_TERMINAL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LATER_FRAGMENT = re.compile(r"(?<=[;\n])[^;\n]+")
_NUMBER_OR_DATE = re.compile(r"[(.$¥€£]?\d[\d\s.,:/%)eE+-]*")
_SURVIVES_AS_A_NUMBER = re.compile(r"0|[1-9]\d{0,10}", re.ASCII)  # twelve digits are shown as 1.23457E+11


def _plain(text: str) -> Iterator[str]:
    """Normalises one character at a time, since a run of accents would cost its length squared."""
    return (plain for character in text for plain in unicodedata.normalize("NFKC", character))


def _starts_a_formula(text: str) -> bool:
    """Spaces, invisible characters and quotes before the sign do not hide it, and a full-width sign counts too."""
    visible = (c for c in _plain(text) if c != '"' and unicodedata.category(c)[0] not in "CZ")
    return next(visible, "") in ("=", "+", "-", "@", "\u2212")


def cell(text: str) -> str:
    """The text, with an apostrophe before it if a spreadsheet could take it for a formula, a number or a date."""
    text = text[: 2 * LONGEST_CELL + 1]  # still too long, even if every line break shrinks
    plain = text if text.isascii() else "".join(_plain(text))
    is_formula = _starts_a_formula(text) or text.startswith(("\t", "\r", "\n"))
    is_converted = _NUMBER_OR_DATE.fullmatch(plain.strip()) and not _SURVIVES_AS_A_NUMBER.fullmatch(text)
    text = _DRIVES_A_TERMINAL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    # Where Excel splits on semicolons, it ignores our quotes, so a semicolon or a line break starts a new cell.
    text = _LATER_FRAGMENT.sub(lambda found: f"'{found[0]}" if _starts_a_formula(found[0]) else found[0], text)
    if len(units := text.encode("utf-16-le")) > 2 * LONGEST_CELL:
        text = units[: 2 * LONGEST_CELL].decode("utf-16-le", "ignore") + CUT
    return f"'{text}" if is_formula or is_converted else text


def _line(values: Iterable[object]) -> bytes:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cell(str(value)) for value in values)
    return line.getvalue().encode()


async def lines(columns: Sequence[str], rows: AsyncIterator[View], zone: tzinfo | None) -> AsyncIterator[bytes]:
    """Yield the CSV line by line. Times are written in `zone`, or else in the machine's time zone."""
    yield "\ufeff".encode() + _line(columns)  # without this mark, Excel does not read UTF-8
    async for row in rows:
        time = datetime.fromisoformat(row["time"]).astimezone(zone).isoformat(timespec="seconds")
        yield await asyncio.to_thread(_line, [time if name == "time" else row[name] for name in columns])
