"""Keeps a handler's threads and its `sys.exit()` from harming the gateway, whose event loop it shares."""

import asyncio
import inspect
import traceback
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from . import strands
from .strands import Strand, Strands

T = TypeVar("T")


class Sandbox:
    """One run's own thread pool for `asyncio.to_thread`, so that its hung calls delay no other run."""

    _pool: ThreadPoolExecutor | None = None

    def __init__(self, own_strands: Strands) -> None:
        self.strands = own_strands

    def pool(self) -> ThreadPoolExecutor:
        self._pool = self._pool or ThreadPoolExecutor(thread_name_prefix="run")
        return self._pool

    def release(self) -> None:
        """End the idle threads. A task that outlives the run gets a new pool."""
        if self._pool:
            self._pool.shutdown(wait=False)
            self._pool = None


sandbox: ContextVar[Sandbox | None] = ContextVar("sandbox", default=None)  # set in a handler's tasks


class _Executor(ThreadPoolExecutor):
    def __init__(self, others: Executor) -> None:
        super().__init__()
        self._others = others

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        own = sandbox.get()
        return (own.pool() if own else self._others).submit(function, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._others.shutdown(wait, cancel_futures=cancel_futures)


class _TaskFactory:
    def __init__(self, previous: Any) -> None:
        def through_previous(coroutine: Any, loop: asyncio.AbstractEventLoop, **options: Any) -> Any:
            return previous(loop, coroutine, **options)

        self._create: Callable[..., Any] = through_previous if previous else asyncio.Task

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        context = options.get("context")
        in_run = sandbox.get() if context is None else context.get(sandbox)
        if not (in_run and asyncio.iscoroutine(coroutine)):
            return self._create(coroutine, loop=loop, **options)
        parent = in_run.strands.here(strands.current.get() if context is None else context.get(strands.current))
        strand = parent if _is_made_by_wait_for() else in_run.strands.for_task(parent, coroutine)
        task = self._create(_without_exit(coroutine, strand), loop=loop, **options)
        task.add_done_callback(lambda _: coroutine.close())  # a task cancelled at once never awaits it
        if strand is not parent and strand.order == "in order":
            in_run.strands.running.add(strand.name)
            task.add_done_callback(partial(in_run.strands.note_end, strand))
        return task


def _is_made_by_wait_for() -> bool:
    """Python 3.11's `asyncio.wait_for` makes a task, and later versions make none. It counts as its caller's."""
    frames = islice(traceback.walk_stack(inspect.currentframe()), 6)
    return any(frame.f_code is asyncio.wait_for.__code__ for frame, _ in frames)


async def _without_exit(coroutine: Coroutine[Any, Any, T], strand: Strand) -> T:
    strands.current.set(strand)
    try:
        return await coroutine
    except (SystemExit, KeyboardInterrupt) as error:  # asyncio lets these two out of a task, and ends the loop
        raise RuntimeError(f"a task of the handler raised {error!r}") from error


def isolate_handlers() -> None:
    """Install the isolation on the running loop. Tasks and threads that start outside a run are not affected."""
    loop = asyncio.get_running_loop()
    if not isinstance(previous := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(previous))
        chosen = getattr(loop, "_default_executor", None)  # by an application that embeds the gateway
        loop.set_default_executor(_Executor(chosen or ThreadPoolExecutor(thread_name_prefix="asyncio")))
