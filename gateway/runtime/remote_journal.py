"""The journal of a run whose calls come over HTTP, where any call may be repeated and several may overlap.

Waits are matched in order. Between two waits, calls may come in any order, and equal calls are one step.
"""

from typing import Any

from msgspec.structs import replace

from ..ledger.outbox.replies import Target
from ..model.documents import WAITS, Step
from ..support.ids import derive
from .covers import Covers, Uncovered
from .journal import Journal, said_of


class RemoteJournal(Journal):
    has_tasks = False

    def resume(self, covers: Covers) -> None:
        """Go on from the steps that this entry's earlier calls have met."""
        self.met = {id: step for id, step in self.steps.items() if step.entry == self._record.attempts}
        self.replay.skip(self.met)
        self._waits = [step for step in self.met.values() if step.is_wait]
        self.is_stored = True
        asked = {step.question: step for step in self._waits if step.question}
        for question in self.stored.questions:
            if question.id in asked:
                covers.note_answered(asked[question.id], question)
        since = max((step.position for step in asked.values()), default=0)
        targets = {reply.step: Target.of(reply) for reply in self.stored.replies if reply.outbox}
        for step in self.met.values():
            if step.kind == "reply" and step.position > since:
                said = said_of(step)
                said.target = said.target or targets.get(said.step)
                opening = str(said.parts[0]) if said.parts else self.texts.get(step.mark, "")
                covers.add(Uncovered(said, opening[:60], step.strand))

    def place(self, call: Step) -> Step:
        call.name = call.mark if call.kind == "reply" else call.name
        call.strand = WAITS if call.is_wait else f"~{len(self._waits)} {derive(call.kind, call.name, call.key)}"
        call.optional = bool(self._record.open_actions)  # it may be part of that action, which a later entry skips
        return call

    def repeated(self, call: Step) -> Step | None:
        if not call.is_wait:
            return next((step for step in self.met.values() if step.strand == call.strand), None)
        same = next((step for step in self._waits if _is_same_wait(step, call)), None)
        is_latest = same is not None and same.position == max(step.position for step in self.met.values())
        if same and not (is_latest and (call.kind == "question" or same.name == call.name or not same.key)):
            raise ValueError(f"this {call.kind} has ended earlier in this run; give each {call.kind} its own key")
        return same

    async def meet(self, call: Step) -> Step:
        step = self.repeated(call) or await super().meet(call)
        # With nothing left to replay, nothing has been done on the failure.
        return replace(step, state="begun", error=None) if step.state == "failed" and not self.is_replaying else step

    def _new(self, call: Step, **fields: Any) -> Step:
        step = super()._new(call, **fields)
        return step if step.is_wait else replace(step, id=derive(step.record_id, step.strand))  # a racing repeat's too


def _is_same_wait(step: Step, call: Step) -> bool:
    return step.kind == call.kind and step.mark == call.mark
