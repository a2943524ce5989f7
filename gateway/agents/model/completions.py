"""Reads a chat completion, whole or streamed. An endpoint may send either, whichever was asked for."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import aiohttp

from ...channel.adapter import SHAPE_ERRORS
from ...channel.client import MAX_RESPONSE
from ...support.errors import AgentError
from ...support.jsonio import encode, read_json
from ..finish import FILE_TYPES, WHOLE
from ..remote import reported
from .prompt import is_object

MAX_TEXT = 1_000_000
SLICE = 8192  # bytes of a stream that are read before other tasks get the event loop
REST = 0.002  # seconds between slices; the store's thread needs the interpreter's lock too
DONE = b"[DONE]"
THOUGHTS = ("reasoning_content", "reasoning", "reasoning_details")
_TEXTS = {"text", "summary"}  # the fields of `reasoning_details` that are streamed in pieces
_LINE_END = re.compile(rb"\r\n|\n|\r(?!\Z)")


@dataclass
class Completion:
    pieces: list[str] = field(default_factory=list)
    refusal: str = ""
    finish: str = ""
    thought_apart: bool = False
    has_file: bool = False
    size: int = 0
    calls: list[dict[str, Any]] = field(default_factory=list)  # of tools, as the endpoint wants them back
    thoughts: dict[str, Any] = field(default_factory=dict)  # by their fields' names; they go back with the calls
    ended: str = ""  # the endpoint's own finish reason, whether or not there are calls
    model: str = ""  # as the endpoint names it
    tokens: tuple[int, int] | None = None  # in and out, if the endpoint has reported them
    _by_index: dict[int, dict[str, Any]] = field(default_factory=dict)

    @property
    def text(self) -> str:
        self.pieces = ["".join(self.pieces)]
        return self.pieces[0]

    def check(self, event: Any) -> None:
        """Raise the error that an answer or an event reports, if any."""
        if isinstance(event, dict) and (event.get("error") or event.get("object") == "error"):
            raise reported("the endpoint reported an error", event, 0 if self.pieces else 400)

    def add_text(self, text: str) -> None:
        self.pieces.append(text)
        self.size += len(text)
        if self.size + len(self.refusal) > MAX_TEXT:
            raise AgentError(f"the model wrote more than {MAX_TEXT:,} characters")

    def take(self, event: Any, *, streamed: bool) -> None:
        self.check(event)
        try:
            self.model = str(event.get("model") or self.model)[:100]
            self.tokens = _tokens(event.get("usage")) or self.tokens
            choices = [choice for choice in event.get("choices") or () if not choice.get("index")]
            if streamed and not choices:  # usage, or a filter's results
                return
            message = (
                (choices[0].get("delta") or choices[0].get("message") or {}) if streamed else choices[0]["message"]
            )
            content = message.get("content") or ""
            parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
            text = "".join(part["text"] for part in parts if part["type"] in ("text", "output_text"))
            self.refusal += message.get("refusal") or "".join(part.get("refusal", "") for part in parts)
            self.thought_apart |= bool(message.get("reasoning_content") or message.get("reasoning"))
            self.thought_apart |= any(part["type"] in ("thinking", "reasoning") for part in parts)
            self.has_file |= bool(message.get("images")) or any(part["type"] in FILE_TYPES for part in parts)
            self.ended = str(choices[0].get("finish_reason") or self.ended or ("" if streamed else "stop")).lower()
            self._take_thoughts(message, streamed)
            for piece in message.get("tool_calls") or ():
                self._take_call(piece, streamed)
        except SHAPE_ERRORS:
            raise AgentError("the endpoint's answer is not a chat completion; check base_url") from None
        self.add_text(text)
        if message.get("tool_calls") or message.get("function_call"):
            self.finish = "tool_calls"
        elif self.finish in ("", *WHOLE):
            self.finish = str(choices[0].get("finish_reason") or self.finish or ("" if streamed else "stop")).lower()

    def _take_thoughts(self, message: dict[str, Any], streamed: bool) -> None:
        for name in ("reasoning_content", "reasoning"):
            if isinstance(piece := message.get(name), str):
                known = self.thoughts.get(name, "")
                self.thoughts[name] = known + piece[: MAX_TEXT - len(known)]
        for detail in message.get("reasoning_details") or ():
            details = self.thoughts.setdefault("reasoning_details", [])
            self.size += len(str(detail.get("data", ""))) + 1
            if streamed and details and _continues(details[-1], detail):
                joined = {name: (details[-1].get(name) or "") + (detail.get(name) or "") for name in _TEXTS & {*detail}}
                details[-1] |= {name: value for name, value in detail.items() if value} | joined
            else:
                details.append(detail)

    def _take_call(self, piece: dict[str, Any], streamed: bool) -> None:
        """Add a piece of a tool call."""
        index, id, function = piece.get("index") or 0, str(piece.get("id") or ""), piece.get("function") or {}
        name, arguments = str(function.get("name") or ""), function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else encode(arguments).decode()
        call = self._by_index.get(index) if streamed else None
        if call is None or _begins_another(call, id, name, arguments):
            name = name or (call["function"]["name"] if call else "")
            call = {"id": id, "type": "function", "function": {"name": name, "arguments": ""}}
            self.calls.append(call)
            self._by_index[index] = call
        call["function"]["name"] = name or call["function"]["name"]
        so_far = call["function"]["arguments"]
        call["function"]["arguments"] = arguments if so_far == "{}" and arguments.strip() else so_far + arguments
        if "extra_content" in piece:  # Gemini's signature of its thoughts
            call["extra_content"] = piece["extra_content"]
        self.size += len(arguments) + 1


def _tokens(usage: Any) -> tuple[int, int] | None:
    given = usage if isinstance(usage, dict) else {}
    return counted(*(given.get(f"{name}_tokens") for name in ("prompt", "completion", "total")))


def counted(read: Any, written: Any, total: Any = 0) -> tuple[int, int] | None:
    """The tokens in and out. Some endpoints report zeros, and some count the model's reasoning only in the total."""
    read, written, total = (
        count if type(count) is int and 0 < count < 2**31 else 0 for count in (read, written, total)
    )
    return (read, max(written, total - read)) if read else None


