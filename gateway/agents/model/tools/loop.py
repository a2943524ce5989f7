"""Lets a model call tools until it answers. Each turn is a step, so a later entry replays it without the model."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count, groupby

from ....runtime.run import Run
from ....support.errors import AgentError, AlreadyDone
from ...finish import NoText
from ..prompt import Json, with_results
from . import withdraw
from .calls import Calls
from .question import Wording
from .toolbox import Toolbox

MAX_CALLS = 25  # in one turn

# Given this message's exchange with its tools so far: the model's next message, and its words beside any calls
NextTurn = Callable[[list[Json]], Awaitable[tuple[Json, str]]]


class ToolLoop:
    def __init__(self, next_turn: NextTurn, toolbox: Toolbox, calls: Calls, run: Run, max_turns: int) -> None:
        self._next_turn, self._toolbox, self._calls, self._run = next_turn, toolbox, calls, run
        self._max_turns = max_turns
        self._exchange: list[Json] = []

    async def converse(self, wording: Wording) -> str | None:
        """Return the message's last reply."""
        calls = self._calls
        for number in count(1):
            taken = await self._run.read_named(f"{number} model", partial(self._take_turn, number))
            if "tool_calls" not in taken["turn"]:
                break
            await self._follow(taken, number)
        listed = ", ".join(f"`{title}`" for title in dict.fromkeys(calls.done))
        reply: str | None = taken["turn"]["content"] or (f"{wording('steps_done')} {listed}" if listed else None)
        if not calls.foreign_keys:
            return reply
        await self._run.reply(reply or "", key="answer")
        raise AlreadyDone(f"someone else has used the key for which this sender asked: {calls.foreign_keys[0]}")

    async def _take_turn(self, number: int) -> Json:
        began, calls = time.monotonic(), self._calls
        try:
            turn, words = await self._next_turn(self._exchange)
        except NoText:
            if not (calls.done or calls.has_told):
                raise
            turn, words = {"role": "assistant", "content": ""}, ""  # the message has done its work
        finally:
            self._run.note_time(f"the model's turn {number}", began)
        if len(turn.get("tool_calls", ())) > MAX_CALLS:
            raise AgentError(f"the model asked for more than {MAX_CALLS} calls at once; none of them was made")
        if "tool_calls" in turn and number >= self._max_turns:
            raise AgentError(f"the model had no answer after {number} turns (max_turns); its last calls were not made")
        return {"turn": turn, "words": words}

    async def _follow(self, taken: Json, number: int) -> None:
        """Send the model's words, make its calls, and add both to the exchange."""
        self._calls.words = words = taken.get("words", "")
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
        tools = [self._toolbox.tools.get(function["name"]) for function in functions]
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
        if tool := self._toolbox.tools.get(name):
            return await self._calls.make(name, tool, arguments, number)
        if name != withdraw.NAME:
            return "Not called: there is no such tool."
        result = await withdraw.make(self._run, arguments, number)
        self._calls.has_told |= result["state"] == "done"
        return str(result["text"])
