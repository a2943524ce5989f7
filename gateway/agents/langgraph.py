"""Runs a user's graph so that no input is applied twice and no finished node runs again."""

import inspect
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, Literal, cast

from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_config
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot

from ..config.fields import Word
from ..config.schema import AgentSettings
from ..model.message import Message, as_text
from ..runtime.run import Run
from ..store.factory import store_path
from ..support.errors import AgentError
from ..support.ids import join
from .base import Agent
from .interrupts import read_format_1_interrupt, read_interrupt

MARKER = "gateway_run"  # in the metadata of every checkpoint that a message's turn writes
_CUT_SHORT = "This call was cut short and may have taken effect. An operator has been told. Do not repeat it unasked."
_PLACE = ("agent", "graph")


class LangGraphSettings(AgentSettings):
    graph: Word
    plain_interrupt: Literal["text", "approval"] | None = None


class LangGraph(Agent[LangGraphSettings]):
    Settings = LangGraphSettings

    async def open(self, resources: AsyncExitStack) -> None:
        config, self.name = self.gateway.config, self.settings.graph
        graph = config.load(_PLACE, self.settings.graph)
        if inspect.isfunction(graph):
            graph = graph()
            if isinstance(graph, AbstractAsyncContextManager):
                graph = await resources.enter_async_context(graph)
            elif inspect.isawaitable(graph):
                graph = await graph
        if isinstance(graph, StateGraph):
            graph = graph.compile()
        if not isinstance(graph, Pregel):
            raise config.error(_PLACE, "must name a graph, or a function that gives one")
        if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
            raise config.error(_PLACE, "interrupt_before and interrupt_after ask nothing; call interrupt() in the node")
        if isinstance(graph.checkpointer, InMemorySaver):
            raise config.error(
                _PLACE, "an in-memory checkpointer forgets finished nodes; remove it, or use a durable one"
            )
        if not isinstance(graph.checkpointer, BaseCheckpointSaver):
            store = store_path(config.settings, config.folder)
            if store is None:
                raise config.error(
                    _PLACE,
                    "with Redis, replicas need a shared checkpointer, and the default one is a file on each machine; "
                    "compile the graph with one such as AsyncPostgresSaver",
                )
            path = store.with_name(f"{store.stem}-checkpoints.db")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
            graph = graph.copy(
                {"checkpointer": await resources.enter_async_context(AsyncSqliteSaver.from_conn_string(str(path)))}
            )
        self._graph: Pregel[Any, Any, Any, Any] = graph
        self._saver = cast("BaseCheckpointSaver[Any]", graph.checkpointer)

    async def handle(self, message: Message, run: Run) -> str | None:
        await run.wait_for_open_question()
        thread = f"{message.session}|{join(message.sender)}" if message.group else message.session
        thread += f"|topic|{join(message.thread)}" if message.thread else ""
        config, started = await self._find_turn(thread, run)
        question = {"role": "user", "content": as_text(message), "id": run.id}
        # `None` also runs an interrupted node up to its interrupt, so an answer is matched to what the node asks now.
        step: Any = None if started else {"messages": [*await self._close_tool_calls(config), question]}
        while True:
            run.count_steps_by(_task_path)
            await self._graph.ainvoke(step, config, durability="sync")
            state = await self._graph.aget_state(config)
            if not state.tasks:  # `next` can be empty while nodes have yet to run
                return _reply(state, run.id)
            task = next((task for task in state.tasks if task.interrupts and task.result is None), None)
            if task is None:
                raise AgentError("the graph paused without a question")
            interrupt = task.interrupts[0]
            if run.asked_before_upgrade:
                text, approval = read_format_1_interrupt(interrupt.value)
            else:
                text, approval = read_interrupt(interrupt.value, self.settings.plain_interrupt)
            key, path = f"{interrupt.id} {await self._answers_taken(config, run.id)}", f"{task.name}:{task.id}"
            answer = (
                await run.approve(text, key=key, task=path)
                if approval
                else str(await run.ask(text, key=key, task=path))
            )
            step = Command(resume={interrupt.id: answer})

    async def _find_turn(self, thread: str, run: Run) -> tuple[RunnableConfig, bool]:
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

    async def _close_tool_calls(self, config: RunnableConfig) -> list[ToolMessage]:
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

    async def _answers_taken(self, config: RunnableConfig, marker: str) -> int:
        """By this turn, subgraphs included. It tells a node's interrupts apart, which share an id."""
        saved = self._saver.alist({"configurable": config["configurable"]}, filter={MARKER: marker})
        writes = [write async for checkpoint in saved for write in checkpoint.pending_writes or ()]
        return sum(len(answers) for _, channel, answers in writes if channel == "__resume__")


def _task_path() -> str:
    """Names the running node's task, alike on every attempt. A graph is not entered again from its top."""
    try:
        return str(get_config()["configurable"]["checkpoint_ns"])
    except RuntimeError:
        return ""


def _reply(state: StateSnapshot, input_id: str) -> str | None:
    """The last thing that the assistant said in this turn."""
    for message in reversed(convert_to_messages(state.values.get("messages", []))):
        if message.id == input_id:
            break
        if isinstance(message, AIMessage) and message.text:
            return str(message.text)
    return None