def _begins_another(call: dict[str, Any], id: str, name: str, arguments: str) -> bool:
    """Whether a piece of a stream begins the next call. Some endpoints give no index or no id, or always the same."""
    known_name, so_far = call["function"]["name"], call["function"]["arguments"].rstrip()
    if name and ((id and id != call["id"]) or (known_name and name != known_name)):
        return True
    is_whole = so_far.endswith("}") and (name or so_far != "{}")  # some endpoints open each call with `{}`
    return bool(is_whole and arguments.lstrip().startswith("{") and is_object(so_far))


def _continues(last: dict[str, Any], detail: dict[str, Any]) -> bool:
    """Whether a streamed piece of `reasoning_details` belongs to the one before it. An encrypted one comes whole."""
    is_same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
    return is_same and "data" not in detail and not last.get("signature")


async def read_stream(response: aiohttp.ClientResponse, changed: Callable[[Completion], Awaitable[None]]) -> Completion:
    completion = Completion()
    async for name, event in read_events(response):
        if name == DONE:
            completion.finish = completion.finish or "stop"  # some servers give no reason
            completion.ended = completion.ended or "stop"
            break
        completion.take(event, streamed=True)
        await changed(completion)
    return completion


async def read_events(response: aiohttp.ClientResponse) -> AsyncIterator[tuple[bytes, Any]]:
    """The name and the JSON of each event. The mark with which some servers end a stream has the name `DONE`."""
    async for name, data in _events(response.content):
        if data == DONE:
            yield DONE, None
            return
        try:
            event = read_json(data)
        except ValueError:
            raise AgentError("the endpoint's stream holds an event that is not JSON") from None
        yield name, {"error": event} if name == b"error" and "error" not in event else event


async def _events(content: aiohttp.StreamReader) -> AsyncIterator[tuple[bytes, bytes]]:
    """Server-sent events. Older llama.cpp puts a failure in a field `error`, which a general parser drops."""
    name, data = b"", bytearray()
    async for line in _lines(content):
        field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        if field in (b"data", b"error"):
            data += value.strip() + b"\n"
            _check_size(data)
        if field in (b"event", b"error"):
            name = value.strip() if field == b"event" else field
        if not line:
            if event := bytes(data).strip():
                yield name, event
            name, data = b"", bytearray()


async def _lines(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """A stream's lines, and then a blank line that ends its last event."""
    begun, undecided = bytearray(), b""  # a carriage return may be half of a line's end
    while True:
        chunk = await content.read(SLICE)
        *ends, rest = _LINE_END.split(undecided + (chunk or b"\n\n"))
        for end in ends:
            yield bytes(begun) + end
            begun.clear()
        if not chunk:
            return
        undecided = b"\r" if rest.endswith(b"\r") else b""
        begun += rest.removesuffix(b"\r")
        _check_size(begun)
        if len(chunk) == SLICE:  # more has arrived, so `read` would not wait
            await asyncio.sleep(REST)


def _check_size(event: bytearray) -> None:
    if len(event) > MAX_RESPONSE:
        raise AgentError("the endpoint's stream holds an event that is too large")
