"""Names a handler's tasks, so that each finds its own steps on a later entry.

A strand is the calls that one task makes, in order. The handler's own is named "". Any other task is named by the task
that started it, and by how many that one had started before.
"""

import asyncio
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

Order = Literal[
    "in order",
    "any order",  # the calls come from threads, so only their names tell them apart
    "inner",  # the calls are made inside an action or a read, which a later entry skips as a whole
]


@dataclass(eq=False, slots=True)
class Strand:
    name: str
    owner: object  # the `mark` of its `Strands`; a reference to that would be a cycle, made for every message
    order: Order = "in order"
    node: str = ""  # the graph's task that it belongs to
    parent: "Strand | None" = None
    group: str = ""  # its parent counts the tasks of each group apart
    started: dict[str, int] = field(default_factory=dict)
    reader: int = 0  # the one thread that may call `read_sync` in it
    sources: tuple[str, ...] = ()  # of an inner strand: the documents that its calls have copied from

    @property
    def root(self) -> "Strand":
        return self.parent.root if self.parent else self

    @property
    def has_siblings(self) -> bool:
        """Whether other tasks of its kind may run beside it."""
        return self.parent is not None and (self.parent.started.get(self.group, 0) > 1 or self.parent.has_siblings)

    def branch(self, name: str, order: Order, group: str = "") -> "Strand":
        return Strand(name, self.owner, order, self.node, self, group)


current: ContextVar[Strand | None] = ContextVar("strand", default=None)


class Strands:
    """The strands of one entry."""

    def __init__(self) -> None:
        self.mark = object()
        self.running: set[str] = set()  # the names of the handler's unfinished tasks, besides its own
        self.ended: set[str] = set()
        self.node_of: Callable[[], str] = str
        self.on_cancelled: Callable[[str], None] | None = None
        self._roots: dict[str, Strand] = {}

    def restart_nodes(self, node: str = "") -> None:
        """Begin the strands of this node anew, or else those of every node."""
        over = tuple(self._roots.pop(one).name for one in [*self._roots] if one and node in ("", one))
        self.ended = {name for name in self.ended if not name.startswith(over)}
        self.running = {name for name in self.running if not name.startswith(over)}

    def note_end(self, strand: Strand, task: asyncio.Task[Any]) -> None:
        if not self.is_left_over(strand):
            self.running.discard(strand.name)
            self.ended.add(strand.name)
            if task.cancelled() and self.on_cancelled:
                self.on_cancelled(strand.name)

    def is_left_over(self, strand: Strand) -> bool:
        """Whether the strand belongs to an earlier run of its node."""
        return strand.root is not self._roots.get(strand.node)

    def here(self, strand: Strand | None = None) -> Strand:
        """The strand of the code that is running. Code that has lost the handler's context counts as a thread."""
        strand, node = strand or current.get(), self.node_of()
        if strand is None or strand.owner is not self.mark:
            return self.root(node).branch(self.root(node).name, "any order")
        if strand.order == "inner" or not node or node == strand.node:
            return strand
        return self.root(node) if strand.order == "in order" else self.root(node).branch(f"{node}/", "any order")

    def root(self, node: str = "") -> Strand:
        if node not in self._roots:
            self._roots[node] = Strand(node and f"{node}/", self.mark, node=node)
        return self._roots[node]

    def for_task(self, parent: Strand, coroutine: Any) -> Strand:
        """Name the strand of a task that is being started."""
        if parent.order != "in order":
            return parent
        if asyncio.current_task() is None:  # a thread or a callback starts it, at no fixed point
            return parent.branch(parent.name, "any order")
        group = _library_of(coroutine)
        number = parent.started[group] = parent.started.get(group, 0) + 1
        return parent.branch(f"{parent.name}{group}{number}/", "in order", group)


def check_reading_thread() -> None:
    """Refuse a read from a pool of threads. It has no name, so a replay could not tell it from its neighbours."""
    strand, thread = current.get(), threading.get_ident()
    if strand and strand.order == "inner":
        return
    if strand is None or strand.reader not in (0, thread):
        raise RuntimeError(
            "run.read_sync cannot be called from a pool of threads; put the whole pool inside one read, "
            "or start each thread with asyncio.to_thread"
        )
    strand.reader = thread


def _library_of(coroutine: Any) -> str:
    """The library whose code a task runs, or "" for the handler's code and our own.

    A library may start a task on one entry and not on the next, as for a first connection. That must rename no other.
    """
    if (frame := getattr(coroutine, "cr_frame", None)) is None:
        return ""
    package = str(frame.f_globals.get("__name__", "")).partition(".")[0]
    is_library = "-packages" in frame.f_code.co_filename or package in sys.stdlib_module_names
    return f"{package} " if is_library and package != "gateway" else ""


@contextmanager
def inside(strand: Strand, step_id: str) -> Iterator[Strand]:
    """Mark the calls of an action's or a read's function as inner ones."""
    token = current.set(inner := strand.branch(f"{strand.name}({step_id})/", "inner"))
    try:
        yield inner
    finally:
        current.reset(token)
