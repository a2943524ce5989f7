"""`call_person`, with which a model hands its conversation over to the desk."""

from ....runtime.run import Run
from ..prompt import Json
from .own import function, outcome

_PURPOSE = (
    "Hand this conversation over to a person, if the sender asks for one or you cannot help. "
    "The sender is told so, and you get no further turn."
)
_PROPERTIES = {"reason": {"type": "string", "description": "What the person needs to know, in a sentence or two."}}


class CallPerson:
    name = "call_person"

    def __init__(self, run: Run) -> None:
        self._run = run

    async def offer(self) -> Json | None:
        return None if await self._run.is_handed_over() else function(self.name, _PURPOSE, _PROPERTIES, ["reason"])

    async def make(self, given: Json, number: str) -> Json:
        await self._run.call_person(str(given.get("reason") or ""))
        return outcome("done", "The conversation was handed over to a person.", is_last=True)
