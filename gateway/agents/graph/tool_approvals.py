"""The interrupts of LangChain's `HumanInTheLoopMiddleware`, in both of its modes."""

from typing import Any, NamedTuple

from ...support.errors import AgentError
from .interrupts import detail

_DEFAULT_DESCRIPTION = "\n\nTool: "  # what follows it only repeats the call
_REFUSED = "This was not approved, and was not done. Do not try it again unless you are asked to."


class AskedCall(NamedTuple):
    text: str
    allowed: list[str]

    @property
    def is_approval(self) -> bool:
        """Whether the person is asked for a yes. Otherwise their answer is used as the tool's result."""
        return "approve" in self.allowed or "respond" not in self.allowed

    def decision(self, answer: bool | str) -> dict[str, str]:
        if isinstance(answer, str):
            return {"type": "respond", "message": answer or "(No answer came.)"}
        kind = "approve" if answer else "reject"
        if kind not in self.allowed:
            raise AgentError(f"the tool was not called; add {kind!r} to its allowed_decisions")
        return {"type": kind} if answer else {"type": kind, "message": _REFUSED}


def is_batched(value: Any) -> bool:
    return isinstance(value, dict) and {"action_requests", "review_configs"} <= value.keys()


def tool_calls(value: Any, schema: Any, wording: str) -> list[AskedCall]:
    """Return the tool calls that an interrupt asks about. The list is empty for any other kind of interrupt."""
    if is_batched(value):
        pairs = zip(value["action_requests"], value["review_configs"], strict=True)
        return [AskedCall(_text(call, wording), review["allowed_decisions"]) for call, review in pairs]
    if not (isinstance(value, dict) and value.get("type") == "tool_approval"):
        return []
    schema = schema if isinstance(schema, dict) else {}
    only = schema.get("properties", {}).get("type", {}).get("const")
    allowed = [*schema.get("discriminator", {}).get("mapping", ())] or ([only] if only else ["approve", "reject"])
    return [AskedCall(_text(value, wording), allowed)]


def _text(call: dict[str, Any], wording: str) -> str:
    """Write the question for a call.

    Its arguments are always shown, since the graph's description may leave some out.
    """
    description = str(call.get("description") or "").partition(_DEFAULT_DESCRIPTION)[0]
    own = [] if description in ("", "Tool execution requires approval") else [description]
    arguments = call.get("args") or call.get("arguments") or {}
    return "\n\n".join([f"{wording} `{call['name']}`", *own, *(detail(*item) for item in arguments.items())])
