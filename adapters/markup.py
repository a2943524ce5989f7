"""An agent's Markdown, as the built-in adapters read it. No text may vanish in the reading."""

import html
import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

MAX_NESTING = 50  # markdown-it drops what lies deeper than twice this
_PLAIN = {"paragraph_open", "paragraph_close", "inline", "text", "text_special", "softbreak", "hardbreak"}


class _Verbatim(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


# HTML and reference definitions stay text. A page shows no pictures: loading one would tell its host what the agent
# put in the URL.
_CHAT = [_Verbatim("js-default").disable(["reference", "text_join", *more]) for more in ([], ["table"])]
_PAGE = [MarkdownIt("js-default", {"breaks": True}).disable(["reference", "image", *more]) for more in ([], ["table"])]


def parse(text: str, parsers: Sequence[MarkdownIt] = _CHAT) -> list[Token]:
    """Empty if the text is better left as it is."""
    with_tables, without = parsers
    tokens = with_tables.parse(text)
    if _drops_cells(text, tokens):
        tokens = without.parse(text)
    return tokens if all(token.level < MAX_NESTING for token in _all(tokens)) else []


def markup_in(text: str) -> set[str]:
    """The kinds of markup in a text, by markdown-it's token names; empty for plain prose."""
    return markup_of(parse(text))


def markup_of(tokens: list[Token]) -> set[str]:
    return {token.type for token in _all(tokens)} - _PLAIN


def to_html(text: str) -> str:
    tokens = parse(text, _PAGE)
    return str(_PAGE[0].renderer.render(tokens, _PAGE[0].options, {})) if tokens else f"<pre>{html.escape(text)}</pre>"


def _all(tokens: list[Token]) -> list[Token]:
    return [token for block in tokens for token in (block, *(block.children or ()))]


def _drops_cells(text: str, tokens: list[Token]) -> bool:
    """Whether a table has a row longer than its header, as `a || b` in a cell makes it."""
    lines = re.split(r"\r\n?|\n", text)
    for token in tokens:
        if token.type == "table_open" and token.map:
            rows = (
                line.strip("> \t").removeprefix("|").removesuffix("|")
                for line in lines[token.map[0] + 1 : token.map[1]]
            )
            rule, *widths = (len(re.findall(r"(?<!\\)\|", row)) for row in rows)
            if max(widths, default=0) > rule:
                return True
    return False
