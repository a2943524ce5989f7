"""Lets a model call tools until it answers. Each turn is a step, so a later entry replays it without the model."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import groupby

from ....runtime.run import Run
from ....support.errors import AgentError
from ..prompt import Json
from .calls import Calls
from .toolbox import Toolbox

MAX_TURNS = 25  # of the model, for one message
MAX_CALLS = 25  # in one turn

# Given this message's exchange with its tools so far, the model's next message
NextTurn = Callable[[list[Json]], Awaitable[Json]]


async def converse(next_turn: NextTurn, toolbox: Toolbox, calls: Calls, run: Run) -> str:
    exchange: list[Json] = []

    async def take_turn(number: int) -> Json:
        turn = await next_turn(exchange)
        if len(turn.get("tool_calls", ())) > MAX_CALLS:
            raise AgentError(f"the model asked for more than {MAX_CALLS} calls at once; none of them was made")
        if "tool_calls" in turn and number == MAX_TURNS:
            raise AgentError(f"the model had no answer after {MAX_TURNS} turns; its last calls were not made")
        names = [call["function"]["name"] for call in turn.get("tool_calls", ())]
        return {"turn": turn, "terms": {name: toolbox.terms(name) for name in names}}

    for number in range(1, MAX_TURNS + 1):
        taken = await run.read_named(f"{number} model", partial(take_turn, number))
        if "tool_calls" not in (turn := taken["turn"]):
            break
        # Replayed under other settings, a call could happen a second time, or in spite of a no.
        if changed := [name for name, terms in taken["terms"].items() if terms != toolbox.terms(name)]:
            raise AgentError(f"the settings of the tool {changed[0]!r} have changed since this message called it")
        outcomes = await _make_calls([call["function"] for call in turn["tool_calls"]], number, toolbox, calls)
        exchange.append(turn)
        for call, outcome in zip(turn["tool_calls"], outcomes, strict=True):
            exchange.append({"role": "tool", "tool_call_id": call["id"], "content": outcome})
    return str(turn["content"])


async def _make_calls(functions: list[Json], turn: int, toolbox: Toolbox, calls: Calls) -> list[str]:
    """Make the calls in the model's order, except that neighbouring reads are made together."""

    def is_read(numbered: tuple[int, Json]) -> bool:
        tool = toolbox.tools.get(numbered[1]["name"])
        return tool is not None and tool.settings.mode == "read"

    async def make(place: int, function: Json) -> str:
        if tool := toolbox.tools.get(function["name"]):
            return await calls.make(tool, function["arguments"], f"{turn}.{place}")
        return "Not called: there is no such tool."

    outcomes = []
    for are_reads, group in groupby(enumerate(functions, 1), is_read):
        if not are_reads:
            outcomes += [await make(*numbered) for numbered in group]
            continue
        for outcome in await asyncio.gather(*(make(*numbered) for numbered in group), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            outcomes.append(outcome)
    return outcomes
