"""`withdraw_request`, with which a model takes back a request or a reminder of its sender's."""

from functools import partial

from ....model.documents import Request
from ....runtime.run import Run
from ..prompt import Json
from .own import function, outcome

MOST_LISTED = 70
_PURPOSE = (
    "Withdraw one of the sender's requests that is still waiting for approval, or one of their reminders, so that it "
    "is never carried out. Call this as soon as the sender no longer wants it, or wants it changed. These are open:"
)


class Withdraw:
    name = "withdraw_request"

    def __init__(self, run: Run, *, has_reminders: bool) -> None:
        self._run, self._has_reminders = run, has_reminders
        self.requests: dict[int, Request] = {}  # by their messages' numbers, as last read

    async def _read(self) -> dict[int, Request]:
        self.requests = await self._run.open_requests() | (await self._run.reminders() if self._has_reminders else {})
        return self.requests

    async def offer(self) -> Json | None:
        if not (requests := await self._read()):
            return None
        ids = [str(id) for id in requests][-MOST_LISTED:]
        properties = {"request": {"type": "string", "enum": ids, "description": "The id of the request."}}
        return function(self.name, f"{_PURPOSE}\n{_listed(requests)}", properties, ["request"] if ids[1:] else [])

    async def make(self, given: Json, number: str) -> Json:
        result: Json = await self._run.read_named(f"{number} {self.name}", partial(self._withdraw, given))
        return result

    async def _withdraw(self, given: Json) -> Json:
        requests, named = await self._read(), str(given.get("request") or "")
        match [id for id in requests if named in ("", str(id))]:
            case [id] if await self._run.withdraw_request(id):
                request = requests[id]
                return outcome("done", f"Withdrawn, so it will not be done: {request.tool} {request.arguments}")
        if requests:
            return outcome(
                "not_done", f"Nothing was withdrawn. Give one of these ids as `request`:\n{_listed(requests)}"
            )
        return outcome("not_done", "Nothing was withdrawn: the sender has no open request here.")


def _listed(requests: dict[int, Request]) -> str:
    return "\n".join([f"{id}: {request.tool} {request.arguments}" for id, request in requests.items()][-MOST_LISTED:])
