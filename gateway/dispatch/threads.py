"""Keeps blocking code off the event loop, and names the code that blocks it anyway."""

import asyncio
import contextvars
import inspect
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ..logs import log

BEAT = 0.25
BLOCKED_AFTER = 0.5


async def call(function: Callable[..., Any], *args: Any) -> Any:
    """Await an async function; run a plain one in a thread of its own."""
    if inspect.iscoroutinefunction(function):
        return await function(*args)
    # Not a pool: a call that hangs must neither use up a worker nor keep the process from exiting.
    future: Future[Any] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*args))
            except StopIteration as error:  # a future cannot carry it
                future.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    result = await asyncio.wrap_future(future)
    return await result if inspect.isawaitable(result) else result  # as from `lambda: send(mail)`


async def watch_for_blocking(handler: str, running: dict[asyncio.Task[Any], str]) -> None:
    """`running` maps each run's task to its key."""
    loop, loop_thread, stop = asyncio.get_running_loop(), threading.get_ident(), threading.Event()
    beat = time.monotonic()

    def watch() -> None:
        reported = 0.0
        while not stop.wait(BEAT):
            if beat != reported and time.monotonic() - beat > BEAT + BLOCKED_AFTER and running:
                reported, task = beat, asyncio.current_task(loop)
                frames = traceback.extract_stack(sys._current_frames()[loop_thread])[-6:]
                log.warning(
                    "event_loop_blocked",
                    handler=handler,
                    key=running.get(task) if task else None,
                    at=[f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames],
                    advice="acks wait meanwhile; pass blocking calls to run.once or asyncio.to_thread",
                )

    threading.Thread(target=watch, daemon=True).start()
    try:
        while True:
            await asyncio.sleep(BEAT)
            beat = time.monotonic()
    finally:
        stop.set()
