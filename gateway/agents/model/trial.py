"""For `check --live`: a real exchange with the model, in which no tool is called, to find out what must change."""

from collections.abc import Callable
from dataclasses import replace

from ...model.documents import ToolCall, Turn
from ...support.errors import AgentError
from ..base import ModelReport
from ..remote import BadRequest, Spent, Unreachable
from . import prompt
from .asking import Asker
from .completions import Completion
from .dialects import Api
from .prompt import Json

TOOL = "check_connection"
_PARAMETERS = {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]}
_OFFER = {
    "type": "function",
    "function": {"name": TOOL, "description": "Checks the connection.", "parameters": _PARAMETERS},
}
_GREETING = "This is a test of the connection. Answer with one word."
_ORDER = f'This is a test of the connection. Call the tool {TOOL} with the note "test", and then answer with one word.'
_RESULT = "The connection works."
_EARLIER = Turn(0, _ORDER, "Works.", calls=[ToolCall("1.1", TOOL, '{"note": "test"}', "done", _RESULT)])
_BY_STATUS = {401: "check api_key", 403: "check api_key", 404: "check base_url and model", 405: "check base_url"}


class Trial:
    def __init__(self, asker: Asker, read: Callable[[Completion], Json], tools: list[Json] | None, api: Api) -> None:
        """`read` turns a completion into the model's message, as for a real run. `tools` is None if it has none."""
        self._asker, self._read, self._tools, self._api = asker, read, tools, api

    async def report(self, model: str) -> ModelReport:
        try:
            if self._tools is None:
                await self._turn(_GREETING, [])
                return ModelReport(model)
            return await self._with_tools(model, [_OFFER, *self._tools])
        except AgentError as error:
            return ModelReport(model, _explained(error, _advice(error)))

    async def _with_tools(self, model: str, tools: list[Json]) -> ModelReport:
        try:
            turn = await self._turn(_ORDER, tools)
        except (BadRequest, Unreachable) as error:
            await self._turn(_GREETING, [])
            return ModelReport(model, _explained(error, await self._what_helps(tools)))
        if "tool_calls" not in turn:
            return ModelReport(model, doubt="it was asked to call a tool, and did not; check that it supports tools")
        exchange = prompt.with_results(turn, [_RESULT] * len(turn["tool_calls"]), [])
        try:
            await self._turn(_ORDER, tools, exchange, [_EARLIER])
        except BadRequest as error:
            return ModelReport(model, _explained(error, "it refuses a tool's result; use another model or endpoint"))
        return ModelReport(model)

    async def _what_helps(self, tools: list[Json]) -> str:
        """Try other requests with tools, since the model answers without them."""
        if self._api == "chat" and await self._takes(tools, {"reasoning_effort": "none"}):
            return "it takes tools only without reasoning; set extra_body: {reasoning_effort: none}, or api: responses"
        if not (tools[1:] and await self._takes([_OFFER], {})):
            return "it answers, but not with tools; turn them on at the endpoint, or use another model"
        refused = [tool["function"]["name"] for tool in tools[1:] if not await self._takes([_OFFER, tool], {})]
        return f"it refuses the schema of {', '.join(refused)}" if refused else "it refuses so many tools; list fewer"

    async def _takes(self, tools: list[Json], more: Json) -> bool:
        try:
            await replace(self._asker, text=_ORDER, fields=self._asker.fields | more).ask([], tools)
        except AgentError:
            return False
        return True

    async def _turn(self, text: str, tools: list[Json], exchange: list[Json] = [], turns: list[Turn] = []) -> Json:  # noqa: B006
        return self._read(await replace(self._asker, text=text, turns=turns).ask(exchange, tools))


def _advice(error: AgentError) -> str:
    if isinstance(error, Spent):
        return "add to the account's balance or quota"
    if "api key" in error.detail.lower():
        return _BY_STATUS[401]
    if isinstance(error, Unreachable) and not error.status:
        return "check base_url, and that the endpoint is running"
    return _BY_STATUS.get(error.status, "check model and extra_body" if isinstance(error, BadRequest) else "")


def _explained(error: AgentError, advice: str) -> str:
    return "; ".join(filter(None, [f"{error} ({error.detail})" if error.detail else str(error), advice]))
