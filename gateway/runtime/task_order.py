"""Makes a handler's tasks wait for each other while their steps are replayed."""

import asyncio
import time
from collections import defaultdict

from ..ledger.journal.replay import Replay
from ..model.documents import LOOSE, Step
from .entry import Entry
from .strands import Strand, Strands

# Seconds without progress
ORDER_PATIENCE = 30  # then tasks get their outcomes in any order, since one may hold a lock that the next needs
TASK_PATIENCE = 5  # then a task that has not been started is given up
LOOK_EVERY = 0.25
SETTLE = 3  # rounds of the event loop, in which the last outcome reaches a `gather` or a task group


class TaskOrder:
    def __init__(self, replay: Replay, strands: Strands, entry: Entry, *, has_tasks: bool) -> None:
        self._replay, self._strands, self._entry = replay, strands, entry
        self._has_tasks = self._keeps_order = has_tasks
        self._moved_at = time.monotonic()
        self._waiting: dict[str, set[asyncio.Future[None]]] = defaultdict(set)  # by step, or under "" for all of them

    async def take(self, step: Step, strand: Strand) -> None:
        """Meet a stored step, once the steps before it have been met."""
        began = time.monotonic()
        while self._keeps_order and (first := self._replay.comes_next(step.node)) and first.position < step.position:
            if step.state == "begun" or step.optional or step.strand == LOOSE:
                break
            await self._wait(step.id, strand)
            # A graph may run its tools one by one on a later entry, so there the order is only a preference.
            is_coming = first.strand in self._strands.running and not step.node
            self._keeps_order &= self._stalled_for(began) < (ORDER_PATIENCE if is_coming else 1)
        for _ in range(SETTLE if self._strands.running else 1):  # one, so that a long replay lets acks through
            await asyncio.sleep(0)
        self.check(strand)
        self._replay.meet(step)
        self._moved_at = time.monotonic()
        following = self._replay.comes_next(step.node)
        self._wake(following.id if following else "")

    async def until_all_are_met(self, strand: Strand, node: str) -> Step | None:
        """Wait until other tasks have met their steps. Returns the step that no task will meet, if there is one."""
        began = time.monotonic()
        # One branch's interrupt ends its whole node, and the other branches may then be anywhere.
        while expected := self._replay.unmet(node, interrupts=strand.node == node and not strand.has_siblings):
            if not self._may_yet_be_met(expected, strand, self._stalled_for(began)):
                return expected
            await self._wait("", strand)
        return None

    def _may_yet_be_met(self, step: Step, waiting: Strand, stalled_for: float) -> bool:
        running = self._strands.running
        if step.strand in self._strands.ended or step.is_interrupt:
            return False
        if step.strand in running and not waiting.name.startswith(step.strand):
            return True
        is_alone = not self._has_tasks or (not running and waiting.order == "in order")
        return not is_alone and stalled_for < TASK_PATIENCE

    def _stalled_for(self, began: float) -> float:
        return time.monotonic() - max(began, self._moved_at)

    def check(self, strand: Strand) -> None:
        self._entry.check()
        if self._strands.is_left_over(strand):
            raise asyncio.CancelledError

    async def hang(self, strand: Strand, lasted: float) -> None:
        """Wait to be cancelled, as this call was on an earlier entry after so many seconds. Returns if it is not."""
        began = time.monotonic()
        while self._stalled_for(began) < 2 * lasted + TASK_PATIENCE:
            await self._wait("", strand)

    async def _wait(self, name: str, strand: Strand) -> None:
        self._waiting[name].add(woken := asyncio.get_running_loop().create_future())
        try:
            await asyncio.wait([woken], timeout=LOOK_EVERY)
        finally:
            self._waiting[name].discard(woken)
        self.check(strand)

    def _wake(self, name: str) -> None:
        for woken in self._waiting.pop(name, ()):
            woken.set_result(None)

    def wake_all(self) -> None:
        for name in [*self._waiting]:
            self._wake(name)
