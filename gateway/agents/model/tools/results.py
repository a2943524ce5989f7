"""A tool's result, read from whatever its server sent. Reading never fails, since the tool has run. No I/O."""

from contextlib import suppress
from typing import Any, NamedTuple, Self

from ....support.jsonio import encode, read_json
from ..prompt import Json

MAX_PARTS = 1000
MAX_TEXT = 20_000  # characters; however they are escaped, they fit an action's result


class Result(NamedTuple):
    parts: list[Json]  # MCP's `content`
    data: Any  # MCP's `structuredContent`
    is_error: bool

    @classmethod
    def read(cls, sent: Json) -> Self:
        content = sent.get("content") or []
        found = content if isinstance(content, list) else [content]
        parts = [part if isinstance(part, dict) else text_part(_as_text(part)) for part in found[:MAX_PARTS]]
        if len(found) > MAX_PARTS:
            parts.append(text_part(f"[cut off after {MAX_PARTS:,} of {len(found):,} parts]"))
        return cls(parts, sent.get("structuredContent", sent.get("toolResult")), bool(sent.get("isError")))

    @property
    def text(self) -> str:
        """All of it that a model can read."""
        lines = [*map(describe, self.parts)]
        data = "" if self.data is None or _repeats(self.data, lines) else _as_text(self.data)
        words = _cut("\n".join(lines), MAX_TEXT - min(len(data), MAX_TEXT // 2))  # neither pushes the other out
        return "\n".join(filter(None, [words, _cut(data, max(MAX_TEXT // 2, MAX_TEXT - len(words)))])) or "[no output]"


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[:room]}\n[cut off after {room:,} of {len(text):,} characters]"


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def describe(part: Json) -> str:
    """A part as text. Of one that is not text, that is all its fields except its bytes."""
    inner = part["resource"] if isinstance(part.get("resource"), dict) else part
    if isinstance(text := inner.get("text"), str):
        return text
    has_bytes = "blob" in inner or part.get("type") in ("image", "audio")
    skipped = ("type", "_meta", "annotations", "icons", *(("blob", "data") if has_bytes else ()))
    fields = _as_text({name: value for name, value in inner.items() if name not in skipped})
    return f"[{str(part.get('type'))[:40]}{', left out' if has_bytes else ''}: {fields}]"


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def _repeats(data: Any, lines: list[str]) -> bool:
    """Whether the text says the same as the data. The Python SDK puts a value that is no object under `result`."""
    values = [*map(_parsed, lines)] if sum(map(len, lines)) <= 10 * MAX_TEXT else lines
    return data in values or any(data == {"result": form} for form in (lines, values, *lines[:1], *values[:1]))


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return read_json(text)
    return text
