"""Takes one claimed message through the agent, and records how the run ended."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from structlog.contextvars import bind_contextvars

from ..channel.channel import Channel
from ..config.schema import AgentSettings
from ..ledger.inbox.cancellation import STOPPING
from ..ledger.tx import Tx
from ..model.documents import Body, Question, Record, Reply, send_lane
from ..model.message import Message
from ..store.base import Store
from ..store.lease import Lease
from ..support.errors import AgentError, AttachmentError, Fenced, ResultError, StoreUnavailable
from ..support.logs import log, trace
from ..support.metrics import Metrics
from . import ending
from .arguments import check_text
from .calls import NOT_AWAITED, Calls
from .completion import complete, is_incomplete
from .isolation import Sandbox, sandbox
from .journal import Journal
from .once import innermost
from .outcome import RunOutcome
from .run import Run, current
from .threads import watch_for_blocking

Handler = Callable[[Message, Run], Awaitable[str | None]]
Middleware = Callable[[Message, Run, Handler], Awaitable[str | None]]
_Returned = tuple[str | None, BaseException | None]

TICK = 0.2
TYPING_AFTER = 1.0
UNWIND_AFTER_STOP = 5  # seconds for a handler to exit after its run has stopped, as at a question
UNWIND_AFTER_CANCEL = 1  # seconds for a cancelled handler to exit; then the run ends without it
_END_STATES = ("done", "waiting", "queued", "failed", "interrupted", "cancelled", "running")
_OUR_ERRORS = (AgentError, AttachmentError, ResultError)


@dataclass(slots=True)
class _Entry:
    """One entry into the agent, while it is running."""

    record_id: int
    message: Message
    channel: Channel
    began: float
    deadline: float
    worker: asyncio.Task[Any]
    outcome: RunOutcome
    calls: Calls
    overdue: bool = False
    called_off: bool = False
    typing: asyncio.Task[None] | None = None


class Runner:
    """Runs the messages of one agent. A worker calls it with each message that it has claimed."""

    def __init__(
        self,
        agent: Handler,
        middleware: Sequence[Middleware],
        name: str,
        settings: AgentSettings,
        channels: Mapping[str, Channel],
        metrics: Metrics,
    ) -> None:
        self._agent = agent
        self._middleware = middleware
        self._name = name
        self._debug = log.debug  # looked up once, since every message calls it
        self.settings = settings
        self._channels = channels
        self._seconds = {state: metrics.run_seconds.labels(state) for state in _END_STATES}
        self._entries: dict[asyncio.Task[Any], _Entry] = {}  # by the handler's task
        self._left_behind: set[asyncio.Task[Any]] = set()

    async def __call__(self, lease: Lease[Record], body: Body) -> None:
        journal = await _read_journal(lease) if lease.item.attempts > 1 else Journal([], [])
        channel = self._channels[lease.item.channel]
        if is_incomplete(body):
            await complete(lease, channel, body)
        await lease.confirm()
        now, worker, outcome = (
            time.monotonic(),
            asyncio.current_task(),
            RunOutcome(met=journal.replay.met if lease.item.waits else ()),
        )
        assert worker
        entry = _Entry(
            body.id, body.whole(), channel, now, now + self.settings.timeout, worker, outcome, Calls(outcome)
        )
        await self._enter(lease, entry, journal)
        seconds = time.monotonic() - entry.began
        if outcome.reply:
            lease.store.expect_work(send_lane((outcome.reply_target or lease.item).channel))
        try:
            record = await lease.end(lambda tx: ending.end(tx, lease.item, outcome))
        except Fenced:
            if outcome.handed_over:
                return
            raise
        self._seconds[record.state].observe(seconds)
        if record.state not in ("done", "running"):
            _report(record, outcome)
        else:
            self._debug("run_ended", key=record.key, state=record.state, seconds=seconds)

    async def _enter(self, lease: Lease[Record], entry: _Entry, journal: Journal) -> None:
        """Run the handler in a task of its own, so that nothing it does to that task can affect the worker."""
        message, outcome = entry.message, entry.outcome
        run = Run(lease, message, self._channels, journal, entry.calls)
        for attachment in message.attachments:
            attachment.bind(entry.channel.download)
        returned: asyncio.Future[_Returned] = asyncio.get_running_loop().create_future()
        handler = journal.own_task = asyncio.create_task(self._handle(entry, run, journal, returned))
        self._entries[handler] = entry
        try:
            text, outcome.error = await returned
            if entry.calls.are_under_way:
                await entry.calls.finished()
            if entry.calls.unawaited and outcome.error is None and not outcome.stopped:
                raise RuntimeError(NOT_AWAITED)
            if text is not None and not outcome.stopped:
                outcome.reply, outcome.reply_target = await entry.channel.render_reply(check_text(text))
        except asyncio.CancelledError:
            if not entry.overdue or entry.worker.uncancel():  # the gateway is stopping, or has lost the lease
                raise
            outcome.error = AgentError(f"the agent took longer than its timeout of {self.settings.timeout:g} s")
        except Exception as error:
            outcome.error = error
        finally:
            entry.calls.ended = not outcome.stopped and outcome.error is None
            outcome.stopped = True
            journal.own_task = None  # its context holds the journal, and a cycle for each run keeps the collector busy
            del self._entries[handler]
            if entry.typing:
                entry.typing.cancel()
            if entry.calls.actions or not handler.done():
                await self._cancel(handler, entry)
            if entry.calls.preview:
                await entry.calls.preview.end()

    async def _handle(self, entry: _Entry, run: Run, journal: Journal, returned: asyncio.Future[_Returned]) -> None:
        current.set(run)
        sandbox.set(own := Sandbox())
        journal.child_tasks = lambda: own.tasks - entry.calls.actions_begun
        bind_contextvars(key=entry.message.key)
        try:
            result: _Returned = await self._call_chain(0, entry.outcome, entry.message, run), None
        except BaseException as error:  # this includes the handler's `sys.exit()`
            result = None, error
        own.release()
        if not returned.done():
            returned.set_result(result)

    async def _call_chain(self, depth: int, outcome: RunOutcome, message: Message, run: Run) -> str | None:
        """Call the middleware from `depth` on, and then the agent."""
        if depth < len(self._middleware):
            return await self._middleware[depth](message, run, partial(self._call_chain, depth + 1, outcome))
        reply = await self._agent(message, run)
        outcome.note_turn(message, reply)  # the history gets the message as middleware left it, perhaps redacted
        return reply

    async def _cancel(self, handler: asyncio.Task[None], entry: _Entry) -> None:
        """Cancel a handler and its actions.

        A handler that ignores this keeps running, but its `run` refuses all calls.
        """
        handler.cancel()
        for action in entry.calls.actions.values():
            action.cancel()
        tasks = {handler, *entry.calls.actions}
        self._left_behind |= tasks  # collecting a task raises in it, which a bare `except:` would catch too
        for task in tasks:
            task.add_done_callback(self._left_behind.discard)
        _, stubborn = await asyncio.wait(tasks, timeout=UNWIND_AFTER_CANCEL)
        if stubborn:
            advice = "the handler may be catching CancelledError, as a bare `except:` does"
            log.warning("handler_left_behind", handler=self._name, key=entry.message.key, advice=advice)

    async def supervise(self) -> None:
        """Time out runs, start their typing indicators, and report a blocked event loop. One timer serves all runs."""
        signs: set[asyncio.Task[None]] = set()
        with watch_for_blocking(self._report_blocking) as beat:
            while True:
                await asyncio.sleep(TICK)
                beat()
                now = time.monotonic()
                for entry in self._entries.values():
                    if entry.outcome.stopped and not entry.calls.actions:
                        entry.deadline = min(entry.deadline, now + (0 if entry.called_off else UNWIND_AFTER_STOP))
                    if now >= entry.deadline and not entry.overdue:
                        entry.overdue = entry.worker.cancel()
                        if entry.outcome.stopped and not entry.called_off:
                            log.warning(
                                "handler_cancelled",
                                key=entry.message.key,
                                reason="the handler went on after its run had stopped",
                            )
                    if now - entry.began >= TYPING_AFTER and not entry.typing:
                        entry.typing = asyncio.create_task(entry.channel.show_working(entry.message))
                        signs.add(entry.typing)  # keep a reference, since it may tidy up after its run
                        entry.typing.add_done_callback(signs.discard)

    async def watch_for_cancellations(self, store: Store) -> None:
        """Stop the runs whose messages have been cancelled. Their actions are allowed to end first."""
        with store.signals.watch(STOPPING) as wakeup:
            while True:
                await wakeup.wait(min(store.poll, 5))
                if entries := {entry.record_id: entry for entry in self._entries.values()}:
                    with suppress(StoreUnavailable):
                        for record in await store.view(lambda tx: tx.get_many(Record, [*entries])):
                            if record.stopping and not (
                                record.remote and record.open_actions
                            ):  # the agent must report those
                                entries[record.id].called_off = entries[record.id].outcome.stopped = True

    def _report_blocking(self, task: asyncio.Task[Any] | None, stack: list[str]) -> None:
        if self._entries:
            entry = self._entries.get(task) if task else None
            advice = "acks wait meanwhile; pass blocking calls to run.once or asyncio.to_thread"
            log.warning(
                "event_loop_blocked", handler=self._name, key=entry and entry.message.key, at=stack, advice=advice
            )


async def _read_journal(lease: Lease[Record]) -> Journal:
    record = lease.item

    async def read(tx: Tx) -> Journal:
        return Journal(await tx.owned_by(Reply, record.id), await tx.owned_by(Question, record.id))

    return await lease.write(read)


def _report(record: Record, outcome: RunOutcome) -> None:
    # The reason may quote a question, or name whom it is put to, so only the record has it then.
    fields: dict[str, Any] = {} if record.state == "waiting" or outcome.diverged else {"reason": record.reason}
    error = None if outcome.error is None else innermost(outcome.error)
    if record.state == "interrupted" and outcome.action_error is not None:
        fields |= trace(innermost(outcome.action_error))
    elif record.state in ("failed", "queued") and error is not None:
        # The text of an error from the user's code may quote the message, so only the record has it.
        fields = {"reason": f"{type(error).__name__}: {error}"} if isinstance(error, _OUR_ERRORS) else trace(error)
    (log.info if record.state in ("waiting", "cancelled") else log.error)(
        "run_ended", key=record.key, state=record.state, **fields
    )
