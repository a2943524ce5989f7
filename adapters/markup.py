"""Parses an agent's Markdown for the built-in adapters, without ever dropping any of its text."""

import html
import re
from collections.abc import Callable, Sequence

from markdown_it import rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from gateway import Host, Markdown, Retry

from .inline import for_chat

QUICK_TO_READ = 500  # characters; parsing more on the event loop could delay acks
_PLAIN = {"url", "paragraph_open", "paragraph_close", "inline", "text", "text_special", "softbreak", "hardbreak"}
_PROSE = re.compile(
    r"[^\W\d_](?:[^\W_]|[,!?'，。！？、]|\.(?![^ ])| (?=\S)){0,500}"
)  # one line, with no mark and no URL
_OPEN = Token("paragraph_open", "p", 1, map=[0, 1], block=True)
_CLOSE = Token("paragraph_close", "p", -1, block=True)
# A mark with nothing after it, or a number such as a year, an amount or a code, which no list begins with.
_NO_BLOCK = re.compile(r"(?:#+|>+|[-+*]|\d+[.)])[ \t]*$|(?:\d{4,9}|0\d{1,8})[.)]")
_CODE_SPAN = re.compile(r"(?<!`)(`{1,3})[^`\n]++\1")
_PIPE = "\ufdd0"  # a noncharacter, which hides a `|` in code from the table rule

BlockRule = Callable[[StateBlock, int, int, bool], bool]


class _Verbatim(Markdown):
    def validateLink(self, url: str) -> bool:
        """Accept only a target that looks like a URL, so that `handlers[name](request)` stays text."""
        return bool(re.search(r":|^www\.", url)) and super().validateLink(url)

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


class _Page(Markdown):
    def validateLink(self, url: str) -> bool:
        return is_web_link(url)


def _unless_text(rule: BlockRule) -> BlockRule:
    """Keeps a block rule from a line such as `125000.` or `#`, whose text would otherwise become an empty marker."""

    def guarded(state: StateBlock, line: int, end: int, silent: bool) -> bool:
        is_text = _NO_BLOCK.match(state.src, state.bMarks[line] + state.tShift[line], state.eMarks[line])
        return not is_text and rule(state, line, end, silent)

    return guarded


# HTML and reference definitions stay text. A page shows no pictures: loading one would tell its host what the agent
# put in the URL.
_CHAT = [_Verbatim("js-default", without=["reference", "text_join", *more]) for more in ([], ["table"])]
_PAGE = [_Page("js-default", {"breaks": True}, ["reference", "image", *more]) for more in ([], ["table"])]
for _parser in (*_CHAT, *_PAGE):
    for_chat(_parser)
for _parser in _PAGE:
    for _name, _rule, _interrupts in (  # as in markdown-it's own table of rules
        ("blockquote", rules_block.blockquote, ["paragraph", "reference", "blockquote", "list"]),
        ("list", rules_block.list_block, ["paragraph", "reference", "blockquote"]),
        ("heading", rules_block.heading, ["paragraph", "reference", "blockquote"]),
    ):
        _parser.block.ruler.at(_name, _unless_text(_rule), {"alt": _interrupts})
_PAGE[0].add_render_rule(
    "url", lambda self, tokens, index, *_: '<a href="{0}">{0}</a>'.format(html.escape(tokens[index].content))
)


def parse(text: str, parsers: Sequence[Markdown] = _CHAT) -> list[Token]:
    """Parse Markdown. Returns no tokens if parsing would lose text or cost too much; send the text as it is then."""
    if _PROSE.fullmatch(text):  # most short replies; the parser would take as long as sending them does
        words = Token("inline", "", 0, map=[0, 1], level=1, content=text, block=True)
        words.children = [Token("text", "", 0, content=text)]
        return [_OPEN, words, _CLOSE]
    with_tables, without = parsers
    tokens = with_tables.read_whole(text)
    if tokens is None or _is_mostly_padding(text, tokens):
        return (without.read_whole(text) or []) if "|" in text else []
    return tokens


async def parse_to_send(text: str) -> list[Token]:
    """`parse`, off the event loop if the text is long."""
    if len(text) < QUICK_TO_READ:
        return parse(text)
    try:
        reading = Host.in_background(None, parse, text)
    except RuntimeError:
        raise Retry("this process can start no more threads") from None
    return await reading


def lines_of(text: str) -> list[str]:
    """Split a text into lines the way that a token's `map` counts them."""
    return re.split(r"\r\n?|\n", text)


def is_web_link(url: str) -> bool:
    """Whether a link is safe to keep. Other schemes can make the reader's client take an action."""
    return url.lower().startswith(("http://", "https://", "mailto:", "tel:"))


def markup_of(tokens: list[Token]) -> set[str]:
    """The kinds of markup, by markdown-it's token names; empty for plain prose."""
    return {token.type for token in flatten(tokens)} - _PLAIN


def to_html(text: str) -> str:
    hides_pipes = "|" in text and _PIPE not in text
    source = _CODE_SPAN.sub(lambda span: re.sub(r"(?<!\\)\|", _PIPE, span[0]), text) if hides_pipes else text
    if not (tokens := parse(source, _PAGE)):
        return as_written(text)
    if not any(token.content.strip() for token in flatten(tokens) if token.type != "inline"):  # as for `---` alone
        return f"<p>{html.escape(text)}</p>\n"
    _keep_numbers(tokens)
    for token in tokens:
        _unlink_within_links(token.children or [])
        if style := token.attrs.pop("style", None):  # a cell's alignment; the page's policy forbids inline styles
            token.attrs["align"] = str(style).removeprefix("text-align:")
    rendered = str(_PAGE[0].renderer.render(tokens, _PAGE[0].options, {}))
    return rendered.replace(_PIPE, "|") if hides_pipes else rendered


def _keep_numbers(tokens: list[Token]) -> None:
    """A browser counts a list's items itself, so give it each number that jumps. A repeated `1.` still counts up."""
    previous: dict[int, int] = {}  # by depth
    for token in tokens:
        if token.type == "ordered_list_open":
            previous.pop(token.level + 1, None)
        elif token.type == "list_item_open" and token.info:
            number, before = int(token.info), previous.get(token.level)
            if before is not None and number != before + 1 and not number == before == 1:
                token.attrs["value"] = number
            previous[token.level] = number


def _unlink_within_links(spans: list[Token]) -> None:
    """A bare URL in a link's label is only text, since links cannot nest."""
    depth = 0
    for span in spans:
        depth += (span.type == "link_open") - (span.type == "link_close")
        if depth and span.type == "url":
            span.type = "text"


def as_written(text: str) -> str:
    return f"<pre>{html.escape(text)}</pre>"


def flatten(tokens: list[Token]) -> list[Token]:
    return [token for block in tokens for token in (block, *(block.children or ()))]


def _is_mostly_padding(text: str, tokens: list[Token]) -> bool:
    """Whether tables have far more cells than were typed: the parser fills each short row with empty ones."""
    return sum(token.type == "td_open" for token in tokens) > 2 * (text.count("|") + text.count("\n"))
