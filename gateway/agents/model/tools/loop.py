"""Lets a model call tools until it answers. Each turn is a step, so a later entry replays it without the model."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import count, groupby
from typing import TYPE_CHECKING

from ....ledger.inbox.conversations import SHORT_RESULT, shortened
from ....model.documents import ToolCall
from ....runtime.run import Run
from ....support.errors import AgentError, AlreadyDone
from ...finish import NoText, Wording
from ..prompt import Json, with_results
from .own import OwnTool, read_object

if TYPE_CHECKING:  # they need the MCP SDK
    from .calls import ToolCalls
    from .toolbox import Tool

MAX_CALLS = 25  # in one turn

# Given this message's exchange with its tools so far: the model's next message, and its words beside any calls
NextTurn = Callable[[list[Json]], Awaitable[tuple[Json, str]]]


class ToolLoop:
    def __init__(self, next_turn: NextTurn, run: Run, max_turns: int, own_tools: Sequence[OwnTool]) -> None:
        self._next_turn, self._run, self._max_turns = next_turn, run, max_turns
        self._own_tools = {tool.name: tool for tool in own_tools}
        self._tools: dict[str, Tool] = {}
        self._calls: ToolCalls | None = None
        self._exchange: list[Json] = []
        self._has_told = False  # one of the gateway's own tools has told the sender what it did
        self._is_over = False  # one of them has taken the conversation from the model

    def add_servers(self, tools: "dict[str, Tool]", calls: "ToolCalls") -> None:
        self._tools, self._calls = tools, calls

    async def converse(self, wording: Wording) -> str | None:
        """Return the message's last reply."""
        for number in count(1):
            taken = await self._run.read_named(f"{number} model", partial(self._take_turn, number))
            if "tool_calls" not in taken["turn"]:
                break
            await self._follow(taken, number)
            if self._is_over:
                taken = {"turn": {"content": ""}}
                break
        done, foreign_keys = (self._calls.done, self._calls.foreign_keys) if self._calls else ([], [])
        listed = ", ".join(f"`{title}`" for title in dict.fromkeys(done))
        reply: str | None = taken["turn"]["content"] or (f"{wording('steps_done')} {listed}" if listed else None)
        if not foreign_keys:
            return reply
        await self._run.reply(reply or "", key="answer")
        raise AlreadyDone(f"someone else has used the key for which this sender asked: {foreign_keys[0]}")

    async def _take_turn(self, number: int) -> Json:
        calls = self._calls
        try:
            turn, words = await self._next_turn(self._exchange)
        except NoText:
            if not (self._has_told or (calls and (calls.done or calls.has_told))):
                raise
            turn, words = {"role": "assistant", "content": ""}, ""  # the message has done its work
        if len(turn.get("tool_calls", ())) > MAX_CALLS:
            raise AgentError(f"the model asked for more than {MAX_CALLS} calls at once; none of them was made")
        if "tool_calls" in turn and number >= self._max_turns:
            raise AgentError(f"the model had no answer after {number} turns (max_turns); its last calls were not made")
        return {"turn": turn, "words": words}

    async def _follow(self, taken: Json, number: int) -> None:
        """Send the model's words, make its calls, and add both to the exchange."""
        words = taken.get("words", "")
        if self._calls:
            self._calls.words = words
        if words:
            await self._run.reply(words, key=f"{number} words")
        asked = taken["turn"]["tool_calls"]
        told = await self._make_calls([call["function"] for call in asked], number)
        self._exchange += with_results(taken["turn"], told, self._exchange)

    async def _make_calls(self, functions: list[Json], turn: int) -> list[str]:
        """Make the calls, and return what to tell the model of each.

        The reads before the first write go first. Then come the calls that may need a yes, so that a no stops the other
        writes, and then the rest. Neighbouring reads are made together.
        """
        tools = [self._tools.get(function["name"]) for function in functions]
        modes = [tool.settings.mode if tool else "" for tool in tools]
        first = next((place for place, mode in enumerate(modes) if mode in ("write", "approve")), 0)
        order = [*range(first), *sorted(range(first, len(modes)), key=lambda place: modes[place] != "approve")]
        told: dict[int, str] = {}
        for are_reads, group in groupby(order, lambda place: modes[place] == "read"):
            making = {place: partial(self._make, f"{turn}.{place + 1}", functions[place]) for place in group}
            if not are_reads:
                told |= {place: await make() for place, make in making.items()}
                continue
            texts = await asyncio.gather(*(make() for make in making.values()), return_exceptions=True)
            for place, text in zip(making, texts, strict=True):
                if isinstance(text, BaseException):
                    raise text
                told[place] = text
        return [text for _, text in sorted(told.items())]

    async def _make(self, number: str, function: Json) -> str:
        name, arguments = function["name"], function["arguments"]
        if self._calls and name in self._tools:
            return await self._calls.make(name, self._tools[name], arguments, number)
        if name not in self._own_tools:
            return "Not called: there is no such tool."
        if (given := read_object(arguments)) is None:
            return "Not called: its arguments are not a JSON object."
        result = await self._own_tools[name].make(given, number)
        kept = {key: shortened(str(value), SHORT_RESULT) for key, value in [*given.items()][:5]}
        self._run.note_call(
            ToolCall(number, name, json.dumps(kept, ensure_ascii=False), result["state"], result["text"])
        )
        self._has_told |= result["state"] == "done"
        self._is_over |= result.get("is_last", False)
        return str(result["text"])
