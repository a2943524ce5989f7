"""`withdraw_request`, the gateway's own tool, with which a model takes back a request of its sender's."""

from functools import partial

from ....model.documents import Request, ToolCall
from ....runtime.run import Run
from ....support.jsonio import read_json
from ..prompt import Json
from .calls import outcome

NAME = "withdraw_request"
MOST_LISTED = 20
_PURPOSE = (
    "Withdraw one of the sender's requests that is still waiting for approval, so that it is never carried out. "
    "Call this as soon as the sender no longer wants it, or wants it changed. The open requests are:"
)


def offer(requests: dict[int, Request]) -> list[Json]:
    """Describe the tool, if the sender has an open request. `requests` is by their messages' numbers."""
    if not requests:
        return []
    ids = [str(id) for id in requests][-MOST_LISTED:]
    properties = {"request": {"type": "string", "enum": ids, "description": "The id of the request."}}
    parameters = {"type": "object", "properties": properties, "required": ["request"] if ids[1:] else []}
    function = {"name": NAME, "description": f"{_PURPOSE}\n{_listed(requests)}", "parameters": parameters}
    return [{"type": "function", "function": function}]


def _listed(requests: dict[int, Request]) -> str:
    return "\n".join([f"{id}: {request.tool} {request.arguments}" for id, request in requests.items()][-MOST_LISTED:])


async def make(run: Run, text: str, number: str) -> Json:
    result: Json = await run.read_named(f"{number} {NAME}", partial(_withdraw, run, text))
    run.note_call(ToolCall(number, NAME, "{}", result["state"], result["text"]))
    return result


async def _withdraw(run: Run, text: str) -> Json:
    requests = await run.open_requests()
    try:
        given = read_json(text.strip() or "{}")
    except ValueError:
        given = None
    named = str(given.get("request") or "") if isinstance(given, dict) else None
    match [id for id in requests if named in ("", str(id))]:
        case [id] if await run.withdraw_request(id):
            return outcome("done", f"Withdrawn, so it will not be done: {requests[id].tool} {requests[id].arguments}")
    if requests:
        return outcome("not_done", f"Nothing was withdrawn. Give one of these ids as `request`:\n{_listed(requests)}")
    return outcome("not_done", "Nothing was withdrawn: the sender has no open request here.")
