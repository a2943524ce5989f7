"""Matches the calls of one entry into a handler with the steps that earlier entries stored. It does no I/O.

Each call must be the next stored step of its strand. A call with no stored step is new, and may be carried out only
when `Replay.unmet` finds nothing. The one exception is rule 3 of consent: until something has followed the latest
question, the replies that it covers may change, and it is then asked anew.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Container, Iterable
from typing import Literal, NamedTuple

from ...model.documents import LOOSE, WAITS, Step

Fit = Literal[
    "stored",  # the call is `Match.step`, and gets its outcome
    "new",
    "held",  # a changed reply before the latest question
    "diverged",  # `Match.step` was expected instead
]


class Match(NamedTuple):
    verdict: Fit
    step: Step | None = None


def is_same(stored: Step, call: Step) -> bool:
    """Whether a call is this step. Any question will do for a question, since consent judges how it has changed."""
    if stored.kind == "sleep" and call.key and not stored.key:  # an upgrade knows a sleep's mark, but not its key
        return is_same_loose(stored, call)
    return stored.kind == call.kind and (call.kind == "question" or (stored.name, stored.key) == (call.name, call.key))


def is_same_loose(stored: Step, call: Step) -> bool:
    """Whether a call is this loose step."""
    if not call.mark or (stored.kind, stored.mark) != (call.kind, call.mark):
        return False
    if call.kind != "sleep":
        return True
    # A sleep never stands for a longer one. Only an upgrade's may have been until a date.
    return float(call.name) <= float(stored.name) if call.name else not stored.optional


class Replay:
    """The steps that an entry has yet to meet."""

    def __init__(self, steps: Iterable[Step]) -> None:
        ordered = sorted((step for step in steps if step.state != "held"), key=_position)
        # The latest question, if nothing has followed it
        self.open_question = ordered[-1] if ordered and ordered[-1].kind == "question" else None
        self._revisable = _covered_replies(self.open_question, ordered) if self.open_question else {}
        self._ahead: dict[str, deque[Step]] = defaultdict(deque)  # by strand
        self._required: dict[str, OrderedDict[str, Step]] = defaultdict(OrderedDict)  # by node, and then by id
        self._passed_over: list[Step] = []
        reads = [step for step in ordered if step.fingerprint[0]]
        self._read_code = {(step.strand, step.fingerprint[0]) for step in reads}
        self._readers: dict[tuple[str, str], set[str]] = defaultdict(set)  # the strands, by fingerprint
        for step in reads:
            self._readers[step.fingerprint].add(step.strand)
        self._expect(ordered)

    def _expect(self, ordered: list[Step]) -> None:
        for step in ordered:
            self._ahead[step.strand].append(step)
            if not self._may_pass_over(step):
                self._required[step.node][step.id] = step

    def _may_pass_over(self, step: Step) -> bool:
        return step.optional or step.id in self._revisable

    def match(self, call: Step) -> Match:
        """Judge a call. A stored step that it matches is offered to no other call; pass it to `meet` in its turn."""
        ahead = self._ahead[call.strand]
        found = next((step for step in ahead if is_same(step, call) or not self._may_pass_over(step)), None)
        if found and is_same(found, call) and not self._is_another_read(found, call):
            while (first := ahead.popleft()) is not found:
                self._passed_over.append(first)
            return Match("stored", found)
        is_covered = call.kind == "reply" and self.open_question and _may_revise(self.open_question, call)
        if is_covered and not (found and found.kind == "reply"):  # an earlier question covers that one
            return Match("held")
        if found:
            return Match("diverged", found)
        if loose := self._find_loose(call):
            self._ahead[LOOSE].remove(loose)
            return Match("stored", loose)
        return Match("new")

    def _is_another_read(self, found: Step, call: Step) -> bool:
        """Whether a read looks unlike its step and just like another's, so that it would get the wrong value.

        That happens when workers take other items from a queue, or when a deployment swaps two reads.
        """
        if found.fingerprint == call.fingerprint:
            return False
        in_other_task = any(strand != call.strand for strand in self._readers.get(call.fingerprint, ()))
        code = call.fingerprint[0]
        return in_other_task or (code != found.fingerprint[0] and (call.strand, code) in self._read_code)

    def _find_loose(self, call: Step) -> Step | None:
        loose = self._ahead[LOOSE]
        found = next((step for step in loose if is_same_loose(step, call)), None)
        asks_in_order = call.kind == "question" and (not call.strand or call.strand.endswith(WAITS))
        return found or (self.open_question if asks_in_order and self.open_question in loose else None)

    def meet(self, step: Step) -> None:
        """Note that the entry has been given this step."""
        self._required[step.node].pop(step.id, None)

    def skip(self, met: Container[str]) -> None:
        """Pass over the steps with these ids, which the entry has met in another process."""
        for strand, ahead in self._ahead.items():
            self._ahead[strand] = deque(step for step in ahead if step.id not in met)
        for required in self._required.values():
            for id in [id for id in required if id in met]:
                del required[id]
        if self.open_question and self.open_question.id in met:
            self.close_question()

    def abandon(self, strand: str) -> None:
        """Expect nothing more of a task that the handler has cancelled, perhaps sooner than on an earlier entry."""
        for step in self._ahead.get(strand, ()):
            self.meet(step)

    def close_question(self) -> None:
        """Note that the latest question's answer stands, so that nothing may change any more."""
        self.open_question, self._revisable = None, {}

    def comes_next(self, node: str) -> Step | None:
        """The step whose turn it is. Tasks get their outcomes in the order in which they first got them."""
        steps = self._required[node].values()
        return next((s for s in steps if s.state != "begun" and s.strand != LOOSE and not s.is_interrupt), None)

    def unmet(self, node: str = "", *, interrupts: bool = True) -> Step | None:
        """The first step that must be met before anything new may happen in a node, or else outside any graph.

        A graph's other nodes do not count, since one that has finished never runs again.
        """
        steps = self._required[node].values()
        return next((step for step in steps if interrupts or not step.is_interrupt), None)

    def dropped(self, node: str) -> list[Step]:
        """The replies that the latest question covered, and that this entry has not made."""
        left = [*self._passed_over, *(step for steps in self._ahead.values() for step in steps)]
        return [step for step in left if step.id in self._revisable and step.node == node]

    def restart_nodes(self, steps: Iterable[Step]) -> None:
        """Expect the graph's steps again, because its nodes are about to run from their tops.

        The answers to their interrupts are not given again, since the graph keeps those.
        """
        again = [step for step in steps if step.node and not step.is_interrupt]
        for step in again:
            self._ahead.pop(step.strand, None)
            self.meet(step)
        self._passed_over = [step for step in self._passed_over if step.node not in {one.node for one in again}]
        self._expect(sorted(again, key=_position))


def _position(step: Step) -> int:
    return step.position


def _may_revise(question: Step, reply: Step) -> bool:
    """Whether a reply may change with the latest question. Another task's may not, since it comes at no fixed point."""
    return question.covers(reply.strand) if question.strand.endswith(WAITS) else question.strand == reply.strand


def _covered_replies(question: Step, ordered: list[Step]) -> dict[str, Step]:
    """The replies that a question covers, and no earlier question does."""
    covered: dict[str, Step] = {}
    for step in ordered:
        if step.kind == "reply" and _may_revise(question, step):
            covered[step.id] = step
        elif step.kind == "question" and step is not question:
            covered = {id: reply for id, reply in covered.items() if not step.covers(reply.strand)}
    return covered
