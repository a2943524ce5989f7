"""Runs long Python work in a thread without slowing acks.

An ack needs the interpreter's lock dozens of times, and each time a busy thread keeps it for a whole switch interval.
A short interval slows the plain path, so it holds only while such work runs.
"""

import asyncio
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from typing import Any, TypeVar

T = TypeVar("T")

SHORT_INTERVAL = 0.0005  # seconds
_lock = threading.Lock()
_intervals: list[float] = []  # one for each piece of work that is running; the first is the process's own


def in_background(executor: Executor | None, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
    def run() -> T:
        with _lock:
            _intervals.append(sys.getswitchinterval())
            sys.setswitchinterval(SHORT_INTERVAL)
        try:
            return work(*arguments)
        finally:
            with _lock:
                sys.setswitchinterval(_intervals.pop())

    return asyncio.get_running_loop().run_in_executor(executor, run)
