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
from .ending import Ending, Stop
from .once import describe
from .pump import Lease
from .run import Run, current
from .threads import watch_for_blocking

Handler = Callable[[Message, Run], Awaitable[str | None]]

TICK = 0.2
SIGN_OF_LIFE_AFTER = 1.0
_END_STATES = ("done", "waiting", "queued", "failed", "interrupted")
_OUR_ERRORS = (AgentError, AttachmentError, ResultError)


@dataclass(slots=True)
class _Entry:
    """A run while it is in the agent."""

    message: Message
    channel: Channel | None
    began: float
    timed_out: bool = False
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
        self._entries: dict[asyncio.Task[Any], _Entry] = {}

    async def __call__(self, lease: Lease[Record]) -> None:
        await lease.confirm()
        entry = _Entry(lease.item.merged_message, self._channels.get(lease.item.channel), time.monotonic())
        ending = await self._enter(lease, entry)
        seconds = time.monotonic() - entry.began
        record = await lease.end(lambda tx: self._end(tx, lease.item, ending))
        self._seconds[record.state].observe(seconds)
        if record.state == "done":
            log.debug("run_ended", key=record.key, state=record.state, seconds=seconds)
        else:
            _report(record, ending.error)

    async def _enter(self, lease: Lease[Record], entry: _Entry) -> Ending:
        message, ending, task = entry.message, Ending(), asyncio.current_task()
        assert task
        run = Run(lease, entry.channel, message, ending)
        current.set(run)
        bind_contextvars(key=message.key)
        if entry.channel:
            for attachment in message.attachments:
                attachment.bind(entry.channel.download)
        self._entries[task] = entry
        try:
            try:
                text = await self._handler(message, run)
            finally:
                while run._actions and not task.cancelling():
                    await asyncio.wait(run._actions)
            if text is not None:
                ending.reply = await run._parts(text)
        except BaseException as error:  # a handler's `sys.exit()` too
            if task.cancelling() > entry.timed_out:  # the gateway is stopping, or has lost the lease
                raise
            ending.error = error
        finally:
            ending.stopped = True
            del self._entries[task]
            for leftover in (*run._actions, entry.sign_of_life):
                if leftover:
                    leftover.cancel()
        if entry.timed_out:
            task.uncancel()
            ending.error = AgentError(f"the agent took longer than its timeout of {self.settings.timeout:g} s")
        return ending

    async def _end(self, tx: Tx, claimed: Record, ending: Ending) -> Record:
        record = await runs.held(tx, claimed)
        if isinstance(ending.error, Stop) and ending.error.__cause__:  # an action's; its log holds only the type
            record.steps.append(Step(tx.now, "raised", describe(ending.error.__cause__)))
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
                for task, entry in self._entries.items():
                    age = time.monotonic() - entry.began
                    if age >= self.settings.timeout and not entry.timed_out:
                        entry.timed_out = task.cancel()
                    if age >= SIGN_OF_LIFE_AFTER and entry.channel and not entry.sign_of_life:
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


def _report(record: Record, error: BaseException | None) -> None:
    fields: dict[str, Any] = {"reason": record.reason}
    if record.state == "interrupted" and error is not None and error.__cause__:
        fields |= trace(error.__cause__)
    elif record.state in ("failed", "queued") and error is not None and not isinstance(error, _OUR_ERRORS):
        fields = trace(error)  # its text may quote the message, so only the record has it
    (log.info if record.state == "waiting" else log.error)("run_ended", key=record.key, state=record.state, **fields)
