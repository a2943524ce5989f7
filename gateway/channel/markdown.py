"""Reads Markdown at a cost in proportion to its length, whatever it holds."""

import re
from collections.abc import Collection
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.parser_inline import ParserInline
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

# A step is a token, or a place at which the parser tries its rules. Prose takes one for about five characters.
STEPS_PER_CHARACTER = 4
SPARE_STEPS = 500
MAX_STEPS = 200_000
MAX_PARAGRAPH = 50_000  # several inline rules copy the rest of the paragraph at each step


class _TooDense(Exception):
    pass


class _Budget:
    def __init__(self, text: str) -> None:
        self._left = min(MAX_STEPS, SPARE_STEPS + STEPS_PER_CHARACTER * len(text))

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0:
            raise _TooDense


class _Tokens(list[Token]):
    """One rule can make any number of tokens: a table fills every short row with empty cells."""

    def __init__(self, budget: _Budget) -> None:
        self._budget = budget

    def append(self, token: Token) -> None:
        self._budget.spend()
        super().append(token)


def _count_blocks(state: StateCore) -> None:
    state.env["budget"].spend(state.src.count("\n"))
    state.tokens = _Tokens(state.env["budget"])


def _count_spans(state: StateCore) -> None:
    for token in state.tokens:
        if token.type == "inline":
            if len(token.content) > MAX_PARAGRAPH:
                raise _TooDense
            token.children = _Tokens(state.env["budget"])


def _count_step(state: Any, *position: Any) -> bool:
    state.env["budget"].spend()
    return False


class _Inline(ParserInline):
    def skipToken(self, state: StateInline) -> None:
        """Each unclosed `[` skips through all that follows it."""
        _count_step(state)
        super().skipToken(state)


class Markdown(MarkdownIt):
    """A markdown-it parser that gives up on text that would take too long. Call `read`, not `parse`."""

    def __init__(
        self, preset: str = "commonmark", options: dict[str, Any] | None = None, without: Collection[str] = ()
    ) -> None:
        super().__init__(preset, options)
        self.inline = _Inline()
        self.configure(preset, options)
        self.core.ruler.before("block", "count_blocks", _count_blocks)
        self.core.ruler.before("inline", "count_spans", _count_spans)
        self.block.ruler.before("table", "count_step", _count_step, {"alt": ["paragraph", "blockquote", "list"]})
        self.inline.ruler.before("text", "count_step", _count_step)
        self.disable([*without, *(["count_spans"] if "inline" in without else [])])

    def read(self, text: str) -> list[Token] | None:
        """The text's tokens, or None if they would cost too much."""
        try:
            return self.parse(text, {"budget": _Budget(text)})
        except _TooDense:
            return None

    def read_whole(self, text: str) -> list[Token] | None:
        """As `read`, but also None if the tokens would lack some of the text."""
        tokens = self.read(text)
        deepest = self.options["maxNesting"] // 2  # markdown-it drops what lies deeper than twice this
        return None if tokens is None or _reaches(deepest, tokens) or _drops_cells(text, tokens) else tokens


def _reaches(level: int, tokens: list[Token]) -> bool:
    return any(token.level >= level or (token.children and _reaches(level, token.children)) for token in tokens)


def _drops_cells(text: str, tokens: list[Token]) -> bool:
    """Whether a table has a row longer than its header, as `a || b` in a cell makes it."""
    tables = [token.map for token in tokens if token.type == "table_open" and token.map]
    lines = re.split(r"\r\n?|\n", text) if tables else []
    for first, after in tables:
        rows = (line.strip("> \t").removeprefix("|").removesuffix("|") for line in lines[first + 1 : after])
        rule, *widths = (len(re.findall(r"(?<!\\)\|", row)) for row in rows)
        if max(widths, default=0) > rule:
            return True
    return False
