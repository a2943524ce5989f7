"""Markdown in WhatsApp's formatting."""

import re

from markdown_it.tree import SyntaxTreeNode as Node

from ..markup import markup_of, parse

_MARKS = {"strong": "*", "em": "_", "s": "~"}
_PATH_ESCAPES = ("\\\\", "\\.", "\\$", "\\%")


def to_whatsapp(text: str) -> str:
    tokens = parse(text)
    formatted = _blocks(Node(tokens), "\n\n") if markup_of(tokens) else text
    # Deep quotes and lists repeat their marks on every line, and each part of a reply is a message that Meta may bill.
    return formatted if len(formatted) <= 2 * len(text) + 100 else text


def _blocks(parent: Node, gap: str) -> str:
    return gap.join(_block(node) for node in parent.children)


def _block(node: Node) -> str:
    match node.type:
        case "heading":
            return _bold(node)
        case "fence" | "code_block":
            return f"```\n{node.content.removesuffix(chr(10))}\n```"
        case "blockquote":
            return "\n".join(f"> {line}".rstrip() for line in _blocks(node, "\n\n").split("\n"))
        case "bullet_list" | "ordered_list":
            return _blocks(node, "\n")
        case "list_item":
            marker = f"{node.info}. " if node.info else "+ " if node.markup == "+" else "- "
            return marker + _blocks(node, "\n").replace("\n", "\n" + " " * len(marker))
        case "table":
            head, *rows = (row for section in node.children for row in section.children)
            lines = [" | ".join(_bold(cell) for cell in head.children)]
            return "\n".join(lines + [" | ".join(_inline(cell) for cell in row.children) for row in rows])
        case "hr":
            return "―――"
    return _inline(node)


def _bold(node: Node) -> str:
    text = _inline(node, "*")
    return f"*{text}*" if text else ""


def _inline(parent: Node, open_marks: str = "") -> str:
    pieces = [""]
    for node in parent.children:
        pieces.append(_span(node, pieces[-1][-1:], open_marks))
    return "".join(pieces)


def _span(node: Node, before: str, open_marks: str) -> str:
    mark = _MARKS.get(node.type, "")
    inner = _inline(node, open_marks + mark)
    match node.type:
        case "text":
            return node.content
        case "text_special":  # the backslashes of a Windows path are not escapes
            return node.markup if node.markup in _PATH_ESCAPES else node.content
        case "softbreak" | "hardbreak":
            return "\n"
        case "code_inline":
            return f"`{node.content}`"
        case "link" | "image":
            url = str(node.attrs.get("href") or node.attrs.get("src") or "")
            return inner or url if url in ("", inner, f"mailto:{inner}") or not inner else f"{inner} ({url})"
    # The marks were meant as they are in 2**10 + 3**4, pkg/__init__.py and `rm *.py,*.js`.
    if mark and (re.match(r"[A-Za-z0-9/.]", before) or inner.startswith((".", "/"))):
        return f"{node.markup}{inner}{node.markup}"
    return inner if mark in open_marks else f"{mark}{inner}{mark}"
