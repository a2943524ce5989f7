"""What the `langgraph` agent reads from a graph's checkpoints, and writes to them."""

from collections import Counter
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import Interrupt, Overwrite

from ...ledger.inbox.conversations import Past
from ...runtime.run import Run
from ...support.ids import derive
from .checkpoints import copy, history
from .history import (
    OVERFLOW,
    close_turn,
    is_refusal,
    is_too_long,
    shortened,
    without_broken_answers,
    without_last_results,
    without_unanswered,
)
from .sends import as_turns

MARKER = "gateway_run"  # in the metadata of every checkpoint that a message's turn writes
_SENT_UNTIL = "gateway_sent_until"  # in the metadata: the time of the latest send that was copied into the thread
_REFUSED = "gateway_follows_refusal"  # in the metadata: the model refused the previous turn
_RESUME = "__resume__"
_INHERITED = "inherited-"  # begins the id of a message from the conversation that the thread branches from


def _inherited(past: Past) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    counts: Counter[int] = Counter()  # a message that has waited has several turns
    for turn in past.inherited:
        counts[turn.record_id] += 1
        id = f"{_INHERITED}{turn.record_id}-{counts[turn.record_id]}"
        messages += [HumanMessage(turn.said, id=id), AIMessage(turn.answered, id=f"{id}-answer")]
    return messages


def _said_elsewhere(past: Past) -> list[tuple[float, list[BaseMessage]]]:
    """The sends to the chat, and the turns of its hand-overs, each with its time."""
    at_desk = [turn for turn in past.turns if turn.at_desk]
    turns = [(turn.at, [HumanMessage(turn.said), AIMessage(turn.answered)]) for turn in at_desk]
    return [*turns, *((one.at, as_turns([one])) for one in past.sent)]


class Threads:
    def __init__(self, graph: Pregel[Any, Any, Any, Any]) -> None:
        self._graph = graph
        self._saver = cast("BaseCheckpointSaver[Any]", graph.checkpointer)

    async def find_turn(self, thread: str, run: Run) -> tuple[RunnableConfig, bool]:
        """Return the config under which this message's turn runs, and whether its input has already been applied."""

        def config_of(thread: str) -> RunnableConfig:
            return {"configurable": {"thread_id": thread}, "metadata": {MARKER: run.id}}

        if run.entry == 1:
            return config_of(thread), False
        address: RunnableConfig = {"configurable": {"thread_id": thread}}
        latest = await self._saver.aget_tuple(address)
        if latest is None or latest.metadata.get(MARKER) == run.id:
            config = config_of(thread)
            config["metadata"][_SENT_UNTIL] = latest.metadata.get(_SENT_UNTIL, 0) if latest else 0
            return config, latest is not None
        if not [saved async for saved in self._saver.alist(address, filter={MARKER: run.id}, limit=1)]:
            return config_of(thread), False
        # Later turns have built on this one. Continuing here would drop them, so it finishes on a copy.
        side = f"{thread}|{run.id}"
        checkpoints = await history(self._saver, thread)
        end = max(index for index, saved in enumerate(checkpoints) if saved.metadata.get(MARKER) == run.id)
        await copy(self._saver, checkpoints[: end + 1], self._saver, side)  # its own later checkpoints stay the latest
        return config_of(side), True

    async def input(self, config: RunnableConfig, text: str, id: str, past: Past) -> dict[str, Any]:
        """Build the graph's input for a new message.

        Before the message come any repairs to the last turn, and what the bot has sent to the chat since. A new
        thread begins with the turns that it inherits, and loses them when their own conversation does.
        """
        new = {"role": "user", "content": text, "id": id}
        latest = await self._saver.aget_tuple(config)
        until = cast("float", latest.metadata.get(_SENT_UNTIL, 0)) if latest else 0
        elsewhere = sorted(_said_elsewhere(past), key=lambda pair: pair[0])
        config["metadata"][_SENT_UNTIL] = max([until, *(at for at, _ in elsewhere)])
        told = [message for at, messages in elsewhere if at > until for message in messages]
        inherited = _inherited(past)
        if not latest:
            return {"messages": [*inherited, *told, new]}
        # By its id, so without the results of unfinished steps, which a new input drops.
        state = await self._graph.aget_state(latest.config)
        messages = convert_to_messages(state.values.get("messages", []))
        errors = [task.error for task in state.tasks if task.error and task.name != "tools"]
        kept = shortened(messages) if any(map(is_too_long, errors)) else messages
        if any(is_refusal(error) and not is_too_long(error) for error in errors):
            kept, config["metadata"][_REFUSED] = without_last_results(kept), True
        kept = without_broken_answers(without_unanswered(kept) if any(map(is_refusal, errors)) else kept)
        ids = {one.id for one in inherited}
        kept = [one for one in kept if one.id in ids or not (one.id or "").startswith(_INHERITED)]
        closing = close_turn(kept, stopped=bool(state.tasks) and not errors, failed=bool(errors))
        if kept == messages:
            return {"messages": [*closing, *told, new]}
        return {"messages": Overwrite([*kept, *closing, *told, HumanMessage(text, id=id)])}

    @staticmethod
    def is_jammed(config: RunnableConfig, error: Exception) -> bool:
        """Whether a model refuses the thread although what it last refused has been taken out."""
        return _REFUSED in config["metadata"] and is_refusal(error) and not is_too_long(error)

    async def note_overflow(self, config: RunnableConfig) -> None:
        """Tell the next turn to shorten the thread. A checkpoint keeps too little of an error to show that."""
        state = await self._graph.aget_state(config)
        for task in state.tasks:
            if task.error:
                await self._saver.aput_writes(state.config, [("__error__", OVERFLOW)], task.id)

    async def forget_answers(self, config: RunnableConfig) -> None:
        """Make unfinished nodes ask their questions again.

        LangGraph would give a node its earlier answers by position, whatever it asks this time. The journal reuses an
        answer only if the question is still the same.
        """
        for saved in await self._checkpoints(config):
            for task, channel, answers in saved.pending_writes or ():
                if channel == _RESUME and answers:
                    await self._saver.aput_writes(saved.config, [(_RESUME, [])], task)

    async def asker_of(self, config: RunnableConfig, interrupt: Interrupt) -> str:
        """Identify the task that asks, in any subgraph.

        The interrupt's own id is not used, since it can depend on position.
        """
        tasks = {
            task
            for saved in await self._checkpoints(config)
            for task, channel, raised in saved.pending_writes or ()
            if channel == "__interrupt__" and any(one.id == interrupt.id for one in raised)
        }
        return derive(*sorted(tasks) or [interrupt.id])

    async def _checkpoints(self, config: RunnableConfig) -> list[CheckpointTuple]:
        """Return this turn's checkpoints, with those of its subgraphs."""
        thread: RunnableConfig = {"configurable": config["configurable"]}
        return [saved async for saved in self._saver.alist(thread, filter={MARKER: config["metadata"][MARKER]})]
