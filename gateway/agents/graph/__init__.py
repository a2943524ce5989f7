"""Runs a user's graph so that no input is applied twice and no finished node runs again."""

import inspect
from collections import Counter
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, closing
from functools import partial
from typing import Annotated, Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.runtime import get_runtime
from langgraph.types import Command, PregelTask
from pydantic import AfterValidator, Field

from ...config.fields import Duration, OneOrMany, Settings, Word
from ...config.schema import AgentSettings
from ...model.address import Address, plain_id
from ...model.message import Message, in_context
from ...runtime.run import Run
from ...store.factory import store_path
from ...support.errors import AgentError, Jammed
from ...support.ids import derive, join
from ..base import Agent
from ..thoughts import Thinker
from ..throttle import Throttle
from .checkpoints import check_checkpoints, fence, open_checkpoints
from .history import is_too_long
from .interrupts import read_interrupt, requester, split_approvers
from .output import Drafts, direct_tools, reply, this_turn
from .threads import Threads
from .tool_approvals import is_batched, tool_calls
from .tool_order import ToolsInOrder
from .upkeep import ThreadIndex, base_thread


class Approvals(Settings):
    """Who is asked in place of the sender."""

    by: Annotated[OneOrMany[Word], Field(min_length=1)] | None = None
    to: Annotated[Word, AfterValidator(lambda text: str(Address.parse(text)))] | None = None
    timeout: Duration | None = None

    def overrides(self) -> dict[str, Any]:
        """Return the options that replace an interrupt's own. Setting either `by` or `to` replaces both."""
        who = {"by": self.by, "to": self.to} if self.by or self.to else {}
        return who | ({"timeout": self.timeout} if self.timeout else {})


class LangGraphSettings(AgentSettings):
    graph: Word
    plain_interrupt: Literal["text", "approval"] | None = None
    approvals: Approvals | None = None
    thread_ttl: Duration | None = None


