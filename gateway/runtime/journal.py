"""One entry's use of its message's journal: it replays the stored steps, and adds new ones.

A new step is kept in memory until something lasting depends on it: an action, a wait, or a later reply. It is then
stored in that same write. So a message that neither waits nor acts stores no step.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from ..ledger.consent.showing import Said
from ..ledger.inbox import runs
from ..ledger.journal import steps
from ..ledger.journal.replay import Replay
from ..ledger.journal.retry import may_have_acted, to_forget
from ..ledger.tx import Tx
from ..model.documents import LOOSE, Record, Step
from ..store.base import R
from ..store.files import load_file
from ..store.lease import Lease
from ..support.errors import Fenced
from ..support.ids import derive
from ..support.jsonio import encode
from . import mismatch, strands
from .entry import Diverged, Entry, Stop
from .stored_errors import from_stored, to_stored
from .strands import Strand, Strands
from .task_order import SETTLE, TaskOrder

Compute = Callable[[], Awaitable[dict[str, Any]]]  # gives the fields of a step's outcome

_STARTS_SOMETHING = ("action", "question", "sleep")


class Journal:
    has_tasks = True  # a call can wait for the calls of other tasks

    def __init__(self, lease: Lease[Record], entry: Entry, own_strands: Strands, stored: steps.Earlier) -> None:
        self._lease, self._record, self.entry = lease, lease.item, entry
        self.strands, self.stored = own_strands, stored
        self.steps = {step.id: step for step in stored.steps}
        self.met: dict[str, Step] = {}  # the steps of this entry, in the order of their outcomes
        self.is_stored = bool(stored.steps)
        self.texts = {reply.step: reply.summary for reply in stored.replies if not reply.part}  # by their steps' marks
        self.texts |= {question.step: question.text for question in stored.questions}
        self._failures = 0  # of this entry's reads and actions
        self._position = max((step.position for step in stored.steps), default=0)
        self._unsaved: dict[str, Step] = {}
        self._deleted = [step.id for step in stored.steps if step.state == "held" and step.entry != lease.item.attempts]
        for id in self._deleted:
            del self.steps[id]
        last = next(reversed(self.steps.values()), None)
        if last and last.state == "failed":  # nothing has followed the failure, so it is tried again
            self.steps[last.id] = replace(last, state="begun", error=None)
        self.replay = Replay(self.steps.values())
        self._order = TaskOrder(self.replay, self.strands, self.entry, has_tasks=self.has_tasks)
        own_strands.on_cancelled = self.replay.abandon

    # Meeting steps

    def place(self, call: Step) -> Step:
        """Say which task makes a call."""
        strand = self.strands.here()
        call.strand, call.node = call.strand or strand.name, call.node or strand.node
        if strand.order == "any order":
            call.strand += f"~{derive(call.kind, call.name, call.key)[:16]}"
        call.optional = strands.current.get() is None  # a thread without our context may be working for an action
        return call

    def repeated(self, call: Step) -> Step | None:
        """The step of this entry that a call only repeats. That happens only over HTTP."""
        return None

    async def meet(self, call: Step) -> Step:
        """Return the stored step that a call replays, or else a new step for it. Stops an entry that has diverged.

        Before a step that is `begun` is carried out, call `clear`.
        """
        strand = self.strands.here()
        self._order.check(strand)
        if strand.order == "inner":
            return self._new(call, optional=True)
        verdict, stored = self.replay.match(call)
        if stored is None:
            is_unsent = call.kind == "reply" and self.is_upgraded and not call.node and strand.has_siblings
            if is_unsent and all(reply.step != call.mark for reply in self.stored.replies):
                await self._order.until_all_are_met(strand, "")  # it is new, unless its own task has yet to wait
            return self._new(call, state="held" if verdict == "held" else "begun")
        if verdict == "diverged" or stored.state == "erased":
            raise self.diverge(mismatch.reason(stored, call, self.texts))
        await self._order.take(stored, strand)
        if stored.strand == LOOSE:
            name = stored.name if call.kind == "question" else call.name  # it may have changed since it was asked
            return self.record(
                stored, strand=call.strand, node=call.node, key=call.key, name=name, optional=call.optional
            )
        self.met[stored.id] = stored
        if stored.state == "cancelled":
            await self._order.hang(strand, float(stored.value))
            raise self.diverge(mismatch.not_cancelled(stored, self.texts))
        return stored

    def _new(self, call: Step, **fields: Any) -> Step:
        self._position += 1
        id = derive(self._record.id, self._record.attempts, self._position)
        return replace(call, id=id, record_id=self._record.id, began=self._position, **fields)

    async def clear(self, step: Step) -> None:
        """Wait until every stored step has been met, so that this one may be carried out."""
        strand = self.strands.here()
        if strand.order == "inner" or (self.is_upgraded and step.kind not in _STARTS_SOMETHING):
            return
        node = "" if self.is_upgraded and not strand.has_siblings else step.node  # an upgrade's steps have no node
        if expected := await self._order.until_all_are_met(strand, node):
            raise self.diverge(mismatch.reason(expected, step, self.texts))

    @property
    def is_replaying(self) -> bool:
        return self.replay.unmet(self.strands.here().node) is not None

    @property
    def is_upgraded(self) -> bool:
        """Whether this entry is on its way to a wait of an earlier format, which did not store what came before it."""
        expected = self.replay.unmet()
        return expected is not None and expected.strand == LOOSE

    def diverge(self, reason: str) -> Stop:
        self._order.wake_all()
        return self.entry.stop(Diverged(reason))

    def as_latest(self, step: Step, **outcome: Any) -> Step:
        return replace(step, position=self._position + 1, entry=self._record.attempts, **outcome)

    def record(self, step: Step, **outcome: Any) -> Step:
        """Make a step the journal's latest. An inner step is left out, since no later entry meets it."""
        step = self.as_latest(step, **outcome)
        self._position += 1
        if (strand := self.strands.here()).order == "inner":
            strand.sources += tuple(step.sources)  # the outer step's value may hold what this one has read
        if strand.order != "inner" or step.is_pending:
            self.met.pop(step.id, None)
            self.steps[step.id] = self.met[step.id] = self._unsaved[step.id] = step
        return step

    def note_reply(self, step: Step, said: Said) -> None:
        """Finish a reply's step. It keeps what a question over HTTP needs, but no words that the outbox has."""
        value = encode(said if said.parts else Said(said.step, said.digest, in_action=said.in_action)).decode()
        if step.id in self.met and step.state == "done":
            self.met[step.id] = replace(step, value=value)
        else:
            self.record(step, state="held" if step.state == "held" else "done", value=value)

    async def carry_out(self, step: Step, compute: Compute) -> Step:
        """Give a begun step its outcome: the fields that `compute` returns, or else the error that it raises."""
        strand: Strand = self.strands.here()
        step, began, failures = self.record(step), time.monotonic(), self._failures
        try:
            try:
                with strands.inside(strand, step.id) as inner:
                    outcome = await compute()
            finally:
                # A replay lets another task's error cancel this call before it ends, so this entry must too.
                for _ in range(SETTLE if self._failures > failures else 0):
                    await asyncio.sleep(0)
        except asyncio.CancelledError:
            if not (self.entry.stopped or self.strands.is_left_over(strand)):
                self.record(step, state="cancelled", optional=True, value=f"{time.monotonic() - began:.3f}")
            raise
        except Exception as error:
            self._failures += 1
            self.record(step, state="failed", error=to_stored(error))
            raise
        outcome["sources"] = [*dict.fromkeys([*outcome.get("sources", ()), *inner.sources])]
        return self.record(step, state="done", **outcome)

    async def step(self, call: Step, compute: Compute) -> Any:
        """Return the value of a call that starts nothing: from its stored step, or else from `compute`."""
        step = await self.meet(self.place(call))
        if step.state == "begun":
            await self.clear(step)
            step = await self.carry_out(step, compute)
        return await self.value_of(step)

    async def value_of(self, step: Step) -> Any:
        """Return a finished step's value, or raise its error."""
        if step.error:
            raise from_stored(step.error, self.diverge)
        return await load_file(self._lease.store, step.file) if step.file else json.loads(step.value)

    def restart_nodes(self, node: str = "") -> None:
        """Replay the steps of a graph's nodes from their tops. One that is named has failed, and is tried again."""
        self.strands.restart_nodes(node)
        own = [step for step in self.steps.values() if step.node and node in ("", step.node) and step.state != "held"]
        own.sort(key=lambda step: step.position)
        for step in to_forget(own, past_sleeps=False) if node else ():
            if may_have_acted(step):
                self.steps[step.id] = replace(step, state="begun", error=None)
            else:
                self._forget(step)
        self.replay.restart_nodes(self.steps[step.id] for step in own if step.id in self.steps)
        self._order.wake_all()

    def _forget(self, step: Step) -> None:
        self._deleted.append(step.id)
        for known in (self.steps, self.met, self._unsaved):
            known.pop(step.id, None)

    # Storing steps

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    async def write(self, work: Callable[[Tx, Record], Awaitable[R]], *, even_if_stopping: bool = False) -> R:
        """Run a transaction that also stores the new steps. Raises `Stop` if the run is over."""
        unsaved, deleted, self._unsaved, self._deleted = self._unsaved, self._deleted, {}, []
        self.is_stored |= bool(unsaved)

        async def with_steps(tx: Tx) -> R:
            record = await (runs.require_lease if even_if_stopping else runs.may_go_on)(tx, self._record)
            await steps.save(tx, record, unsaved.values(), deleted)
            return await work(tx, record)

        try:
            return await self._lease.write(with_steps)
        except BaseException as error:
            self._unsaved, self._deleted = unsaved | self._unsaved, deleted + self._deleted
            if isinstance(error, Fenced):
                raise self.entry.stop() from None
            raise

    async def save(self, *, even_if_stopping: bool = False) -> None:
        async def nothing_else(tx: Tx, record: Record) -> None:
            return

        await self.write(nothing_else, even_if_stopping=even_if_stopping)

    async def save_at_end(self, tx: Tx, record: Record) -> None:
        await steps.save(tx, record, self._unsaved.values(), self._deleted)

    def has_revised(self, node: str) -> bool:
        """Whether this entry has changed the replies before the latest question."""
        return bool(self.replay.dropped(node)) or any(step.state == "held" for step in self.met.values())

    def keep_this_path(self, node: str) -> None:
        """Make the replies that this entry has changed the journal's own, since their question is asked anew."""
        for step in self.replay.dropped(node):
            self._forget(step)
        if any(step.state == "held" for step in self.met.values()):
            for step in [*self.met.values()]:
                self.record(step, state="done" if step.state == "held" else step.state)

    def mark_as_met(self) -> None:
        """Store which steps this entry has met, so that calls over HTTP can go on from here."""
        for step in self.met.values():
            if step.entry != self._record.attempts:
                self._unsaved[step.id] = replace(step, entry=self._record.attempts)

    async def why_it_may_not_end(self, tx: Tx, record: Record) -> str:
        """The reason why the handler may not return yet, which is that it has left out a step. Empty if it may."""
        replay = self.replay
        if record.remote:  # other calls of this entry may have gone to any replica
            stored = await steps.load(tx, record)
            replay = Replay(stored)
            replay.skip({*self.met, *(step.id for step in stored if step.entry == record.attempts)})
        latest = replay.open_question  # it may be a graph's, whose node would then have to come to it
        is_untaken = latest and any(q.id == latest.question and q.state == "answered" for q in self.stored.questions)
        expected = replay.unmet() or (latest if is_untaken else None)
        return mismatch.reason(expected, None, self.texts) if expected else ""

    @property
    def state_changes(self) -> list[Step]:
        """The calls of `state.set` that have yet to take effect, oldest first."""
        return sorted((step for step in self.steps.values() if step.is_pending), key=lambda step: step.position)


def said_of(step: Step) -> Said:
    return msgspec.json.decode(step.value, type=Said)
