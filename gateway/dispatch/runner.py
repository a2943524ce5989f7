"""Takes one claimed message through the agent, and records how the run ended."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from structlog.contextvars import bind_contextvars

from ..channel import Channel
from ..config.schema import AgentSettings
from ..errors import AgentError, AttachmentError, NotStarted, ResultError
from ..ledger import questions, runs
from ..logs import log, trace
from ..message import Message
from ..metrics import Metrics
from ..store.model import Record
from ..store.tx import Tx
from .ending import Ending
from .once import describe
from .pump import Lease
from .run import Run, current

Handler = Callable[[Message, Run], Awaitable[str | None]]

SIGN_OF_LIFE_AFTER = 1.0


class Runner:
    def __init__(
        self, handler: Handler, settings: AgentSettings, channels: Mapping[str, Channel], metrics: Metrics
    ) -> None:
        self._handler = handler
        self._settings = settings
        self._channels = channels
        self._metrics = metrics
        self._signs: set[asyncio.Task[None]] = set()
        self.running: dict[asyncio.Task[Any], str] = {}

    async def __call__(self, lease: Lease[Record]) -> None:
        await lease.confirm()
        ending, began = Ending(), time.monotonic()
        parts, error = await self._enter(lease, ending)
        seconds = time.monotonic() - began
        record = await lease.write(lambda tx: self._end(tx, lease.item, ending, parts, error))

        self._metrics.run_seconds.observe(seconds)
        self._metrics.runs.labels(record.state).inc()
        if record.state in ("done", "waiting"):
            log.info("run_ended", key=record.key, state=record.state, seconds=round(seconds, 3))
        elif (
            error
            and record.state != "interrupted"
            and not isinstance(error, AgentError | AttachmentError | ResultError)
        ):
            log.error("run_ended", key=record.key, state=record.state, **trace(error))  # its text is in the record
        else:
            cause = error.__cause__ if error else None
            log.error(
                "run_ended", key=record.key, state=record.state, reason=record.reason, **(trace(cause) if cause else {})
            )

    async def _enter(self, lease: Lease[Record], ending: Ending) -> tuple[list[str], BaseException | None]:
        """The final reply, or what the handler raised."""
        channel, message = self._channels.get(lease.item.channel), lease.item.merged_message
        run, task = Run(lease, channel, message, ending), asyncio.current_task()
        assert task
        current.set(run)
        bind_contextvars(key=message.key)
        self.running[task] = message.key
        sign = _SignOfLife(channel, message, self._signs)
        for attachment in message.attachments if channel else ():
            attachment.bind(channel.download)  # type: ignore[union-attr]
        deadline = asyncio.timeout(self._settings.timeout)
        try:
            async with deadline:
                try:
                    text = await self._handler(message, run)
                finally:
                    while run._actions and not task.cancelling():
                        await asyncio.wait(run._actions)
            if deadline.expired():  # the handler swallowed its cancellation
                raise TimeoutError
            return [] if text is None else run._parts(text), None
        except BaseException as error:  # a handler's `sys.exit()` too
            if task.cancelling():
                raise
            if deadline.expired():
                return [], AgentError(f"the agent took longer than its timeout of {self._settings.timeout:g} s")
            return [], error
        finally:
            ending.stopped = True
            sign.end()
            del self.running[task]
            for action in run._actions:
                action.cancel()

    async def _end(
        self, tx: Tx, claimed: Record, ending: Ending, parts: list[str], error: BaseException | None
    ) -> Record:
        record = await runs.held(tx, claimed)
        if (ending.unknown or record.open_actions) and await runs.stop_at_unknown(tx, record, ending.unknown):
            return record
        if ending.waits:
            await questions.ask(tx, record, ending.question, ending.question_parts, self._settings.question_timeout)
        elif isinstance(error, NotStarted):
            await runs.postpone(tx, record, describe(error))
        elif error:
            await runs.fail(tx, record, describe(error))
        else:
            await runs.succeed(tx, record, parts, ending.note)
        return record


class _SignOfLife:
    """Best effort, in a task of its own, so that it can neither delay nor fail the run."""

    def __init__(self, channel: Channel | None, message: Message, tasks: set[asyncio.Task[None]]) -> None:
        self._pending: asyncio.TimerHandle | asyncio.Task[None] | None = None
        if channel and channel.account.settings.typing:
            self._pending = asyncio.get_running_loop().call_later(
                SIGN_OF_LIFE_AFTER, self._start, channel, message, tasks
            )

    def _start(self, channel: Channel, message: Message, tasks: set[asyncio.Task[None]]) -> None:
        async def show() -> None:
            try:
                await channel.adapter.show_working(message)
            except Exception as error:
                log.debug("sign_of_life_failed", key=message.key, **trace(error))

        self._pending = task = asyncio.create_task(show())
        tasks.add(task)
        task.add_done_callback(tasks.discard)

    def end(self) -> None:
        if self._pending:
            self._pending.cancel()
