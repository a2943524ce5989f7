"""Markdown as Feishu shows it. It has no escape for a tag, so one is broken with a full-width character."""

import re
from collections.abc import Callable, Iterator

from markdown_it.token import Token

from gateway import Markdown, Mention

from ..markup import lines_of

_BLOCKS = Markdown("js-default", without=["inline", "reference"])
_MENTION = re.compile(r"<(?=\s*at[\s>/])", re.IGNORECASE)
_TEXT_TAG = re.compile(r"<(?=/?[abius](\s[^<>]*)?>)", re.IGNORECASE)  # those that a text message obeys
# Where a link's target begins, if it has a scheme that can make a client act, or escapes that could hide one
_ACTING_LINK = r"\](?=(?:\(|:)\s*<?(?!https?://|mailto:|tel:)[^\s/()]*(?::\S|&[#]|&colon))"
_IN_PROSE = re.compile(
    rf"""(?P<code>(?<![`\\])(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`))
      | <(?P<autolink>https?://[^\s<>]+)>
      | (?P<unlabelled>!?\[\](?=\())
      | (?P<image>!(?=\[.{{0,1000}}?\]\())
      | (?P<acting>{_ACTING_LINK})
      | (?P<tag><)(?=/?[A-Za-z][^<>]*>)""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def with_fences_at_margin(text: str) -> str:
    """Feishu sees a fence only at the start of a line, not in a list or a quote."""
    lines = lines_of(text)
    tokens = _BLOCKS.read(text) if re.search(r"```|~~~|    |\t", text) else None
    for token in reversed(tokens or []):
        if token.type == "code_block" and token.map and lines[token.map[0]][0].isspace() and "```" not in token.content:
            lines[slice(*token.map)] = ["```", token.content.removesuffix("\n"), "```"]
        if token.type == "fence" and token.map and (before := lines[token.map[0]].partition(token.markup)[0]):
            marker = [before.rstrip()] if before.strip(" \t>") else []
            code = token.content.removesuffix("\n")
            lines[slice(*token.map)] = [*marker, f"{token.markup}{token.info}", code, token.markup]
    return "\n".join(lines)


def as_text(text: str) -> str:
    return _without_mentions(re.sub(_ACTING_LINK, "] ", _TEXT_TAG.sub("＜", text), flags=re.IGNORECASE))


def as_markdown(text: str, tokens: list[Token]) -> str:
    return _without_mentions("\n".join(_map_prose(text, tokens, lambda prose: _IN_PROSE.sub(_inert, prose))))


def mention(person: Mention, *, in_card: bool = False) -> str:
    if not re.fullmatch(r"[\w-]+", person.id, re.ASCII):  # it is not one of Feishu's
        return f"@{person.name}"
    return f"<at id={person.id}></at>" if in_card else f'<at user_id="{person.id}"></at>'


def with_mentions(people: list[Mention], inert: str, *, in_card: bool = False) -> str:
    return "\n\n".join(filter(None, (" ".join(mention(person, in_card=in_card) for person in people), inert)))


def _without_mentions(text: str) -> str:
    """Disarm mentions, even in code, since Feishu does not document that it ignores them there."""
    return re.sub(r"@(?=_all\b)", "＠", _MENTION.sub("＜", text))


def _map_prose(text: str, tokens: list[Token], change: Callable[[str], str]) -> Iterator[str]:
    """Apply `change` to each paragraph, heading and table row, and yield the other lines unchanged."""
    lines, done = lines_of(text), 0
    for token in tokens:
        if token.type in ("inline", "tr_open", "code_block") and token.map and token.map[0] >= done:
            yield from lines[done : token.map[0]]
            yield change("\n".join(lines[slice(*token.map)]))
            done = token.map[1]
    yield from lines[done:]


def _inert(found: re.Match[str]) -> str:
    if found["image"] or found["unlabelled"]:  # Feishu shows only uploaded pictures, so this becomes a link
        return ""
    if found["autolink"]:  # add a space, or Chinese text after it would join the URL
        return found["autolink"] + " " * (found.string[found.end() : found.end() + 1] > "~")
    return found["code"] or ("] " if found["acting"] else "＜")
