"""Markdown in WhatsApp's formatting."""

from markdown_it.tree import SyntaxTreeNode as Node

from ..markup import markup_in, parser

_MARKS = {"strong": "*", "em": "_", "s": "~"}


def to_whatsapp(text: str) -> str:
    return _blocks(Node(parser.parse(text)), "\n\n") if markup_in(text) else text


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
            marker = f"{node.info}. " if node.info else "- "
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


def _inline(node: Node, open_marks: str = "") -> str:
    mark = _MARKS.get(node.type, "")
    inner = "".join(_inline(child, open_marks + mark) for child in node.children)
    match node.type:
        case "text":
            return node.content
        case "softbreak" | "hardbreak":
            return "\n"
        case "code_inline":
            return f"`{node.content}`"
        case "link" | "image":
            url = str(node.attrs.get("href") or node.attrs.get("src") or "")
            return inner or url if url in ("", inner, f"mailto:{inner}") or not inner else f"{inner} ({url})"
    if mark and _inside_word(node):  # as in 2*3*4, where the stars were meant
        return f"{node.markup}{inner}{node.markup}"
    return inner if mark in open_marks else f"{mark}{inner}{mark}"


def _inside_word(node: Node) -> bool:
    before = node.previous_sibling.content[-1:] if node.previous_sibling else ""
    return node.type == "em" and before.isascii() and before.isalnum()
