"""Keeps an event's words from becoming markup when an agent passes them on, since a reply is read as Markdown.

Several platforms would show an escaping backslash, so a character that could act is replaced by its full-width twin.
In a URL such a character is percent-escaped instead, so that the link still leads to the same place.
"""

import re
from typing import Any

from ..inline import before_stray_bracket

MAX_TEXT = 4000
MAX_FIELD = 300  # characters of one field in a summary
MAX_URL = 2000  # characters that a URL may add to a text that is cut short
_TO_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # controls, and changes of direction
_MARKUP = re.compile(
    r"""(?P<kept>https?://\[[0-9A-Fa-f:]+\]:)                        # an IPv6 host, before its port
      | ^(?: \#(?=\#*(?:\ |$)) | > | [-+=:|](?=[-=:|\ ]|$) )         # a heading, quote, list, rule or table
      | (?<=\])[(:]                                                  # the target of a link or a picture
      | <(?![\d\ =]|$) | <(?=\S*@)                                   # a tag, a mention or an address
      | (?<!\ )\* | \*(?!\ ) | ` | (?<![^\W_])_ | _(?![^\W_]) | ~(?=~) | (?<!\ )(?<!^)~
      | &(?=\#?\w+;) | \\(?![^\W_])                                  # an entity or an escape
    """,
    re.VERBOSE,
)
_URL = re.compile(
    r"(?P<origin>https?://(?:\[[0-9A-Fa-f:]+\])?[\w.:@%-]*)(?P<rest>[/?#][^\s<>\u3000-\u303f\uff00-\uffef]*)"
)
_MARKUP_IN_URL = re.compile(r"""[][(){}'"`*~|\\^]|(?<![^\W_])_|_(?![^\W_])|&#?\w+;""")
_TO_PERCENT = {ord(character): f"%{ord(character):02X}" for character in "[](){}'\"`*~|\\^_;"}
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")


def as_plain_text(text: str) -> str:
    return "\n".join(_plain_line(line) for line in shortened(text, MAX_TEXT).splitlines()).strip()


def one_line(value: Any, limit: int = MAX_FIELD) -> str:
    """A text or a number on one line, so that it cannot pose as a further line of a summary.

    A long text keeps its last words too, since that is where a log or a report says how it ended.
    """
    text = " ".join(str(value).split()) if type(value) in (str, int, float) else ""
    if len(text) <= limit * 4 // 3:
        return text
    start = shortened(text, limit)
    end = text[max(len(start), len(text) - limit // 3) :]
    return f"{start} {end.partition(' ')[2] or ('' if end.isascii() else end)}".rstrip()


def shortened(text: str, limit: int) -> str:
    """Cut a text at `limit`, or after the URL that stands there."""
    for url in _URL.finditer(text, 0, limit + MAX_URL):
        if url.start() < limit <= url.end() < limit + MAX_URL:
            return text if url.end() == len(text) else f"{text[: url.end()]} …"
    return text if len(text) <= limit else f"{text[:limit]}…"


def _escaped_url(found: re.Match[str]) -> str:
    """The punctuation, brackets and quotation marks that belong to the sentence around the URL are left as they are."""
    before = found.string[: found.start()]
    rest = before_stray_bracket(found["rest"])
    if before.endswith(("'", '"', "`")):
        rest = rest.partition(before[-1])[0]
    opened = "".join(mark for mark in "'\"`*_~" if f" {mark}" in f" {before}")
    rest = rest.rstrip(f".,;:!?{opened}")
    escaped = _MARKUP_IN_URL.sub(lambda mark: mark[0].translate(_TO_PERCENT), rest)
    return found["origin"] + escaped + found["rest"][len(rest) :]


def _plain_line(line: str) -> str:
    line = " ".join(_INVISIBLE.sub("", line).split())  # an indented line would be code
    line = _URL.sub(_escaped_url, line)
    line = _NUMBERED.sub(lambda found: found[1] + found[2].translate(_TO_FULL_WIDTH), line)
    return _MARKUP.sub(lambda found: found["kept"] or found[0].translate(_TO_FULL_WIDTH), line)
