"""Markdown where DingTalk renders all of it, and plain text otherwise. No `at` is sent, so neither pings anyone."""

import html
import re
from urllib.parse import unquote

from markdown_it.token import Token

from ..markup import flatten, is_web_link, markup_of

# A click on such a link makes the user's client send a text as them.
_SPEAKS_FOR_USER = re.compile(r"(dtmd|dingtalk(?=:\S.*(?:content=|dtmd|jumprobot))):", re.IGNORECASE)
_NOT_RENDERED = {"fence", "code_block", "table_open"}
_TAG = re.compile(r"<[A-Za-z/!?]")


def body(text: str, tokens: list[Token]) -> tuple[str, dict[str, str]]:
    """The message type and its content."""
    hidden_link = _SPEAKS_FOR_USER.search(unquote(html.unescape(text)).replace("\\", ""))
    markup, text = markup_of(tokens), _SPEAKS_FOR_USER.sub(r"\1：", text)
    if not markup or markup & _NOT_RENDERED or hidden_link or any(map(_would_change, flatten(tokens))):
        return "text", {"content": text}
    title = text.strip().splitlines()[0].strip("#>*_- ")[:30] or "…"
    return "markdown", {"title": title, "text": text.replace("\n", "  \n")}


def _would_change(token: Token) -> bool:
    """DingTalk's Markdown swallows tags, and knows no code spans."""
    match token.type:
        case "link_open":
            href = str(token.attrs["href"])
            return not (is_web_link(href) or href.startswith("dingtalk:"))
        case "code_inline":
            return bool(re.search(r"[<*~\[\\&]|\b_|_\b", token.content))
        case "url":
            return bool(re.search(r"\*|\b_|_\b", token.content))
        case "text":
            return bool(_TAG.search(token.content) or re.search(r"\*\S+\*|__\w+__", token.content))
    return False
