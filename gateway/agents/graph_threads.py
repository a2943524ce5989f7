"""What the `langgraph` agent reads from a graph's checkpoints, and writes to them."""

from typing import Any, cast

from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import Interrupt

from ..runtime.run import Run
from ..support.ids import derive

MARKER = "gateway_run"  # in the metadata of every checkpoint that a message's turn writes
_CUT_SHORT = "This call was cut short and may have taken effect. An operator has been told. Do not repeat it unasked."
_RESUME = "__resume__"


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

    async def close_tool_calls(self, config: RunnableConfig) -> list[ToolMessage]:
        """A turn that stopped inside a tool leaves its call unanswered, and models refuse such a history."""
        latest = await self._saver.aget_tuple(config)
        # By its id, so without the results of unfinished steps, which a new input drops.
        values = (await self._graph.aget_state(latest.config)).values if latest else {}
        answered = set()
        for message in reversed(convert_to_messages(values.get("messages", []))):
            if not isinstance(message, ToolMessage):
                calls = [call["id"] for call in getattr(message, "tool_calls", ()) if call["id"] not in answered]
                return [ToolMessage(_CUT_SHORT, tool_call_id=id, status="error") for id in calls]
            answered.add(message.tool_call_id)
        return []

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
