"""What the `langgraph` agent reads from a graph's checkpoints, and writes to them."""

import re
from typing import Any, cast

from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt, Overwrite

from ..runtime.run import Run
from ..support.ids import derive
from .graph_checkpoints import copy, history
from .remote import says_too_long

MARKER = "gateway_run"  # in the metadata of every checkpoint that a message's turn writes
_CUT_SHORT = "This call was cut short and may have taken effect. Do not repeat it unasked."
_STOPPED = "(That request was stopped. I will not act on it unless I am asked again.)"
_RESUME = "__resume__"


def _is_refusal(error: object) -> bool:
    """Whether an endpoint refused a request. A checkpoint may keep only an error's text."""
    return bool(re.search(r"\b(400|413|422)\b|ContextOverflow", f"{error!r} {getattr(error, 'status_code', '')}"))


def _is_too_long(error: object) -> bool:
    text = f"{error!r} {getattr(error, 'body', '')}"
    return "ContextOverflow" in text or (_is_refusal(error) and says_too_long(text))


class ModelCalls(AsyncCallbackHandler):
    """Tells a model's error from a tool's, after which a node must not run again."""

    run_inline = True

    def __init__(self) -> None:
        self._errors: list[BaseException] = []
        self._nodes_with_tools: set[str] = set()

    async def on_llm_error(self, error: BaseException, **more: Any) -> None:
        self._errors.append(error)

    async def on_tool_start(self, *args: Any, metadata: dict[str, Any] | None = None, **more: Any) -> None:
        self._nodes_with_tools.add((metadata or {}).get("langgraph_node", ""))

    def overflowed(self, error: BaseException, node: str) -> bool:
        return error in self._errors and _is_too_long(error) and node not in self._nodes_with_tools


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
        checkpoints = await history(self._saver, thread)
        end = max(index for index, saved in enumerate(checkpoints) if saved.metadata.get(MARKER) == run.id)
        await copy(checkpoints[: end + 1], self._saver, side)  # the copy's own later checkpoints stay the latest
        return config_of(side), True

    async def input(self, config: RunnableConfig, text: str, id: str) -> dict[str, Any]:
        """A turn's message, after whatever mends what the last turn left."""
        latest = await self._saver.aget_tuple(config)
        # By its id, so without the results of unfinished steps, which a new input drops.
        state = await self._graph.aget_state(latest.config) if latest else None
        messages = convert_to_messages(state.values.get("messages", [])) if state else []
        new = HumanMessage(text, id=id)
        if not (state and state.tasks):
            return {"messages": [*_close_turn(messages, stopped=False), {"role": "user", "content": text, "id": id}]}
        errors = [task.error for task in state.tasks if task.error and task.name != "tools"]
        kept = _later_half(messages) if any(map(_is_too_long, errors)) else messages
        if kept and kept[-1].type == "human" and any(map(_is_refusal, errors)):  # it would be refused again
            kept = kept[:-1]
        added = [*_close_turn(kept, stopped=not errors), new]
        return {"messages": added if len(kept) == len(messages) else Overwrite([*kept, *added])}

    async def shortened(self, config: RunnableConfig, error: BaseException, calls: ModelCalls) -> Command[Any] | None:
        """What goes on with the later half of the thread, if one node failed for its length and can run again."""
        state = await self._graph.aget_state(config)
        if len(state.tasks) != 1 or state.tasks[0].state or not calls.overflowed(error, state.tasks[0].name):
            return None
        messages = convert_to_messages(state.values.get("messages", []))
        kept = _later_half(messages)
        if len(kept) == len(messages):
            return None
        await self._graph.aupdate_state(config, None, as_node="__copy__")  # a checkpoint takes only one overwrite
        return Command(update={"messages": Overwrite(kept)})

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


def _later_half(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Whole turns, always with the latest and with any system message."""
    starts = [at for at, message in enumerate(messages) if message.type == "human"]
    cut = starts[len(starts) // 2] if len(starts) > 1 else 0
    return [message for at, message in enumerate(messages) if at >= cut or message.type == "system"]


def _close_turn(messages: list[BaseMessage], *, stopped: bool) -> list[BaseMessage]:
    """Models refuse a history with an unanswered tool call, and may yet carry out a request that was stopped."""
    if stopped and messages and messages[-1].type == "human":
        return [AIMessage(_STOPPED)]
    answered = set()
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
            open_ids = [call["id"] for call in calls if call["id"] and call["id"] not in answered]
            return [ToolMessage(_CUT_SHORT, tool_call_id=id, status="error") for id in open_ids]
        answered.add(message.tool_call_id)
    return []
