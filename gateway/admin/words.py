"""Compares what an operator types with what is stored, whatever the case, accents, width or spacing of either.

Text is folded when it is searched, and not when it is stored. So admission pays nothing, and old records need no index.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import chain

from ..store.base import NOT_ASCII

SHORTEST_PHONE = 7  # digits
SLICE = 2000  # characters for one call, in which no other thread runs; a run of accents costs its length squared
LONGEST_CUT = 64  # a longer word is not split into pieces

# Letters and punctuation that Unicode does not decompose, each with what a keyboard has in its place.
_PLAIN = dict(zip("ıøłđðħς‘’ʼ“”‐‑–—−。", "iolddhσ'''\"\"-----.", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
# Accents, the optional vowels of Hebrew and Arabic, and invisible characters. Other scripts' marks spell the word.
_MARKS = "\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u0670"
_INVISIBLE = "\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff"
_REPLACED = re.compile(f"[{''.join(_PLAIN)}{_MARKS}{_INVISIBLE}]")

_HAN = re.compile("[\u4e00-\u9fff]")
_UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]"  # Thai, Japanese, Chinese and Korean
_NUMBER = r"\(?\+?\d(?:[ ().-]{0,3}\d)*\)?"
_TERM = re.compile(rf"{_NUMBER}(?!\S)|\S+")
_PHONE = re.compile(rf"\d(?:[ ().-]{{0,3}}\d){{{SHORTEST_PHONE - 1},{SLICE}}}")
_CUT = re.compile(f"(?<={_UNSPACED})|(?={_UNSPACED})|(?= )")


def fold(text: str) -> str:
    """The text without case, accents or width: `José` becomes `jose`, and `Straße` becomes `strasse`."""
    if text.isascii():
        return text.lower()
    return "".join(_fold_slice(text[start : start + SLICE]) for start in range(0, len(text), SLICE))


def _fold_slice(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return unicodedata.normalize("NFC", _REPLACED.sub(lambda found: _PLAIN.get(found[0], ""), decomposed))


def _digits(number: str) -> str:
    return re.sub(r"\D", "", number.replace("(0)", ""))


def _searchable(fields: Iterable[str]) -> str:
    """The folded fields, and then each phone number in them without its punctuation."""
    text = "\n".join(map(fold, fields))
    return "\n".join([text, *(_digits(found[0]) for found in _PHONE.finditer(text) if not found[0].isdecimal())])


def _contains(text: str, piece: str) -> bool:
    """Whether the text contains the piece. A phone number may be typed with an extra 0 or 00 in front."""
    if piece in text:
        return True
    digits = _digits(piece).lstrip("0") if re.fullmatch(_NUMBER, piece) else ""
    return len(digits) >= SHORTEST_PHONE and digits in text


class _Term:
    """One word or number of a query. Its pieces may be in different fields, like the name and text in `赵小明退款`."""

    def __init__(self, text: str) -> None:
        self._text, self._is_number = text, bool(re.fullmatch(_NUMBER, text))
        self._shortest_piece = 1 if self._is_number else 2
        cuts = [found.start() for found in _CUT.finditer(text)] if len(text) <= LONGEST_CUT else []
        self._ends = [*(cut for cut in cuts if self._shortest_piece <= cut < len(text)), len(text)]

    @property
    def anchor(self) -> str:
        """The part of the term to scan for. It lies within one field, however the term is split."""
        piece = self._text if self._is_number else self._text[: self._ends[0]]
        if re.fullmatch(_NUMBER, piece):
            return max((group.lstrip("0") for group in re.findall(r"\d+", piece)), key=len) or "0"
        return piece

    def names(self, names: set[str], numbers: str) -> bool:
        if self._is_number and len(_digits(self._text)) >= SHORTEST_PHONE:
            return _contains(numbers, self._text)
        if re.search(_UNSPACED, self._text):
            return any(len(name) > 1 and (name in self._text or self._text in name) for name in names)
        return self._text in names

    def is_in(self, text: str) -> bool:
        starts = [0]  # the places up to which the term has been found
        for end in self._ends:
            pieces = (self._text[start:end].strip() for start in starts)
            if any((len(p) >= self._shortest_piece or p == self._text) and _contains(text, p) for p in pieces):
                starts.append(end)
        return starts[-1] == len(self._text)


@cache
def _han_variants() -> dict[str, str]:
    """The radicals and compatibility forms that stand for a Chinese character, as in text copied from a PDF."""
    blocks = chain(range(0x2E80, 0x3400), range(0xF900, 0xFB00), range(0x1F200, 0x1F300), range(0x2F800, 0x2FA20))
    variants: dict[str, str] = {}
    for variant in map(chr, blocks):
        for character in _HAN.findall(fold(variant)):
            variants[character] = variants.get(character, "") + variant
    return variants


class Words:
    """What an operator typed. Every term must be found, in any field and any order.

    The `anchor` is the part that is likely to be rarest. A search looks closely only at what holds the anchor.
    """

    def __init__(self, typed: str) -> None:
        text = " ".join(re.sub(r'(?<!\d),|,(?!\d)|、|(?<!\S)"|"(?!\S)', " ", fold(typed)).split())
        self._terms = [*map(_Term, _TERM.findall(text) or fold(typed).split() or typed.split())]
        self.anchor = max((term.anchor for term in self._terms), key=lambda part: len(part.encode()), default="")

    @property
    def needles(self) -> list[bytes]:
        """For `Store.scan`. A document whose text holds the anchor has at least one of these in its JSON."""
        if han := _HAN.findall(self.anchor):
            return [character.encode() for character in han[-1] + _han_variants().get(han[-1], "")]
        if not self.anchor.isascii():
            return [NOT_ASCII]
        if self.anchor.isdecimal() and len(self.anchor) >= 3:  # it may be stored with punctuation in it
            end = self.anchor[-4:]
            spaced = [f"{end[:at]}{mark}{end[at:]}" for at in range(1, len(end)) for mark in (" ", "-", ".", ") ")]
            return [NOT_ASCII, *(spelling.encode() for spelling in (end, *spaced))]
        return [NOT_ASCII, max(re.split(r'["\\\x00-\x1f]', self.anchor), key=len).encode()]

    def has_anchor(self, fields: Iterable[str]) -> bool:
        return self.anchor in (_searchable(fields) if self.anchor.isdecimal() else "\n".join(map(fold, fields)))

    @property
    def needles_of_any(self) -> list[bytes]:
        """For `Store.scan`, to find what holds any one of the terms."""
        return [*{NOT_ASCII, *(needle for term in self._terms for needle in Words(term.anchor).needles)}]

    def count_naming(self, name: str, ids: list[str]) -> int:
        """How many terms name this person. Each must do so in full, or `is` would name every Chris."""
        names = {*re.findall(r"\w+", fold(name)), *fold(name).split(), *map(fold, ids)}
        numbers = _searchable(ids)
        return sum(term.names(names, numbers) for term in self._terms)

    def are_in(self, fields: Iterable[str]) -> bool:
        text = _searchable(fields)
        return all(term.is_in(text) for term in self._terms)
