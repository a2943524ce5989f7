"""Markdown in WhatsApp's formatting."""

import re

from markdown_it.tree import SyntaxTreeNode as Node

from ..layout import MARKS, Layout, target_of
from ..markup import markup_of, parse

_URL = re.compile(r"://|\bwww\.")
_FIRST_URL = re.compile(r"(https?://|www\.)\S+\s*")


def to_whatsapp(text: str) -> str:
    tokens = parse(text)
    formatted = _LAYOUT.write(tokens) if markup_of(tokens) else text
    # Deep quotes and lists repeat their marks on every line, and each part of a reply is a message that Meta may bill.
    return formatted if len(formatted) <= 2 * len(text) + 100 else text


def _bold(node: Node) -> str:
    return _marked(_inline(node, "*"), "*")


def _marked(text: str, mark: str) -> str:
    """Wrap text in a formatting mark. A URL at either end stays outside, or the mark would become part of it."""
    before = after = ""
    while first := _FIRST_URL.match(text):
        before, text = before + first[0], text[first.end() :]
    while _URL.search(word := text.rpartition(" ")[2].rpartition("\n")[2]):
        kept = text.removesuffix(word).rstrip()
        text, after = kept, text[len(kept) :] + after
    return f"{before}{mark}{text}{mark}{after}" if text else before + after


def _inline(parent: Node, open_marks: str = "") -> str:
    """A URL is kept apart from a mark before it, and from Chinese that follows its closing bracket."""
    pieces: list[str] = []
    last = parent
    for node in parent.children:
        if span := _span(node, open_marks):
            touches = _FIRST_URL.match(span) if last.type in MARKS else last.type == "link" and span[0] > "~"
            pieces.append(f" {span}" if touches and pieces else span)
            last = node
    return "".join(pieces)


def _span(node: Node, open_marks: str) -> str:
    mark = MARKS.get(node.type, "")
    inner = _inline(node, open_marks + mark)
    match node.type:
        case "text" | "text_special" | "url":
            return node.content
        case "softbreak" | "hardbreak":
            return "\n"
        case "code_inline":
            gap = " " * (node.content[0] == "`" or node.content[-1] == "`")
            return f"```{gap}{node.content}{gap}```" if "`" in node.content else f"`{node.content}`"
        case "link" | "image":
            url = target_of(node)
            return inner or url if url in ("", inner, f"mailto:{inner}") or not inner else f"{inner} ({url})"
    return inner if mark in open_marks else _marked(inner, mark)


_LAYOUT = Layout(inline=_inline, bold=_bold)
