"""What the `langgraph` agent reads from a graph's checkpoints, and writes to them."""

import re
from typing import Any, cast

from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import Interrupt

from ..runtime.run import Run
from ..support.ids import derive
from .remote import says_too_long

MARKER = "gateway_run"  # in the metadata of every checkpoint that a message's turn writes
_CUT_SHORT = "This call was cut short and may have taken effect. Do not repeat it unasked."
_RESUME = "__resume__"


def is_too_long(error: object) -> bool:
    """Whether a model's endpoint refused a request for its length. A checkpoint may keep only an error's text."""
    text = f"{error!r} {getattr(error, 'status_code', '')} {getattr(error, 'body', '')}"
    return "ContextOverflow" in text or bool(re.search(r"\b(400|413|422)\b", text) and says_too_long(text))


class Threads:
    def __init__(self, graph: Pregel[Any, Any, Any, Any]) -> None:
        self._graph = graph
        self._saver = cast("BaseCheckpointSaver[Any]", graph.checkpointer)

    async def find_turn(self, thread: str, run: Run) -> tuple[RunnableConfig, bool]:
        """Where this message's turn runs, and whether its input has been applied."""

        def config_of(thread: str) -> RunnableConfig:
            return {"configurable": {"thread_id": thread}, "metadata": {MARKER: run.id}}

        if run.entry == 1:
            return config_of(thread), False
        address: RunnableConfig = {"configurable": {"thread_id": thread}}
        latest = await self._saver.aget_tuple(address)
        if latest is None or latest.metadata.get(MARKER) == run.id:
            return config_of(thread), latest is not None
        if not [saved async for saved in self._saver.alist(address, filter={MARKER: run.id}, limit=1)]:
            return config_of(thread), False
        # Later turns have built on this one. Continuing here would drop them, so it finishes on a copy.
        side = f"{thread}|{run.id}"
        await self._copy_up_to(address, side, run.id)
        return config_of(side), True

    async def input(self, config: RunnableConfig, text: str, id: str) -> dict[str, Any]:
        """A turn's message, after whatever mends what the last turn left."""
        latest = await self._saver.aget_tuple(config)
        # By its id, so without the results of unfinished steps, which a new input drops.
        state = await self._graph.aget_state(latest.config) if latest else None
        messages = convert_to_messages(state.values.get("messages", [])) if state else []
        was_too_long = state and any(is_too_long(task.error) for task in state.tasks)
        dropped = self._older_half(messages) if was_too_long else []
        return {"messages": [*dropped, *_close_tool_calls(messages), {"role": "user", "content": text, "id": id}]}

    async def shorten(self, config: RunnableConfig, input_id: str) -> bool:
        """Drop the older half of the thread, if the one node that failed for its length can simply run again."""
        state = await self._graph.aget_state(config)
        messages = convert_to_messages(state.values.get("messages", []))
        ids = [message.id for message in messages]
        if len(state.tasks) != 1 or state.tasks[0].state or input_id not in ids:
            return False
        if not (dropped := self._older_half(messages[: ids.index(input_id) + 1])):
            return False
        await self._graph.aupdate_state(config, {"messages": dropped})
        return (await self._graph.aget_state(config)).next == state.next

    def _older_half(self, messages: list[BaseMessage]) -> list[RemoveMessage]:
        """Whole turns, and never the latest or a system message. Only `add_messages` knows how to remove one."""
        starts = [at for at, message in enumerate(messages) if message.type == "human"]
        reducer = getattr(self._graph.channels.get("messages"), "operator", None)
        if len(starts) < 2 or "add_messages" not in getattr(reducer, "__qualname__", ""):
            return []
        older = messages[: starts[len(starts) // 2]]
        return [RemoveMessage(message.id) for message in older if message.id and message.type != "system"]

    async def _copy_up_to(self, address: RunnableConfig, side: str, marker: str) -> None:
        """Safe to repeat: the copy's own later checkpoints stay the latest."""
        history = sorted(
            [saved async for saved in self._saver.alist(address)], key=lambda saved: saved.checkpoint["id"]
        )
        end = max(index for index, saved in enumerate(history) if saved.metadata.get(MARKER) == marker)
        for saved in history[: end + 1]:
            parent = (saved.parent_config or {}).get("configurable", {}).get("checkpoint_id")
            target: RunnableConfig = {
                "configurable": {**saved.config["configurable"], "thread_id": side, "checkpoint_id": parent}
            }
            target = await self._saver.aput(
                target, saved.checkpoint, saved.metadata, saved.checkpoint["channel_versions"]
            )
            present = await self._saver.aget_tuple(target)
            writes: dict[str, list[tuple[str, Any]]] = {}
            for task, channel, value in saved.pending_writes or ():
                writes.setdefault(task, []).append((channel, value))
            for task in writes.keys() - {task for task, _, _ in (present and present.pending_writes) or ()}:
                await self._saver.aput_writes(target, writes[task], task)

    async def forget_answers(self, config: RunnableConfig, marker: str) -> None:
        """LangGraph gives a node its earlier answers by position, whatever it asks this time.

        Without them, an unfinished node asks each again, and the journal answers if the question is still the same.
        """
        for saved in await self._checkpoints(config, marker):
            for task, channel, answers in saved.pending_writes or ():
                if channel == _RESUME and answers:
                    await self._saver.aput_writes(saved.config, [(_RESUME, [])], task)

    async def asker_of(self, config: RunnableConfig, marker: str, interrupt: Interrupt) -> str:
        """Names the task that asks, in whatever subgraph. An interrupt's own id can depend on its position there."""
        tasks = {
            task
            for saved in await self._checkpoints(config, marker)
            for task, channel, raised in saved.pending_writes or ()
            if channel == "__interrupt__" and any(one.id == interrupt.id for one in raised)
        }
        return derive(*sorted(tasks) or [interrupt.id])

    async def _checkpoints(self, config: RunnableConfig, marker: str) -> list[CheckpointTuple]:
        """This turn's, with those of its subgraphs."""
        thread: RunnableConfig = {"configurable": config["configurable"]}
        return [saved async for saved in self._saver.alist(thread, filter={MARKER: marker})]


def _close_tool_calls(messages: list[BaseMessage]) -> list[ToolMessage]:
    """A turn that stopped inside a tool leaves its call unanswered, and models refuse such a history."""
    answered = set()
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
            open_ids = [call["id"] for call in calls if call["id"] and call["id"] not in answered]
            return [ToolMessage(_CUT_SHORT, tool_call_id=id, status="error") for id in open_ids]
        answered.add(message.tool_call_id)
    return []
