"""Runs a user's graph so that no input is applied twice and no finished node runs again."""

import inspect
from collections import Counter
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, Literal

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_config
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Command, PregelTask, StateSnapshot

from ..config.fields import Word
from ..config.schema import AgentSettings
from ..model.message import Message, as_text
from ..runtime.run import Run
from ..store.factory import store_path
from ..support.errors import AgentError
from ..support.ids import derive, join
from .base import Agent
from .graph_threads import Threads
from .interrupts import read_format_1_interrupt, read_interrupt
from .tool_order import ToolsInOrder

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
        self._threads = Threads(graph)

    async def handle(self, message: Message, run: Run) -> str | None:
        await run.wait_for_open_question()
        thread = f"{message.session}|{join(message.sender)}" if message.group else message.session
        thread += f"|topic|{join(message.thread)}" if message.thread else ""
        config, started = await self._threads.find_turn(thread, run)
        question = {"role": "user", "content": as_text(message), "id": run.id}
        # `None` also runs an interrupted node up to its interrupt, so an answer is matched to what the node asks now.
        step: Any = None if started else {"messages": [*await self._threads.close_tool_calls(config), question]}
        asked: Counter[str] = Counter()
        resumed = ""
        if started:
            await self._threads.forget_answers(config, run.id)
        while True:
            run.count_steps_by(_task_path)
            called = run.actions_called
            ordered: RunnableConfig = {"callbacks": [ToolsInOrder()]} if started else {}
            await self._graph.ainvoke(step, config | ordered, durability="sync")
            state = await self._graph.aget_state(config)
            if not state.tasks:  # `next` can be empty while nodes have yet to run
                return _reply(state, run.id)
            task = next((task for task in state.tasks if task.interrupts and task.result is None), None)
            if task is None:
                raise AgentError("the graph paused without a question")
            if run.actions_called > called and task.id == resumed:  # that may have changed what the node asks first
                await self._threads.forget_answers(config, run.id)
                step, resumed, asked = None, "", Counter()
                continue
            answer = await self._ask(run, config, task, asked)
            step, resumed = Command(resume={task.interrupts[0].id: answer}), task.id

    async def _ask(self, run: Run, config: RunnableConfig, task: PregelTask, asked: Counter[str]) -> bool | str:
        interrupt = task.interrupts[0]
        if run.asked_before_upgrade:
            (text, approval), asker = read_format_1_interrupt(interrupt.value), interrupt.id
        else:
            text, approval = read_interrupt(interrupt.value, self.settings.plain_interrupt)
            asker = await self._threads.asker_of(config, run.id, interrupt)
        asked[name := f"{asker} {derive(text)}"] += 1
        key, path = f"{name} {asked[name]}", f"{task.name}:{task.id}"
        return await run.approve(text, key=key, task=path) if approval else str(await run.ask(text, key=key, task=path))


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
