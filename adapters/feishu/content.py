"""A message's `content` as text and files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gateway import SHAPE_ERRORS, read_json

from ..readable import marked, words

FORWARDED = "[forwarded messages]"
_MENTION = re.compile(r"(@_user_\d+|@_all)( ?)")
_FILES = {"audio": "audio", "media": "video"}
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
    bot: str | None  # its mentions are left out
    text: str = ""
    files: list[tuple[str, str, str]] = field(default_factory=list)  # kind, key and name

    def read(self, kind: Any, encoded: str, mentions: Any) -> "Content":
        names = {"@_all": "@all"}
        for mention in mentions or ():
            names[mention.get("key")] = "" if open_id(mention) == self.bot else f"@{mention.get('name')}"
        # The children of a forward are not included, and its content may not be JSON.
        text = FORWARDED if kind == "merge_forward" else self._message(kind, read_json(encoded))
        self.text = _MENTION.sub(lambda m: (name := names.get(m[1], m[1])) and name + m[2], text).strip()
        return self

    def _message(self, kind: Any, content: dict[str, Any]) -> str:
        match kind:
            case "text":
                text: str = content["text"]
                return text
            case "post":
                return self._post(content)
            case "interactive":
                return _card(content)
            case "share_chat" | "share_user":
                return marked(_LABELS[kind], [content.get("chat_id"), content.get("user_id"), content])
            case "image" | "file" | "audio" | "media" if self._take_file(kind, content):
                return str(content.get("speech_to_text") or "")
        return self._other(kind, content)

    def _take_file(self, kind: Any, item: dict[str, Any]) -> bool:
        """Feishu serves no sticker and no folder."""
        if kind in ("sticker", "folder") or item.get("is_folder"):
            return False
        if key := item.get("file_key"):
            self.files.append((_FILES.get(kind, "file"), key, item.get("file_name") or ""))
        elif key := item.get("image_key"):
            self.files.append(("image", key, ""))
        return bool(key)

    def _other(self, kind: Any, item: dict[str, Any]) -> str:
        self._take_file(kind, item)
        return marked("folder" if item.get("is_folder") else _LABELS.get(kind, kind), item)

    def _post(self, content: dict[str, Any]) -> str:
        post = content  # or it is under a locale such as zh_cn
        if not {"content", "content_v2", "title"} & content.keys():
            post = next((item for item in content.values() if isinstance(item, dict)), content)
        paragraphs = post.get("content") or post.get("content_v2") or []
        if all(isinstance(paragraph, dict) for paragraph in paragraphs):
            paragraphs = [paragraphs]
        lines = [post.get("title") or "", *map(self._paragraph, paragraphs)]
        files = post.get("files") or content.get("files") or ()
        return "\n".join(lines + [self._other("file", file) for file in files if not self._take_file("file", file)])

    def _paragraph(self, elements: Any) -> str:
        return "".join(map(self._element, elements if isinstance(elements, list) else [elements]))

    def _element(self, element: Any) -> str:
        if not isinstance(element, dict):
            return " ".join(words(element))
        text = self._unstyled(element)
        if "lineThrough" in (element.get("style") or ()) and text.strip():  # the one style that changes the meaning
            return text.replace(text.strip(), f"~~{text.strip()}~~", 1)
        return text

    def _unstyled(self, element: dict[str, Any]) -> str:
        text, tag = str(element.get("text") or ""), element.get("tag")
        match tag:
            case "text" | "md":
                return text
            case "a":
                href = element.get("href")
                return text or href or "" if href in (text, None, "") or not text else f"[{text}]({href})"
            case "at":
                who = str(element.get("user_id"))  # an id, or a placeholder
                if _MENTION.fullmatch(who):
                    return who
                return "" if who == self.bot else f"@{element.get('user_name') or who}"
            case "code_block":
                return f"```{str(element.get('language') or '').lower()}\n{text.rstrip()}\n```"
            case "emotion":
                return f"[{element.get('emoji_type')}]"
            case "hr":
                return "---"
            case "img" | "media" if self._take_file(tag, element):
                return ""
        return self._other(tag, element)


def _card(content: dict[str, Any]) -> str:
    """A newer card has only a notice in `elements`, and itself in `user_dsl`. Feishu serves none of its pictures."""
    try:
        card = read_json(content["user_dsl"]) if isinstance(content.get("user_dsl"), str) else content["user_dsl"]
    except SHAPE_ERRORS:
        card = content
    return f"[card] {'; '.join(_card_words(card))}".rstrip()


def _card_words(item: Any) -> Iterator[str]:
    if isinstance(item, list):
        for child in item:
            yield from _card_words(child)
    elif isinstance(item, dict):
        if item.get("tag") == "img":
            yield "[image]"
        for name, value in item.items():
            if isinstance(value, str) or name in ("behaviors", "config", "rows", "options"):
                shown = [[*row.values()] for row in value] if name == "rows" and isinstance(value, list) else None
                yield from words(shown or {name: value})
            elif name != "value":  # of a button, and not shown
                yield from _card_words(value)