class LangGraph(Agent[LangGraphSettings]):
    Settings = LangGraphSettings
    has_commands = True
    remembers_apart = True

    async def _load_graph(self, resources: AsyncExitStack) -> Pregel[Any, Any, Any, Any]:
        config, place, self.name = self.gateway.config, (*self.place, "graph"), self.settings.graph
        graph = config.load(place, self.settings.graph)
        if inspect.isfunction(graph):
            graph = graph()
            if isinstance(graph, AbstractAsyncContextManager):
                graph = await resources.enter_async_context(graph)
            elif inspect.isawaitable(graph):
                graph = await graph
        if isinstance(graph, StateGraph):
            graph = graph.compile()
        if not isinstance(graph, Pregel):
            raise config.error(place, "must name a graph, or a function that gives one")
        if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
            raise config.error(place, "interrupt_before and interrupt_after ask nothing; call interrupt() in the node")
        if isinstance(graph.checkpointer, InMemorySaver):
            raise config.error(
                place, "an in-memory checkpointer forgets finished nodes; remove it, or use a durable one"
            )
        has_default = config.settings.is_postgres or store_path(config.settings, config.folder)
        if not (has_default or isinstance(graph.checkpointer, BaseCheckpointSaver)):
            raise config.error(
                place,
                "with Redis there is no default checkpointer; compile the graph with a shared checkpointer, such "
                "as AsyncPostgresSaver, or use PostgreSQL as the store",
            )
        return graph

    async def open_to_check(self, resources: AsyncExitStack) -> None:
        if not isinstance((await self._load_graph(resources)).checkpointer, BaseCheckpointSaver):
            await check_checkpoints(self.gateway.config.settings)

    async def open(self, resources: AsyncExitStack) -> None:
        config, graph, default = self.gateway.config, await self._load_graph(resources), None
        if not isinstance(graph.checkpointer, BaseCheckpointSaver):
            default = await open_checkpoints(config.settings, config.folder, resources)
        saver = default.saver if default else graph.checkpointer
        assert isinstance(saver, BaseCheckpointSaver)
        fence(saver)
        graph = graph.copy({"checkpointer": saver})
        (own,) = (agent.name for agent in config.agents if agent.settings is self.settings)
        others = {agent.name for agent in config.agents if agent.type is type(self)} - {own}
        self._index = ThreadIndex(self.gateway.store, saver, own, others, default)
        self._graph: Pregel[Any, Any, Any, Any] = graph
        self._threads = Threads(graph)
        self._direct = direct_tools(graph)
        self._thinker = Thinker()
        self._speakers: dict[str, Thinker] = {}

    async def keep_up(self) -> None:
        if self.settings.thread_ttl:
            await self._index.expire(self.settings.thread_ttl)

    async def erase(self, people: set[str], provider: str, messages: list[Message]) -> None:
        await self._index.erase(people, provider, messages)

    async def erase_sends(self) -> str:
        # `gateway erase` goes through the default checkpointer itself, whichever graphs are configured.
        return "" if self._index.is_in_default_checkpointer else await self._index.erase_sends()

    async def handle(self, message: Message, run: Run) -> str | None:
        if isinstance(self._graph, CompiledStateGraph):
            this_turn(
                dict.fromkeys(self._graph.channels, ()), run.id
            )  # fail before any node runs if there is no `messages`
        await run.wait_for_open_question()
        past = await run.past(own=True)
        config, started = await self._threads.find_turn(_thread_of(message, past.fresh_start), run)
        speakers = [plain_id(remark.sender) for remark in message.earlier]
        await self._index.note(config["configurable"]["thread_id"], [*message.sender_ids], past.sent, speakers)
        # A graph remembers each member apart, so it takes only the sender's turns.
        turns, inherited = ([one for one in all if one.by == message.sender] for all in (past.turns, past.inherited))
        past = past._replace(turns=turns, inherited=inherited)
        # `None` also runs an interrupted node up to its interrupt, so an answer is matched to what the node asks now.
        step: Any = None if started else await self._threads.input(config, in_context(message), run.id, past)
        asked: Counter[str] = Counter()
        drafts = Drafts(self._speakers)
        if started:
            await self._check_consent(config, run)
            await self._threads.forget_answers(config)
        while True:
            try:
                await self._invoke(step, config | {"callbacks": [ToolsInOrder()] if started else []}, run, drafts)
            except Exception as error:
                if is_too_long(error):
                    await self._threads.note_overflow(config)
                if self._threads.is_jammed(config, error):
                    jammed = Jammed("the model refused the thread twice in a row")
                    jammed.detail = str(error)[:1000]
                    raise jammed from error
                raise
            state = await self._graph.aget_state(config)
            if not state.tasks:  # `next` can be empty while nodes have yet to run
                turn, wording = this_turn(state.values, run.id), partial(self.wording, run)
                return reply(state.values, turn, self._direct, drafts, self._thinker, wording)
            task = next((task for task in state.tasks if task.interrupts and task.result is None), None)
            if task is None:
                raise AgentError("the graph paused without a question; pause it only by calling interrupt() in a node")
            answer = await self._answer(message, run, config, task, asked)
            step = Command(resume={task.interrupts[0].id: answer})

    async def _check_consent(self, config: RunnableConfig, run: Run) -> None:
        """Refuse to go on from a finished node whose yes no longer counts."""
        if lapsed := {path.partition("|")[0] for path in run.tasks_without_consent}:
            tasks = (await self._graph.aget_state(config)).tasks
            if tasks and lapsed - {f"{task.name}:{task.id}" for task in tasks if task.result is None}:
                raise AgentError(
                    "a yes must be asked for again, but the node that asked for it has finished, so the graph was not "
                    "resumed; dismiss the message, and have its sender ask again"
                )

    async def _invoke(self, step: Any, config: RunnableConfig, run: Run, drafts: Drafts) -> None:
        run.count_steps_by(_task_path, _attempt)
        if not run.previews:
            await self._graph.ainvoke(step, config, durability="sync")
            return
        stream: Any = self._graph.astream(step, config, stream_mode="messages", subgraphs=True, durability="sync")
        async with aclosing(stream):
            with closing(Throttle(run)) as throttle:
                async for _, (chunk, metadata) in stream:
                    if drafts.take(chunk, metadata):
                        await throttle.preview(partial(drafts.so_far, chunk.id))

    async def _answer(
        self, message: Message, run: Run, config: RunnableConfig, task: PregelTask, asked: Counter[str]
    ) -> Any:
        """Ask the task's question, and return the value to resume its interrupt with."""
        interrupt = task.interrupts[0]
        asker = await self._threads.asker_of(config, interrupt)
        value, approvers = split_approvers(interrupt.value)

        async def ask(text: str, approval: bool) -> bool | str:
            asked[name := f"{asker} {derive(text)}"] += 1
            options = {"key": f"{name} {asked[name]}", "task": f"{task.name}:{task.id}", **approvers}
            if approval and self.settings.approvals:
                options |= self.settings.approvals.overrides()
            if options.get("to") or options.get("by"):
                text = f"{requester(message)}\n\n{text}"
            return await run.approve(text, **options) if approval else str(await run.ask(text, **options))

        if calls := tool_calls(value, getattr(interrupt, "response_schema", None), self.wording(run, "tool")):
            decisions = [call.decision(await ask(call.text, call.is_approval)) for call in calls]
            return {"decisions": decisions} if is_batched(value) else decisions[0]
        return await ask(*read_interrupt(value, self.settings.plain_interrupt))


def _thread_of(message: Message, fresh_start: int) -> str:
    thread = base_thread(message)
    thread += f"|topic|{join(message.thread)}" if message.thread else ""
    return f"{thread}|new|{fresh_start}" if fresh_start else thread


def _task_path() -> str:
    """Return the name of the running node's task, which is the same on every attempt."""
    try:
        return str(get_config()["configurable"]["checkpoint_ns"])
    except RuntimeError:
        return ""


def _attempt() -> int:
    """How often a `RetryPolicy` has started the running node."""
    info = getattr(get_runtime(), "execution_info", None)
    return info.node_attempt if info else 1
