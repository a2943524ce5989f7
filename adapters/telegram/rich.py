"""A `rich_message` as Markdown-like text. The app's editor sends one for lists, tables and the like."""

from collections.abc import Iterable
from typing import Any

from gateway import Attachment

from ..readable import marked, run_together
from . import media
from .entities import Bot, Entity, moment

Node = dict[str, Any]

MAX_DEPTH = 50  # each level of a list or a quote copies the text within it
_AROUND = {"strikethrough": "~~{}~~", "code": "`{}`", "subscript": "_({})", "superscript": "^({})"}
_TARGETS = ("url", "email_address", "phone_number", "bank_card_number")
_QUOTES = ("blockquote", "expandable_blockquote", "pullquote")
_PLAIN = ("paragraph", "footer", "thinking", "details", "collage", "slideshow", "buttons", "map")
_READ = ("summary", "text", "blocks", "buttons", "caption", "credit")  # by `_parts`


def as_entity(node: Node) -> Entity:
    """An inline node as the entity that it would be in an ordinary text."""
    kind = str(node.get("type"))
    if kind == "mention":
        return Entity(kind, -1, -1, f"@{node.get('username', '').removeprefix('@')}", node)
    shown = node.get("text")
    return Entity(kind, -1, -1, shown if isinstance(shown, str) else node.get("bot_command", ""), node)


def _lines(parts: Iterable[str]) -> str:
    return "\n".join(filter(None, parts))


class Reader:
    """Reads one message. `files` gathers its media, and a marker in the text shows where each stood."""

    def __init__(self, bot: Bot | None) -> None:
        self._bot = bot
        self.files: list[Attachment] = []

    def media(self, holder: Node) -> str:
        files = media.file_in(holder)
        self.files += files
        markers = [f"[{file.kind}: {file.name}]" if file.name else f"[{file.kind}]" for file in files]
        return " ".join(filter(None, (*markers, media.described(holder))))

    def blocks(self, blocks: list[Node], depth: int = 0) -> str:
        if depth > MAX_DEPTH:
            raise ValueError("the blocks are nested too deeply")
        return _lines(self._block(block, depth + 1) for block in blocks)

    def _block(self, block: Node, depth: int) -> str:
        match kind := block["type"]:
            case "anchor":
                return ""
            case "divider":
                return "---"
            case "mathematical_expression":
                return f"$${block['expression']}$$"
            case "heading":
                return f"{'#' * min(block.get('size', 1), 6)} {self._inline(block['text'])}"
            case "pre":
                return f"```{block.get('language', '')}\n{self._inline(block['text'])}\n```"
            case "list":
                return _lines(self._item(item, depth) for item in block["items"])
            case "table":
                return _lines([self._inline(block.get("caption")), *map(self._row, block["cells"])])
        text = self._parts(block, depth)
        if kind in _QUOTES:
            return "> " + text.replace("\n", "\n> ")
        if kind in _PLAIN or kind in block:  # a block of media has a field that is named after it
            return text or ("" if kind in _PLAIN else marked(kind, block[kind]))
        return _lines([marked(kind, {name: block[name] for name in block if name not in _READ}), text])

    def _parts(self, block: Node, depth: int) -> str:
        """All that blocks have in common, in the order in which the app shows it."""
        caption = block.get("caption") or {}
        credit = self._inline(block.get("credit") or caption.get("credit"))
        return _lines(
            [
                self._inline(block.get("summary")),
                self._inline(block.get("text")),
                self.media(block),
                self.blocks(block.get("blocks", []), depth),
                " ".join(map(self.button, block.get("buttons", []))),
                self._inline(caption.get("text")),
                credit and f"— {credit}",
            ]
        )

    def _item(self, item: Node, depth: int) -> str:
        box = ("[x] " if item.get("is_checked") else "[ ] ") if item.get("has_checkbox") else ""
        return f"{item.get('label') or '-'} {box}" + self.blocks(item["blocks"], depth).replace("\n", "\n  ")

    def _row(self, cells: list[Node]) -> str:
        return f"| {' | '.join(map(self._cell, cells))} |"

    def _cell(self, cell: Node) -> str:
        text = self._inline(cell.get("text")).replace("|", "\\|").replace("\n", " ")
        spans = {"columns": cell.get("colspan", 1), "rows": cell.get("rowspan", 1)}
        return text + "".join(f" [spans {count} {what}]" for what, count in spans.items() if count > 1)

    def button(self, button: Node, depth: int = 0) -> str:
        link = f" ({button['url']})" if "url" in button else ""
        return f"[button: {self._inline(button['text'], depth)}{link}]"

    def _inline(self, text: Any, depth: int = 0) -> str:
        if depth > MAX_DEPTH:
            raise ValueError("the text is nested too deeply")
        if isinstance(text, list):
            return run_together(self._inline(piece, depth + 1) for piece in text)
        return self._span(text, depth + 1) if isinstance(text, dict) else str(text or "")

    def _span(self, node: Node, depth: int) -> str:
        entity = as_entity(node)
        if self._bot and entity.is_mention_of(self._bot):
            return ""
        if self._bot and entity.is_command_for(self._bot):
            return entity.text.partition("@")[0]
        match entity.kind:
            case "anchor":
                return ""
            case "custom_emoji":
                return str(node["alternative_text"])
            case "mathematical_expression":
                return f"${node['expression']}$"
            case "button":
                return self.button(node["button"], depth)
            case "date_time":
                return f"{self._inline(node['text'], depth)} ({moment(node['unix_time'])})"
        if "text" not in node:
            return marked(entity.kind, node)
        text = _AROUND.get(entity.kind, "{}").format(self._inline(node["text"], depth))
        target = node.get(entity.kind) if entity.kind in _TARGETS else None
        return f"{text} ({target})" if target and target != text else text
