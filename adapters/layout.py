"""Lays out Markdown's blocks as lines of text, for a chat that has only marks such as `*bold*`."""

from collections.abc import Callable
from dataclasses import dataclass

from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode as Node

MARKS = {"strong": "*", "em": "_", "s": "~"}
RULE = "―――"
_CODE_BREAK = "\0"  # so that no list or quote indents code; the parser lets no NUL through


def marker_of(item: Node, bullet: str = "-") -> str:
    """What stands before a list's item. A plus stays, since it may be meant, as in a diff."""
    return f"{item.info}. " if item.info else "+ " if item.markup == "+" else f"{bullet} "


def target_of(link: Node) -> str:
    """The URL of a link or a picture."""
    return str(link.attrs.get("href") or link.attrs.get("src") or "")


@dataclass(frozen=True, kw_only=True)
class Layout:
    inline: Callable[[Node], str]  # writes a paragraph or a cell
    bold: Callable[[Node], str]  # writes a heading or a header's cell
    code: Callable[[str], str] = str  # escapes a block of code
    bullet: str = "-"
    indent: int | None = None  # of an item's further lines; by default, its marker's width

    def write(self, tokens: list[Token]) -> str:
        return self._blocks(Node(tokens), "\n\n").replace(_CODE_BREAK, "\n")

    def _blocks(self, parent: Node, gap: str) -> str:
        return gap.join(map(self._block, parent.children))

    def _block(self, node: Node) -> str:
        match node.type:
            case "heading":
                return self.bold(node)
            case "fence" | "code_block":  # a language would show as code
                code = self.code(node.content.removesuffix("\n"))
                return f"```\n{code}\n```".replace("\n", _CODE_BREAK)
            case "blockquote":
                return "\n".join(f"> {line}".rstrip() for line in self._blocks(node, "\n\n").split("\n"))
            case "bullet_list" | "ordered_list":
                return self._blocks(node, "\n")
            case "list_item":
                marker = marker_of(node, self.bullet)
                return marker + self._blocks(node, "\n").replace("\n", "\n" + " " * (self.indent or len(marker)))
            case "table":
                head, *rows = (row.children for section in node.children for row in section.children)
                lines = [map(self.bold, head), *(map(self.inline, row) for row in rows)]
                return "\n".join(map(" | ".join, lines))
            case "hr":
                return RULE
        return self.inline(node)
