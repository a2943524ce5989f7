"""A message's `content` as text and files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, product
from typing import Any

from gateway import read_json

from ..readable import marked, run_together, words
from .card_text import CardReader

FORWARDED = "[forwarded messages]"
_MENTION = re.compile(r"(@_user_\d+|@_all(?![A-Za-z0-9_]))( ?)")
_FENCE = re.compile(r"^ {0,3}(```|~~~)[^`\n]*$", re.MULTILINE)
_FILES = {"audio": "audio", "media": "video"}
_CARD_MENTION = re.compile(r"""<at id=["']?([\w-]{1,64})["']?></at>""")
_STYLES = {"code": "`", "lineThrough": "~~", "strikethrough": "~~"}  # those that change the meaning
_LABELS = {
    "share_chat": "shared chat",
    "share_user": "shared contact",
    "interactive": "card",
    "todo": "task",
    "vote": "poll",
    "hongbao": "red packet",
    "video_chat": "video call",
    "calendar": "calendar event",
    "general_calendar": "calendar event",
    "share_calendar_event": "calendar event",
}


def open_id(mention: dict[str, Any]) -> str:
    id = mention.get("id") or ""
    return str(id.get("open_id") or "" if isinstance(id, dict) else id)


@dataclass
class Content:
    bot: str | None  # the bot's id; mentions of the bot are left out
    text: str = ""
    files: list[tuple[str, str, str]] = field(default_factory=list)  # kind, key and name
    _names: dict[str, str] = field(default_factory=dict)  # of those mentioned, by placeholder and by id

    def read(self, kind: Any, encoded: str, mentions: Any) -> "Content":
        names = self._names = {"@_all": "@all"}
        for mention in mentions or ():
            id = open_id(mention)
            names[mention.get("key")] = names[id] = "" if id == self.bot else f"@{mention.get('name') or id}"
        # The children of a forward are not included, and its content may not be JSON.
        text = FORWARDED if kind == "merge_forward" else self._message(kind, read_json(encoded))

        def named(found: re.Match[str]) -> str:
            name, follows_word = names.get(found[1], found[1]), text[found.start() - 1 : found.start()].strip()
            return name + found[2] if name or follows_word else ""

        self.text = _MENTION.sub(named, text).strip()
        return self

    def _message(self, kind: Any, content: dict[str, Any]) -> str:
        match kind:
            case "text":
                text: str = content["text"]
                return text
            case "post":
                return self._post(content)
            case "interactive":
                return _CARD_MENTION.sub(lambda found: self._at(found[1]), CardReader(self._element).read(content))
            case "share_chat" | "share_user":
                return marked(_LABELS[kind], [content.get("chat_id"), content.get("user_id"), content])
            case "image" | "file" | "audio" | "media" if self._take_file(kind, content):
                return str(content.get("speech_to_text") or "")
        return self._other(kind, content)

    def _take_file(self, kind: Any, item: dict[str, Any]) -> bool:
        """Add an item's file to `files`, and return whether it has one. Stickers and folders cannot be downloaded."""
        if kind in ("sticker", "folder") or item.get("is_folder"):
            return False
        if key := item.get("file_key"):
            self.files.append((_FILES.get(kind, "file"), key, item.get("file_name") or ""))
        elif key := item.get("image_key"):
            self.files.append(("image", key, ""))
        return bool(key)

    def _other(self, kind: Any, item: dict[str, Any]) -> str:
        if kind == "todo" and isinstance(item.get("summary"), dict):
            item = item | {"summary": self._post(item["summary"]).strip()}
        if not self._take_file(kind, item) and kind not in ("sticker", "folder"):
            for inner in _nested(item):
                self._take_file(inner.get("tag"), inner)
        return marked("folder" if item.get("is_folder") else _LABELS.get(kind, kind), item)

    def _post(self, content: dict[str, Any]) -> str:
        """Read a rich-text post. It may be nested under a locale such as zh_cn, in two versions that can be blank."""
        bare = {"content", "content_v2", "title"} & content.keys()
        posts = [content] if bare else [item for item in content.values() if isinstance(item, dict)] or [content]
        post, lines = posts[0], []
        for post, version in product(posts, ("content", "content_v2")):
            paragraphs = post.get(version) or []
            lines = [
                *map(self._paragraph, [paragraphs] if all(isinstance(p, dict) for p in paragraphs) else paragraphs)
            ]
            if self.files or "".join(lines).strip():
                break
        files = post.get("files") or content.get("files") or ()
        marks = [self._other("file", file) for file in files if not self._take_file("file", file)]
        title = post.get("title") or next((other["title"] for other in posts if other.get("title")), "")
        return "\n".join([title, *lines, *marks])

    def _paragraph(self, elements: Any) -> str:
        """A code block or a rule takes lines of its own, even in the middle of a row."""
        lines = []
        for is_block, run in groupby(elements if isinstance(elements, list) else [elements], _is_block):
            pieces = [*map(self._element, run)]
            lines += pieces if is_block else [run_together(pieces)]
        return "\n".join(line.removesuffix("\n") if len(lines) > 1 else line for line in lines if line)

    def _element(self, element: Any) -> str:
        if not isinstance(element, dict):
            return " ".join(words(element))
        text = self._unstyled(element)
        for style, mark in _STYLES.items():
            if style in (element.get("style") or ()) and text.strip():
                text = text.replace(text.strip(), f"{mark}{text.strip()}{mark}", 1)
        return text

    def _unstyled(self, element: dict[str, Any]) -> str:
        text, tag = str(element.get("text") or ""), element.get("tag")
        match tag:
            case "text" | "md" | "markdown" | "lark_md" | "plain_text":
                return text or str(element.get("content") or "")
            case "a":
                href = element.get("href")
                return text or href or "" if href in (text, None, "") or not text else f"[{text}]({href})"
            case "at":
                return self._at(str(element.get("user_id")), element.get("user_name"))
            case "code_block":
                fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
                return f"{fence}{str(element.get('language') or '').lower()}\n{text.rstrip()}\n{fence}"
            case "emotion":
                return f"[{element.get('emoji_type')}]"
            case "hr":
                return "---"
            case "img" | "media" if self._take_file(tag, element):
                return ""
        return self._other(tag, element)

    def _at(self, who: str, name: Any = None) -> str:
        """`who` is an id, or a placeholder that `read` replaces."""
        if _MENTION.fullmatch(who) and (who in self._names or not name):
            return who
        return "" if who == self.bot else f"@{name}" if name else self._names.get(who, f"@{who}")


def _is_block(element: Any) -> bool:
    if not isinstance(element, dict):
        return False
    if element.get("tag") in ("md", "markdown", "lark_md"):
        return bool(_FENCE.search(str(element.get("text") or element.get("content"))))
    return element.get("tag") in ("code_block", "hr")


def _nested(item: Any) -> Iterator[dict[str, Any]]:
    for child in item.values() if isinstance(item, dict) else item if isinstance(item, list) else ():
        if isinstance(child, dict):
            yield child
        yield from _nested(child)
