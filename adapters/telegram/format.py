"""Markdown as plain text with entities. No `parse_mode` is used, so no character of a text can be taken for markup."""

import re
from typing import Any, NamedTuple

from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode as Node

from gateway import Mention

from ..layout import RULE, marker_of, target_of
from ..markup import markup_of

Entity = dict[str, Any]

MAX_ENTITIES = 100  # Telegram ignores any more
_STYLES = {"strong": "bold", "em": "italic", "s": "strikethrough"}
# Telegram finds mentions in any text, after it has dropped some invisible characters. An email address is none.
_AT = re.compile(r"@(?<![A-Za-z0-9]@)(?![ \n])")
_APP_LINK = re.compile(r":(?<=\btg:)(?=//|user)", re.IGNORECASE)
_USERNAME = re.compile(r"@\w{4,32}", re.ASCII)


class Formatted(NamedTuple):
    text: str
    entities: list[Entity] = []


def units(text: str) -> int:
    """A text's length as Telegram counts it."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def inert(text: str) -> str:
    """The text with no mention in it. Telegram has no escape, so a full-width character stands in."""
    return _APP_LINK.sub("：", _AT.sub("＠", text))


def mention(person: Mention) -> str:
    """What shows of a mention."""
    return person.id if _USERNAME.fullmatch(person.id) else inert(person.name)


def forms(source: str, tokens: list[Token], people: list[Mention], room: int) -> list[Formatted]:
    """The ways to show a reply, best first. The last is the Markdown as it was written, with no entity to refuse."""
    head, mentions = _mentions(people, before_text=bool(source))
    plain = head + inert(source)
    found = [Formatted(plain, mentions), *([Formatted(plain)] if mentions else [])]
    if not markup_of(tokens) and plain == head + source:
        return found
    writer = _Writer(head, mentions)
    writer.blocks(Node(tokens), "\n\n")
    text, entities = writer.text, writer.entities
    if len(entities) > MAX_ENTITIES:  # links and code carry meaning, and styles can be spared
        entities = [entity for entity in entities if entity["type"] not in _STYLES.values()]
    best = Formatted(text, sorted(entities, key=lambda entity: (entity["offset"], -entity["length"])))
    fits = text[len(head) :].strip() and units(text) <= room and len(entities) <= MAX_ENTITIES
    return [best, *found] if fits and best not in found else found


def _mentions(people: list[Mention], before_text: bool) -> tuple[str, list[Entity]]:
    line, entities = "", []
    for person in people:
        line += " " if line else ""
        if re.fullmatch(r"[0-9]{1,19}", person.id):
            user = {"id": int(person.id), "is_bot": False, "first_name": person.name}
            entities.append(_entity("text_mention", units(line), units(mention(person)), user=user))
        line += mention(person)
    return f"{line}\n\n" if line and before_text else line, entities


def _entity(kind: str, offset: int, length: int, **fields: Any) -> Entity:
    return {"type": kind, "offset": offset, "length": length, **fields}


class _Writer:
    """Walks a Markdown tree. Telegram lets code hold no other entity, so a mention there is only text."""

    def __init__(self, head: str, mentions: list[Entity]) -> None:
        self.text, self.entities = head, [*mentions]
        self._at = units(head)
        self._styled: dict[str, Entity] = {}  # the latest entity of each style

    def _write(self, text: str, styles: frozenset[str] = frozenset()) -> None:
        start, self._at = self._at, self._at + units(text)
        self.text += text
        for style in sorted(styles) if text else ():
            last = self._styled.get(style)
            if last and last["offset"] + last["length"] == start:
                last["length"] = self._at - last["offset"]
            else:
                self._styled[style] = _entity(style, start, self._at - start)
                self.entities.append(self._styled[style])

    def _mark(self, kind: str, start: int, **fields: Any) -> None:
        """All that has been written since `start`."""
        if self._at > start:
            self.entities.append(_entity(kind, start, self._at - start, **fields))

    def blocks(self, parent: Node, gap: str, indent: str = "") -> None:
        for index, node in enumerate(parent.children):
            self._write(gap + indent if index else "")
            self._block(node, indent)

    def _block(self, node: Node, indent: str) -> None:
        start = self._at
        match node.type:
            case "fence" | "code_block":
                self._write(node.content.removesuffix("\n"))
                language = re.match(r"[\w+#.-]{1,32}", node.info.strip(), re.ASCII)
                self._mark("pre", start, **({"language": language[0]} if language else {}))
            case "blockquote":
                self.blocks(node, "\n\n", indent)
                if not _is_within(node, "blockquote"):  # Telegram's quotes do not nest
                    self._mark("blockquote", start)
            case "bullet_list" | "ordered_list" | "table" | "thead" | "tbody":
                self.blocks(node, "\n", indent)
            case "list_item":
                self._write(marker_of(node))
                self.blocks(node, "\n", indent + "  ")
            case "tr":
                self.blocks(node, " | ")
            case "hr":
                self._write(RULE)
            case _:
                self._span(node, frozenset(["bold"] if node.type in ("heading", "th") else []))

    def _span(self, node: Node, styles: frozenset[str]) -> None:
        start = self._at
        match node.type:
            case "softbreak" | "hardbreak":
                self._write("\n", styles)
            case "code_inline" if not _is_within(node, "link", "image"):
                self._write(node.content)
                self._mark("code", start)
            case "text" | "text_special" | "code_inline" | "url":
                self._write(shown := inert(node.content), styles)
                if node.type == "url" and shown != node.content and not _is_within(node, "link", "image"):
                    self._mark("text_link", start, url=node.content)  # as in https://example.com/@ada
            case "link" | "image":
                self._link(node, styles)
            case _:
                for child in node.children:
                    self._span(child, styles | {_STYLES[node.type]} if node.type in _STYLES else styles)

    def _link(self, node: Node, styles: frozenset[str]) -> None:
        """Only a web link hides behind its label. Any other could mention someone, or make the app act."""
        url, start, written = target_of(node), self._at, len(self.text)
        for child in node.children:
            self._span(child, styles)
        label = self.text[written:].strip()
        is_web = re.match(r"(?i)https?://[\w-]+(\.[\w-]+)+(?![^/:?#])", url) and not _is_within(node, "link", "image")
        if not label:
            self._write(inert(url), styles)
        elif url and not is_web and inert(url) not in (label, f"mailto:{label}"):
            self._write(f" ({inert(url)})", styles)
        if is_web:
            self._mark("text_link", start, url=url)


def _is_within(node: Node, *kinds: str) -> bool:
    return node.parent is not None and (node.parent.type in kinds or _is_within(node.parent, *kinds))
