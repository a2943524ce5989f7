"""The part of `Run` that only a framework's integration, or a built-in agent, calls."""

import secrets
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NoReturn

from ..channel.channel import Channel
from ..ledger.inbox import ask_queue, conversations, runs
from ..ledger.journal.steps import Earlier
from ..model.content import File
from ..model.documents import Record, Step
from ..model.message import Message
from ..store.base import R, Work
from ..store.lease import Lease
from ..support.errors import NotDone
from .arguments import check_function, step_key
from .calls import RunCalls
from .entry import Asks, LeftPending
from .journal import Journal
from .once import encode_result, keep_file
from .speaker import Speaker
from .threads import call, has_loop


class FrameworkRun:
    def __init__(
        self, lease: Lease[Record], message: Message, channels: Mapping[str, Channel], calls: RunCalls
    ) -> None:
        self._lease = lease
        self._record = lease.item
        self._message = message
        self._channels = channels
        self._calls = calls
        self._entry = calls.entry
        self._unkeyed: set[str] = set()  # the marks of this entry's actions that have no key

    # Most entries only return their reply, so these are built when they are first used.

    @property
    def _journal(self) -> Journal:
        self._calls.journal = self._calls.journal or Journal(
            self._lease, self._entry, self._calls.strands, Earlier([], [], [])
        )
        return self._calls.journal

    @cached_property
    def _speaker(self) -> Speaker:
        return Speaker(self._lease, self._message, self._channels, self._journal, self._calls)

    async def _write(self, work: Work[R]) -> R:
        return await self._calls.write(self._lease, work)

    async def _read(self, fn: Callable[[], Any], name: str = "", fingerprint: tuple[str, str] = ("", "")) -> Any:
        async def compute() -> dict[str, Any]:
            if isinstance(value := await call(fn), File):
                return {"file": await keep_file(self._lease, value)}
            return {"value": encode_result(value, "the value of run.read")}

        self._calls.check()
        check_function(fn, "run.read", "run.read(lambda: price_of(order))")
        step = Step(kind="read", name=name, mark=name, fingerprint=fingerprint)
        try:
            return await self._journal.step(step, compute)
        except NotDone as error:
            self._entry.note_not_done(error, "")
            raise

    async def read_named(self, name: str, fn: Callable[[], Any]) -> Any:
        """Do what `read` does, for a value that is costly to get again, such as a model's turn.

        The value is stored at once, and an operator's retry recognises it by its name. Use each name once in a run.
        """
        value = await self._calls.make(self._read(fn, step_key(name)))
        if self._journal.has_unsaved:
            await self._calls.make(self._journal.save())
        return value

    async def past(self, *, own: bool = False) -> conversations.Past:
        """Read all that a built-in agent needs of the conversation. With `own`, only the sender's `/new` counts.

        This is no step, so a later entry may get something else.
        """
        return await self._calls.make(
            self._write(lambda tx: conversations.past(tx, self._record, self._message, own=own))
        )

    # For an agent that works elsewhere

    @property
    def waits(self) -> int:
        """How often the message has paused: to sleep, for an answer, or behind another message's question."""
        return self._record.waits

    async def hand_over(self, timeout: float, said: str = "") -> str:
        """Let another process act for this entry, and return its token for the HTTP API at `/runs/{record_id}`.

        `timeout` is how many seconds that process has. `said` is the user's message as the history should keep it.
        """
        token, self._entry.has_remote = secrets.token_urlsafe(32), True
        self._entry.check()
        self._journal.mark_as_met()
        store = partial(runs.give_to_remote, token=token, timeout=timeout, said=said[: conversations.EXCERPT])
        await self._calls.make(self._journal.write(store))
        return token

    def leave_pending(self) -> NoReturn:
        """End the handler but not the run. Whoever has the token from `hand_over` must finish it before the timeout."""
        if not self._entry.has_remote:
            raise RuntimeError("call run.hand_over before run.leave_pending")
        raise self._entry.stop(LeftPending())

    # For frameworks that resume midway, as a graph does

    def count_steps_by(self, task_of: Callable[[], str], attempt_of: Callable[[], int] = lambda: 1) -> None:
        """Replay steps separately for each of a framework's tasks. Call this before each invocation.

        `task_of` returns the name of the task that is running. A question with `task=` covers the replies of the tasks
        whose names start with that value. `attempt_of` counts how often the invocation has started the running task.
        """
        attempts: dict[str, int] = {}

        def node_of() -> str:
            if (node := task_of()) and has_loop() and (attempt := attempt_of()) > attempts.setdefault(node, 1):
                attempts[node] = attempt
                self._restart_nodes(node)
            return node

        self._calls.strands.node_of = node_of
        self._restart_nodes()

    def _restart_nodes(self, node: str = "") -> None:
        self._journal.restart_nodes(node)
        self._speaker.covers.restart_nodes(node)
        self._unkeyed = {mark for mark in self._unkeyed if not mark.endswith(node)}

    @property
    def tasks_without_consent(self) -> set[str]:
        """The tasks that were given a yes which no longer counts, as after a restore, and have not asked since.

        If such a task has finished, it cannot ask again, so do not go on from it.
        """
        asked = [question for question in self._journal.stored.questions if question.node]
        lapsed = {question.node for question in asked if question.is_dropped and question.granted}
        return lapsed - {question.node for question in asked if question.has_outcome}

    async def confirm_lease(self) -> None:
        """Raise if this process has lost the run, as it can after a long pause.

        Call this before writing to another store. It first stores any `state.set`, since a checkpoint may mean that no
        later entry makes that call again.
        """
        if (journal := self._calls.journal) and journal.has_unsaved and journal.state_changes:
            await journal.save(even_if_stopping=True)
        await self._lease.confirm()

    @property
    def actions_called(self) -> int:
        """How many functions `once` has called in this entry."""
        return self._calls.actions_called

    async def wait_for_open_question(self) -> None:
        """End this entry if another message has a question open with this sender.

        The handler is entered again when that question has closed.
        """
        await self._calls.make(self._wait_for_open_question())

    async def _wait_for_open_question(self) -> None:
        if await self._write(partial(ask_queue.is_behind_a_question, record=self._record)):
            raise self._journal.entry.stop(Asks())
