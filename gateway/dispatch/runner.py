"""Takes one claimed message through the agent, and records how the run ended."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from structlog.contextvars import bind_contextvars

from ..channel import Channel
from ..config.schema import AgentSettings
from ..errors import AgentError, AttachmentError, NotStarted, ResultError
from ..ledger import questions, runs
from ..logs import log, trace
from ..message import Message
from ..metrics import Metrics
from ..store.model import Record, Step
from ..store.tx import Tx
from .calls import Calls
from .ending import Ending
from .isolation import RunThreads, run_threads
from .once import describe, innermost
from .pump import Lease
from .run import Run, current
from .threads import watch_for_blocking

Handler = Callable[[Message, Run], Awaitable[str | None]]
_Returned = tuple[str | None, BaseException | None]

TICK = 0.2
SIGN_OF_LIFE_AFTER = 1.0
UNWIND_AFTER_STOP = 5  # for a handler whose run has stopped, as at a question; then it is cancelled
UNWIND_AFTER_CANCEL = 1  # then the run ends without it
_END_STATES = ("done", "waiting", "queued", "failed", "interrupted")
_OUR_ERRORS = (AgentError, AttachmentError, ResultError)


@dataclass(slots=True)
class _Entry:
    """A run while it is in the agent."""

    message: Message
    channel: Channel | None
    began: float
    deadline: float
    worker: asyncio.Task[Any]
    ending: Ending
    calls: Calls
    overdue: bool = False
    sign_of_life: asyncio.Task[None] | None = None


class Runner:
    def __init__(
        self, handler: Handler, name: str, settings: AgentSettings, channels: Mapping[str, Channel], metrics: Metrics
    ) -> None:
        self._handler = handler
        self._name = name
        self.settings = settings
        self._channels = channels
        self._seconds = {state: metrics.run_seconds.labels(state) for state in _END_STATES}
        self._entries: dict[asyncio.Task[Any], _Entry] = {}  # by the handler's task
        self._left_behind: set[asyncio.Task[Any]] = set()

    async def __call__(self, lease: Lease[Record]) -> None:
        await lease.confirm()
        now, worker, ending = time.monotonic(), asyncio.current_task(), Ending()
        assert worker
        message, channel = lease.item.merged_message, self._channels.get(lease.item.channel)
        entry = _Entry(message, channel, now, now + self.settings.timeout, worker, ending, Calls(ending))
        await self._enter(lease, entry)
        seconds = time.monotonic() - entry.began
        record = await lease.end(lambda tx: self._end(tx, lease.item, ending))
        self._seconds[record.state].observe(seconds)
        if record.state == "done":
            log.debug("run_ended", key=record.key, state=record.state, seconds=seconds)
        else:
            _report(record, ending)

    async def _enter(self, lease: Lease[Record], entry: _Entry) -> None:
        """The handler has a task of its own. Nothing that it does to that task reaches this one, the worker."""
        message, ending = entry.message, entry.ending
        run = Run(lease, entry.channel, message, ending, entry.calls)
        if entry.channel:
            for attachment in message.attachments:
                attachment.bind(entry.channel.download)
        returned: asyncio.Future[_Returned] = asyncio.get_running_loop().create_future()
        handler = asyncio.create_task(self._handle(message, run, returned))
        self._entries[handler] = entry
        try:
            text, ending.error = await returned
            await entry.calls.finished()
            if text is not None and not ending.stopped:
                ending.reply = await run._parts(text)
        except asyncio.CancelledError:
            if not entry.overdue or entry.worker.uncancel():  # the gateway is stopping, or has lost the lease
                raise
            ending.error = AgentError(f"the agent took longer than its timeout of {self.settings.timeout:g} s")
        except Exception as error:
            ending.error = error
        finally:
            ending.stopped = True
            del self._entries[handler]
            if entry.sign_of_life:
                entry.sign_of_life.cancel()
            if entry.calls.actions or not handler.done():
                await self._cancel(handler, entry)

    async def _handle(self, message: Message, run: Run, returned: asyncio.Future[_Returned]) -> None:
        current.set(run)
        run_threads.set(threads := RunThreads())
        bind_contextvars(key=message.key)
        try:
            outcome: _Returned = await self._handler(message, run), None
        except BaseException as error:  # its `sys.exit()` too
            outcome = None, error
        threads.release()
        if not returned.done():
            returned.set_result(outcome)

    async def _cancel(self, handler: asyncio.Task[None], entry: _Entry) -> None:
        """One that does not obey goes on without its run, in which it can start nothing."""
        handler.cancel()
        for action in entry.calls.actions.values():
            action.cancel()
        tasks = {handler, *entry.calls.actions}
        self._left_behind |= tasks  # collecting a task raises in it, which a bare `except:` would catch too
        for task in tasks:
            task.add_done_callback(self._left_behind.discard)
        _, stubborn = await asyncio.wait(tasks, timeout=UNWIND_AFTER_CANCEL)
        if stubborn:
            advice = "it may be catching CancelledError, as a bare `except:` does"
            log.warning("handler_left_behind", handler=self._name, key=entry.message.key, advice=advice)

    async def _end(self, tx: Tx, claimed: Record, ending: Ending) -> Record:
        record = await runs.held(tx, claimed)
        if ending.action_error is not None:  # the action's log holds only its type
            record.steps.append(Step(tx.now, "raised", describe(ending.action_error)))
        if (ending.unknown or record.open_actions) and await runs.stop_at_unknown(tx, record, ending.unknown):
            return record
        if ending.waits:
            await questions.ask(tx, record, ending.question, ending.question_parts, self.settings.question_timeout)
        elif isinstance(ending.error, NotStarted):
            await runs.postpone(tx, record, describe(ending.error))
        elif ending.error is not None:
            await runs.fail(tx, record, describe(ending.error))
        else:
            await runs.succeed(tx, record, ending.reply, ending.note)
        return record

    async def supervise(self) -> None:
        """One clock for all runs: it times them out, starts their signs of life, and notices a blocked loop."""
        signs: set[asyncio.Task[None]] = set()
        with watch_for_blocking(self._report_blocking) as beat:
            while True:
                await asyncio.sleep(TICK)
                beat()
                now = time.monotonic()
                for entry in self._entries.values():
                    if entry.ending.stopped and not entry.calls.actions:
                        entry.deadline = min(entry.deadline, now + UNWIND_AFTER_STOP)
                    if now >= entry.deadline and not entry.overdue:
                        entry.overdue = entry.worker.cancel()
                    if now - entry.began >= SIGN_OF_LIFE_AFTER and entry.channel and not entry.sign_of_life:
                        entry.sign_of_life = asyncio.create_task(entry.channel.show_working(entry.message))
                        signs.add(entry.sign_of_life)  # it may tidy up after its run has ended
                        entry.sign_of_life.add_done_callback(signs.discard)

    def _report_blocking(self, task: asyncio.Task[Any] | None, stack: list[str]) -> None:
        if self._entries:
            entry = self._entries.get(task) if task else None
            advice = "acks wait meanwhile; pass blocking calls to run.once or asyncio.to_thread"
            log.warning(
                "event_loop_blocked", handler=self._name, key=entry and entry.message.key, at=stack, advice=advice
            )


def _report(record: Record, ending: Ending) -> None:
    fields: dict[str, Any] = {"reason": record.reason}
    error = None if ending.error is None else innermost(ending.error)
    if record.state == "interrupted" and ending.action_error is not None:
        fields |= trace(innermost(ending.action_error))
    elif record.state in ("failed", "queued") and error is not None and not isinstance(error, _OUR_ERRORS):
        fields = trace(error)  # its text may quote the message, so only the record has it
    (log.info if record.state == "waiting" else log.error)("run_ended", key=record.key, state=record.state, **fields)
