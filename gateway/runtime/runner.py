"""Takes one claimed message through the agent, and records how the run ended."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from structlog.contextvars import bind_contextvars

from ..channel.channel import Channel
from ..config.schema import AgentSettings
from ..ledger.inbox.cancellation import STOPPING
from ..ledger.inbox.runs import Claimed
from ..model.documents import Record, send_lane
from ..model.message import Message
from ..store.base import Store
from ..store.lease import Lease
from ..support.errors import AgentError, AttachmentError, Fenced, ResultError, StoreUnavailable
from ..support.logs import log, trace
from ..support.metrics import Metrics
from . import ending, strands
from .arguments import check_text
from .attachment_texts import AttachmentTexts
from .calls import NOT_AWAITED, RunCalls
from .completion import complete, is_incomplete
from .entry import Entry, Raised, Returned, Stop
from .errors import innermost
from .isolation import Sandbox, sandbox
from .journal import Journal
from .relay import Relay
from .run import Run, current
from .threads import watch_for_blocking

Handler = Callable[[Message, Run], Awaitable[str | None]]
Middleware = Callable[[Message, Run, Handler], Awaitable[str | None]]
_Result = tuple[str | None, BaseException | None]

TICK = 0.2
TYPING_AFTER = 1.0
UNWIND_AFTER_STOP = 5  # seconds for a handler to exit after its run has stopped, as at a question
UNWIND_AFTER_CANCEL = 1  # seconds for a cancelled handler to exit; then the run ends without it
_END_STATES = ("done", "waiting", "queued", "failed", "interrupted", "ignored", "cancelled", "running")
_NO_REPLY = Returned()
_OUR_ERRORS = (AgentError, AttachmentError, ResultError)


@dataclass(slots=True)
class _Running:
    """One entry into the agent, while it is running."""

    record_id: int
    message: Message
    channel: Channel
    began: float
    deadline: float
    worker: asyncio.Task[Any]
    entry: Entry
    calls: RunCalls
    overdue: bool = False
    called_off: bool = False
    typing: asyncio.Task[None] | None = None


class Surroundings(Protocol):
    """What a runner uses of the gateway."""

    metrics: Metrics
    served: dict[str, Channel]
    texts: AttachmentTexts


class Runner:
    """Runs the messages of one agent. A worker calls it with each message that it has claimed."""

    def __init__(
        self,
        agent: Handler,
        middleware: Sequence[Middleware],
        name: str,
        settings: AgentSettings,
        gateway: Surroundings,
    ) -> None:
        self._texts = gateway.texts
        self._agent = agent
        self._middleware = middleware
        self._name = name
        self._debug = log.debug  # looked up once, since every message calls it
        self.settings = settings
        self._channels = gateway.served
        self._seconds = {state: gateway.metrics.run_seconds.labels(state) for state in _END_STATES}
        self._running: dict[asyncio.Task[Any], _Running] = {}  # by the handler's task
        self._left_behind: set[asyncio.Task[Any]] = set()

    async def __call__(self, lease: Lease[Record], claimed: Claimed) -> None:
        if lease.item.desk_work:
            await Relay(lease, claimed[0].message, self._channels).work()
            return
        calls, (body, earlier) = RunCalls(entry := Entry()), claimed
        if earlier:
            calls.journal = Journal(lease, entry, calls.strands, earlier)
        channel = self._channels[lease.item.channel]
        if is_incomplete(body):
            await complete(lease, channel, body)
        await lease.confirm()
        now, worker = time.monotonic(), asyncio.current_task()
        assert worker
        running = _Running(body.id, body.whole(), channel, now, now + self.settings.timeout, worker, entry, calls)
        await self._enter(lease, running)
        seconds = time.monotonic() - running.began
        if isinstance(entry.ending, Returned) and entry.ending.reply:
            lease.store.expect_work(send_lane((entry.ending.target or lease.item).channel))
        try:
            record = await lease.end(lambda tx: ending.end(tx, lease.item, entry, calls.journal))
        except Fenced:
            if entry.has_remote:
                return
            raise
        self._seconds[record.state].observe(seconds)
        if record.state not in ("done", "running"):
            _report(record, entry)
        else:
            self._debug("run_ended", key=record.key, state=record.state, seconds=seconds)

    async def _enter(self, lease: Lease[Record], running: _Running) -> None:
        """Run the handler in a task of its own, so that nothing it does to that task can affect the worker."""
        message, entry, calls = running.message, running.entry, running.calls
        run = Run(lease, message, self._channels, calls)
        for attachment in message.attachments:
            self._texts.bind(attachment, running.channel, lease.item)
        loop = running.worker.get_loop()
        returned: asyncio.Future[_Result] = loop.create_future()
        handler = loop.create_task(self._handle(running, run, returned))
        self._running[handler] = running
        try:
            text, error = await returned
            if calls.are_under_way:
                await calls.finished()
            if error is not None or entry.stopped:
                entry.stop(Raised(error or Stop()))
            elif calls.unawaited:
                raise RuntimeError(NOT_AWAITED)
            else:
                calls.ended = entry.stopped = True
                entry.ending = (
                    _NO_REPLY if text is None else Returned(*await running.channel.render_reply(check_text(text)))
                )
        except asyncio.CancelledError:
            if not running.overdue or running.worker.uncancel():  # the gateway is stopping, or has lost the lease
                raise
            entry.stop(Raised(AgentError(f"the agent took longer than its timeout of {self.settings.timeout:g} s")))
        except Exception as raised:
            entry.stop(Raised(raised))
        finally:
            entry.stopped = True
            del self._running[handler]
            if running.typing:
                running.typing.cancel()
            if running.calls.actions or not handler.done():
                await self._cancel(handler, running)
            if running.calls.preview:
                await running.calls.preview.end()

    async def _handle(self, running: _Running, run: Run, returned: asyncio.Future[_Result]) -> None:
        current.set(run)
        sandbox.set(own := Sandbox(running.calls.strands))
        strands.current.set(own.strands.root())
        bind_contextvars(key=running.message.key)
        try:
            result: _Result = await self._call_chain(0, running.entry, running.message, run), None
        except BaseException as error:  # this includes the handler's `sys.exit()`
            result = None, error
        own.release()
        if not returned.done():
            returned.set_result(result)

    async def _call_chain(self, depth: int, entry: Entry, message: Message, run: Run) -> str | None:
        """Call the middleware from `depth` on, and then the agent."""
        if depth < len(self._middleware):
            return await self._middleware[depth](message, run, partial(self._call_chain, depth + 1, entry))
        entry.message = message
        entry.final = reply = await self._agent(message, run)
        return reply

    async def _cancel(self, handler: asyncio.Task[None], running: _Running) -> None:
        """Cancel a handler and its actions.

        A handler that ignores this keeps running, but its `run` refuses all calls.
        """
        handler.cancel()
        for action in running.calls.actions.values():
            action.cancel()
        tasks = {handler, *running.calls.actions}
        self._left_behind |= tasks  # collecting a task raises in it, which a bare `except:` would catch too
        for task in tasks:
            task.add_done_callback(self._left_behind.discard)
        _, stubborn = await asyncio.wait(tasks, timeout=UNWIND_AFTER_CANCEL)
        if stubborn:
            advice = "the handler may be catching CancelledError, as a bare `except:` does"
            log.warning("handler_left_behind", handler=self._name, key=running.message.key, advice=advice)

    async def supervise(self) -> None:
        """Time out runs, start their typing indicators, and report a blocked event loop. One timer serves all runs."""
        signs: set[asyncio.Task[None]] = set()
        with watch_for_blocking(self._report_blocking) as beat:
            while True:
                await asyncio.sleep(TICK)
                beat()
                now = time.monotonic()
                for running in self._running.values():
                    if running.entry.stopped and not running.calls.actions:
                        running.deadline = min(running.deadline, now + (0 if running.called_off else UNWIND_AFTER_STOP))
                    if now >= running.deadline and not running.overdue:
                        running.overdue = running.worker.cancel()
                        if running.entry.stopped and not running.called_off:
                            log.warning(
                                "handler_cancelled",
                                key=running.message.key,
                                reason="the handler went on after its run had stopped",
                            )
                    if now - running.began >= TYPING_AFTER and not running.typing:
                        running.typing = asyncio.create_task(running.channel.show_working(running.message))
                        signs.add(running.typing)  # keep a reference, since it may tidy up after its run
                        running.typing.add_done_callback(signs.discard)

    async def watch_for_cancellations(self, store: Store) -> None:
        """Stop the runs whose messages have been cancelled. Their actions are allowed to end first."""
        with store.signals.watch(STOPPING) as wakeup:
            while True:
                await wakeup.wait(min(store.poll, 5))
                if by_id := {running.record_id: running for running in self._running.values()}:
                    with suppress(StoreUnavailable):
                        for record in await store.view(lambda tx: tx.get_many(Record, [*by_id])):
                            if record.stopping and not (
                                record.remote and record.open_actions
                            ):  # the agent must report those
                                by_id[record.id].called_off = by_id[record.id].entry.stopped = True

    def _report_blocking(self, task: asyncio.Task[Any] | None, stack: list[str]) -> None:
        if self._running:
            running = self._running.get(task) if task else None
            advice = "acks wait meanwhile; pass blocking calls to run.once or asyncio.to_thread"
            log.warning(
                "event_loop_blocked", handler=self._name, key=running and running.message.key, at=stack, advice=advice
            )


def _report(record: Record, entry: Entry) -> None:
    # The reason may quote a question, or name whom it is put to, so only the record has it then.
    may_quote = record.state == "waiting" or (record.state == "interrupted" and not record.blocked_on)
    fields: dict[str, Any] = {} if may_quote else {"reason": record.reason}
    error = innermost(entry.ending.error) if isinstance(entry.ending, Raised) else None
    if record.state == "interrupted" and entry.action_error is not None:
        fields |= trace(innermost(entry.action_error))
    elif record.state in ("failed", "queued") and error is not None:
        # The text of an error from the user's code may quote the message, so only the record has it.
        fields = {"reason": f"{type(error).__name__}: {error}"} if isinstance(error, _OUR_ERRORS) else trace(error)
    is_same_outage = record.state == "queued" and 0 < (record.unreachable_since or 0) < record.changed_at
    report = (
        log.debug if is_same_outage else log.info if record.state in ("waiting", "ignored", "cancelled") else log.error
    )
    report("run_ended", key=record.key, state=record.state, **fields)
