"""What the gateway's own tools for a model have in common. They need no MCP server."""

from typing import Any, Protocol

from ....model.documents import CallState
from ....support.jsonio import read_json
from ..prompt import Json


class OwnTool(Protocol):
    name: str

    async def offer(self) -> Json | None:
        """Describe the tool for the model's next turn, if it can be used now."""

    async def make(self, given: Json, number: str) -> Json:
        """Make the call, tell the sender of it, and return its `outcome`. A later entry calls this again."""


def outcome(state: CallState, text: str, **more: Any) -> Json:
    """What became of a call, as its step stores it. `text` is what the model is told."""
    return {"state": state, "text": text, **more}


def function(name: str, description: str, properties: Json, required: list[str]) -> Json:
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def read_object(text: str) -> Json | None:
    try:
        given = read_json(text.strip() or "{}")
    except ValueError:
        return None
    return given if isinstance(given, dict) else None
