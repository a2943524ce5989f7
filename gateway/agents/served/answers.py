"""What a client is told of a call, as MCP's result. No I/O."""

from mcp import types
from pydantic import TypeAdapter, ValidationError

from ...ledger.inbox.call_outcomes import CallOutcome
from ..model.prompt import Json
from ..model.tools.results import Result, describe, text_part

_PART: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)

CALL_AGAIN = "Call again with the same arguments to get the outcome; that does not make the call twice."
_TEXTS = {
    "waiting": f"Not done yet: it is waiting for a person's approval. {CALL_AGAIN} "
    "To take it back, call withdraw_request.",
    "queued": f"Not done yet: the tool's server cannot be reached, and the gateway keeps trying. {CALL_AGAIN}",
    "running": f"Not done yet: it is under way. {CALL_AGAIN}",
    "unknown": "It is unknown whether this was done. Do not try it in any other way; an operator must find out. "
    "Until then, calling again with the same arguments only repeats this answer.",
    "stopped": "Not done: the call was withdrawn or cancelled.",
    "failed": "Not done: the gateway could not make the call. An operator has been told, and may still retry it.",
    "erased": "The outcome of this call has been erased.",
    "done": "An operator has confirmed that this was done.",
}
_ARE_NO_ERRORS = ("done", "waiting", "queued", "running")


def refusal(text: str) -> types.CallToolResult:
    return passed_on(Result([text_part(text)], None, True))


def passed_on(result: Result, meta: Json | None = None) -> types.CallToolResult:
    """A result in a form that clients of both eras take."""
    data = None if result.data is None else _as_object(result.data)
    return types.CallToolResult(
        content=[*map(_valid, result.parts)], structured_content=data, is_error=result.is_error, _meta=meta
    )


def of_a_write(
    outcome: CallOutcome, whole: Result | None, *, is_repeat: bool, takes_again: bool
) -> types.CallToolResult:
    text = outcome.text or _TEXTS[outcome.state]
    result = whole or Result([text_part(text)], None, outcome.state not in _ARE_NO_ERRORS)
    if outcome.is_open:
        note = f"The call's id is {outcome.id}."
    elif is_repeat:
        note = f"This call was not made again: this is the outcome of the earlier call {outcome.id}."
        if takes_again and outcome.state in ("done", "error", "not_done", "stopped", "expired"):
            note += f' Only if you mean to do it a second time, add the argument again="{outcome.id}".'
    else:
        note = ""
    if is_repeat and result.data is not None:  # some clients show a model nothing else
        result = result._replace(data=_as_object(result.data) | {"once-gateway/note": note})
    meta = {"once-gateway/call": {"id": str(outcome.id), "state": outcome.state, "repeat": is_repeat}}
    return passed_on(result._replace(parts=[*result.parts, text_part(note)]) if note else result, meta)


def _as_object(data: object) -> Json:
    return data if isinstance(data, dict) else {"result": data}


def _valid(part: Json) -> types.ContentBlock:
    try:
        return _PART.validate_python(part)
    except ValidationError:
        return types.TextContent(text=describe(part))
