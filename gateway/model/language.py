"""Tells from a text's script whether its writer should get notices in Chinese or in English."""

import re
from operator import itemgetter
from typing import Literal

Language = Literal["en", "zh", "both"]
LanguageSetting = Literal["auto", "en", "zh", "both"]

OPENING = 200  # characters that are looked at, so that a long message costs no more than a short one

_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_KANA_OR_HANGUL = re.compile("[\u3041-\u3096\u30a1-\u30fa\uff66-\uff9d\u1100-\u11ff\u3131-\u318e\uac00-\ud7a3]")
_PIECE = re.compile(
    rf"""
    `+[^`]*`* | \[[^\]]*\] | :\w+: | (?<!\S)@\S+    # code, a placeholder such as [image], an emoji's name, a mention
    | (?<![!-~])[!-~]*[0-9/@_][!-~]*                # a number, a question's code, a command, a link, an address
    | (?i:ok)(?![a-z])                              # people write it in every language
    | ([{_HAN}] | [^\W\d_{_HAN}]{{2,}})             # all that counts: a Chinese character, or a word
    """,
    re.VERBOSE,
)
_counted = itemgetter(1)  # of a match of `_PIECE`
_starts_with_a_word = re.compile(r"[A-Za-z][a-z]{2,}(?: |\Z)").match
_is_chinese = re.compile(f"[{_HAN}]").match


def language_of(text: str) -> Language | None:
    """Chinese if the text has more Chinese characters than other words, and English if it has fewer.

    None if that does not decide, as for a text with no words. Japanese and Korean get English, as other languages do.
    """
    text = text[:OPENING]
    if text.isascii():  # most messages are, and then the first word decides
        return "en" if _starts_with_a_word(text) or any(map(_counted, _PIECE.finditer(text))) else None
    pieces = [*filter(None, _PIECE.findall(text))]
    if _KANA_OR_HANGUL.search("".join(pieces)):
        return "en"
    # A word with a capital is taken for a name, such as a product's, unless it starts the text.
    counted = [piece for place, piece in enumerate(pieces) if place == 0 or piece == piece.lower()]
    lead = sum(1 if _is_chinese(piece) else -1 for piece in counted)
    return "zh" if lead > 0 else "en" if lead < 0 else None
