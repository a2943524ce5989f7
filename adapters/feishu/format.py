"""Markdown as Feishu shows it. It has no escape for a tag, so one is broken with a full-width character."""

import re
from collections.abc import Callable, Iterator

from markdown_it.token import Token

from ..markup import is_web_link, lines_of, parse

_MENTION = re.compile(r"<(?=\s*at[\s>/])", re.IGNORECASE)
_TEXT_TAG = re.compile(r"<(?=/?[abius](\s[^<>]*)?>)", re.IGNORECASE)  # those that a text message obeys
_IN_PROSE = re.compile(
    r"""(?P<code>(?<![`\\])(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`))
      | <(?P<autolink>https?://[^\s<>]+)>
      | (?P<image>!)?\[(?P<label>[^\[\]]*)\]\(\s*<?(?P<url>[^\s<>()]+)(?P<end>>?\))?
      | (?P<tag><)(?=/?[A-Za-z][^<>]*>)""",
    re.VERBOSE | re.DOTALL,
)


def with_fences_at_margin(text: str) -> str:
    """Feishu sees a fence only at the start of a line, not in a list or a quote."""
    lines = lines_of(text)
    for token in reversed(parse(text) if "```" in text or "~~~" in text else []):
        if token.type == "fence" and token.map and (before := lines[token.map[0]].partition(token.markup)[0]):
            marker = [before.rstrip()] if before.strip(" \t>") else []
            code = token.content.removesuffix("\n")
            lines[slice(*token.map)] = [*marker, f"{token.markup}{token.info}", code, token.markup]
    return "\n".join(lines)


def as_text(text: str) -> str:
    return _without_mentions(_TEXT_TAG.sub("＜", text))


def as_markdown(text: str, tokens: list[Token]) -> str:
    return _without_mentions("\n".join(_map_prose(text, tokens, lambda prose: _IN_PROSE.sub(_inert, prose))))


def _without_mentions(text: str) -> str:
    """In code too: that Feishu leaves a mention there alone is not documented."""
    return re.sub(r"@(?=_all\b)", "＠", _MENTION.sub("＜", text))


def _map_prose(text: str, tokens: list[Token], change: Callable[[str], str]) -> Iterator[str]:
    """Each paragraph, heading and table row changed, and all else as it is."""
    lines, done = lines_of(text), 0
    for token in tokens:
        if token.type in ("inline", "tr_open", "code_block") and token.map and token.map[0] >= done:
            yield from lines[done : token.map[0]]
            yield change("\n".join(lines[slice(*token.map)]))
            done = token.map[1]
    yield from lines[done:]


def _inert(found: re.Match[str]) -> str:
    if found["url"]:  # a picture must have been uploaded, so one from elsewhere becomes a link
        label = _IN_PROSE.sub(_inert, found["label"]) or found["url"]
        link = f"[{label}]({found['url']}" if is_web_link(found["url"]) else f"{label} ({found['url']}"
        return link + ")" * bool(found["end"])
    return found["code"] or found["autolink"] or "＜"
