"""Converts between the gateway's messages, which have the form of chat completions, and Pydantic AI's.

A turn with calls is stored with a list of its parts, under `SIGNED`. That list is a stored format, and a later
version must still read it. Each part has a `type`, and those of these fields that it needs:

| `type` | Fields |
|---|---|
| `thought` | `text`, `id`, `signature`, and `raw`, the texts of reasoning that is not encrypted |
| `text` | `text`, `id`, `signature`, `phase` |
| `call` | `id`, `signature`. The name and the arguments are those of the next one in `tool_calls`. |
"""

from collections.abc import Iterator
from itertools import groupby

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model
from pydantic_ai.tools import ToolDefinition

from ....support.jsonio import encode
from ..prompt import SIGNED, Json
from .pictures import Pictures

# Our names for what the library keeps in a part's `provider_details`
_DETAILS = {"signature": "thought_signature", "raw": "raw_content", "phase": "phase"}


def tool(function: Json) -> ToolDefinition:
    """Never strict, because a strict schema makes every argument required and allows no others."""
    return ToolDefinition(
        name=function["name"],
        description=function.get("description"),
        parameters_json_schema=function["parameters"],
        strict=False,
    )


def conversation(
    messages: list[Json], model: Model, pictures: Pictures, no_signature: str | None
) -> list[ModelMessage]:
    """A thought that came without a signature gets `no_signature`."""
    converted: list[ModelMessage] = []
    names: dict[str, str] = {}  # of the tools, by their calls' ids
    for is_models, group in groupby(messages, lambda message: message["role"] == "assistant"):
        if not is_models:
            converted.append(ModelRequest([_told(message, names, pictures) for message in group]))
            continue
        for message in group:
            names |= {call["id"]: call["function"]["name"] for call in message.get("tool_calls", ())}
            parts = [*_said(message, model.system, no_signature)]
            converted.append(
                ModelResponse(
                    parts, model_name=model.model_name, provider_name=model.system, provider_url=model.base_url
                )
            )
    return converted


def _told(message: Json, names: dict[str, str], pictures: Pictures) -> ModelRequestPart:
    content = message["content"]
    if message["role"] == "system":
        return SystemPromptPart(content)
    if message["role"] == "tool":
        return ToolReturnPart(names[message["tool_call_id"]], content, message["tool_call_id"])
    if isinstance(content, str):
        return UserPromptPart(content)
    return UserPromptPart([one["text"] if "text" in one else pictures.mark(one["image_url"]["url"]) for one in content])


def _said(message: Json, provider: str, no_signature: str | None) -> Iterator[ModelResponsePart]:
    calls = message.get("tool_calls", [])
    texts = [{"type": "text", "text": message["content"]}] if message["content"] else []
    parts: list[Json] = message[SIGNED]["parts"] if SIGNED in message else [*texts, *({"type": "call"} for _ in calls)]
    unused = iter(calls)
    for part in parts:
        details = {theirs: part[ours] for ours, theirs in _DETAILS.items() if ours in part}
        own: Json = {"id": part.get("id"), "provider_name": provider, "provider_details": details or None}
        if part["type"] == "thought":
            yield ThinkingPart(part.get("text", ""), signature=part.get("signature", no_signature), **own)
        elif part["type"] == "call":
            call = next(unused)
            yield ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"], **own)
        elif part.get("text", "").strip() or part.keys() & {"id", "signature"}:  # Anthropic refuses a blank text
            yield TextPart(part.get("text", ""), **own)


def text(response: ModelResponse) -> str:
    """Neighbours with the same id are pieces of one text. Any other part, such as a search, begins a paragraph."""
    parts = (part for part in response.parts if not isinstance(part, ThinkingPart))
    groups = groupby(parts, lambda part: (part.id,) if isinstance(part, TextPart) else None)
    texts = ("".join(part.content for part in same if isinstance(part, TextPart)) for _, same in groups)
    return "\n\n".join(filter(None, texts))


def calls(response: ModelResponse) -> list[Json]:
    return [
        {"id": part.tool_call_id, "type": "function", "function": {"name": part.tool_name, "arguments": _given(part)}}
        for part in response.tool_calls
    ]


def _given(call: ToolCallPart) -> str:
    return call.args if call.args and isinstance(call.args, str) else encode(call.args or {}).decode()


def stored_parts(response: ModelResponse) -> list[Json]:
    stored = []
    for part in response.parts:
        own: Json
        if isinstance(part, ThinkingPart):
            own = {"type": "thought", "text": part.content, "signature": part.signature}
        elif isinstance(part, TextPart):
            own = {"type": "text", "text": part.content}
        elif isinstance(part, ToolCallPart):
            own = {"type": "call"}
        else:
            continue
        details = part.provider_details or {}
        own |= {"id": part.id} | {ours: details[theirs] for ours, theirs in _DETAILS.items() if theirs in details}
        stored.append({name: value for name, value in own.items() if value})
    return stored
