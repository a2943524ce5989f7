"""Matches what one entry into the handler does with what earlier entries did. It reads and writes nothing itself."""

import itertools
from collections.abc import Callable
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec

from ..ledger.actions import Permit
from ..ledger.outbox import Target
from ..ledger.questions import Asking, Said
from ..model.content import FileRef, Part
from ..model.documents import CHILD_TASK, Action, Question, Record, Reply
from ..model.migrated import find_interrupt, loose_digest, loose_step
from ..support.ids import derive

MAX_REPEATS = 2

_MEND = "keep what can change inside run.once, then retry the message"


class Diverged(Exception):
    """This entry cannot go on. The text tells an operator why."""


class _Made(NamedTuple):
    """A reply of this entry that no question has covered yet."""

    number: int
    said: Said
    graph_task: str
    opening: str  # of its text


class Step(msgspec.Struct, omit_defaults=True):
    """What an entry has come past, for one that is spread over several HTTP calls."""

    said: Said | None = None
    opening: str = ""
    deed: str = ""  # an action's id
    done: bool = False
    question: int = 0
    stale: bool = False


class Journal:
    def __init__(self, record: Record, replies: list[Reply], questions: list[Question]) -> None:
        self._migrated = record.migrated
        self._questions = questions
        self.asked_before_upgrade = False
        self._stored: set[tuple[str, str]] = set()
        self._steps: set[str] = set()
        self._in_doubt: set[str] = set()
        self._by_step: dict[str, Question] = {}
        self._by_key: dict[tuple[str, bool], Question] = {}
        self._latest: Question | None = None  # the stretch before it is closed until this entry gets there
        for reply in replies:
            self._take_reply(reply)
        for question in questions:
            self._take_question(question)

        self._approved = False  # an approval has returned true
        # An earlier answer whose text has changed may now stand for something else. A yes is trusted again once an
        # action after it turns out to be done.
        self._stale_yes = self._stale_answer = False

        self.own_task: object = None  # the asyncio task that the handler was entered in
        self.child_tasks: Callable[[], int] = int  # how many it has started
        self.graph_task: Callable[[], str] = str
        self._counts: dict[tuple[str, ...], int] = {}
        self._made: dict[object, list[_Made]] = {}  # by asyncio task
        self._numbers = itertools.count()
        self._acted = False
        self._used: set[int] = set()
        self._met: dict[int, Question] = {}
        self.steps: list[Step] = []  # of this call, once `resume` has been called
        self._keeps_steps = False

    def _take_reply(self, reply: Reply) -> None:
        self._stored.add((reply.step, reply.digest))
        self._steps.add(reply.step)
        if reply.state in ("unknown", "failed"):
            self._in_doubt.add(reply.id)

    def _take_question(self, question: Question) -> None:
        self.asked_before_upgrade |= question.migrated
        if question.standing == "valid":
            self._by_step[question.step] = question
            if question.key:
                self._by_key[question.key, question.approval] = question
            if not question.task:
                self._latest = question

    def resume(self, steps: list[Step]) -> None:
        """Go on from where an entry's earlier calls have got to."""
        by_id = {question.id: question for question in self._questions}
        for step in steps:
            if step.said:
                self._made.setdefault(None, []).append(_Made(next(self._numbers), step.said, "", step.opening))
            elif step.deed:
                self._acted, self._stale_yes = True, self._stale_yes and not step.done
            else:
                self._made.clear()
                self._acted = False
                self._use(by_id[step.question], stale=step.stale)
        self._keeps_steps = True

    def _note(self, **step: Any) -> None:
        if self._keeps_steps:
            self.steps.append(Step(**step))

    def start_over(self, graph_task: Callable[[], str]) -> None:
        """The same code is about to be executed again within this entry."""
        self.graph_task = graph_task
        self._counts = {what: n for what, n in self._counts.items() if not what[1]}
        self._made = {task: [made for made in own if not made.graph_task] for task, own in self._made.items()}

    def _count(self, *what: str) -> int:
        self._counts[what] = self._counts.get(what, 0) + 1
        return self._counts[what]

    def reply(
        self, text: str, key: str, parts: list[Part], target: Target | None, task: object
    ) -> tuple[Said | None, bool]:
        """Note a reply, and say whether it is new. A file is known by its name; a yes covers its bytes too."""
        place, files = self.graph_task(), [part for part in parts if isinstance(part, FileRef)]
        where = [target.address] if target else []
        what = [text, *where, *(file.name for file in files)]
        step = derive("key", key, *where) if key else derive("text", place, *what, self._count("text", place, *what))
        said = Said(step, derive("text", *what, *(file.id for file in files)), target)
        if self._migrated and not (files or target):
            loose = loose_digest([*map(str, parts)])
            if (step := loose_step(loose, self._count("loose", place, loose))) in self._steps:
                said = Said(step, loose)
            elif self._latest and self._latest.migrated and not self._latest.approval:
                return None, False  # it was sent under its line of code, and no yes rests on it
        is_new = said.step not in self._steps
        if is_new:
            self._steps.add(said.step)
            self._stored.add((said.step, said.digest))
        elif (said.step, said.digest) not in self._stored:
            said.parts = parts  # a question may have to show it
        self._made.setdefault(task, []).append(_Made(next(self._numbers), said, place, (text or what[-1])[:60]))
        self._note(said=said, opening=text[:60])
        return said, is_new

    def may_start(self, action: Action, task: object) -> Permit:
        self._acted |= action.is_deed
        if action.is_deed:
            self._note(deed=action.id)
        if self._stale_yes:
            return Permit.NONE
        latest = None if action.task else self._latest
        if latest and latest.migrated and task is not self.own_task:  # it may have been asked in a child task
            return Permit.ANY
        return Permit.RETRY if latest and (self._approved or not action.idempotent) else Permit.ANY

    def found_done(self, action: Action) -> None:
        if action.is_deed:
            self._stale_yes = False
            self._note(deed=action.id, done=True)

    def check_end(self) -> None:
        """Raises `Diverged` if an answer that was meant for one thing has kept the handler from another's."""
        if self._stale_answer and self._latest:
            raise Diverged(f"the handler ended before its latest question, and what it shows has changed; {_MEND}")
        last = self._questions[-1] if self._questions else None
        if last and last.of_graph and last.answer and last.standing == "valid" and not last.used:
            raise Diverged("the graph ended without taking its latest answer; its nodes may have been renamed")

    def question(self, wanted: Question, task: object, graph_task: str) -> Question | Asking:
        """The earlier question whose answer holds, or else what to ask. Raises `Diverged`."""
        text, approval, key, place = wanted.text, wanted.approval, wanted.key, self.graph_task()
        if key and not graph_task and self._count("key", place, key) > 1:
            raise ValueError(f"the key {key!r} is used for two questions in this run; give each its own")
        what = [str(approval), text, *filter(None, [wanted.form])]
        wanted.step = derive("question", key or place, *what, 1 if key else self._count("question", place, *what))
        wanted.task = graph_task or ("" if self._keeps_steps or task is self.own_task else CHILD_TASK)
        wanted.after_action, self._acted = self._acted, False
        earlier = self._by_key.get((key, approval)) or self._by_step.get(wanted.step)
        if graph_task and not earlier and self.asked_before_upgrade:
            earlier = find_interrupt(self._by_step, key, approval, text)
        if self._keeps_steps and earlier and earlier.id in self._met:  # the call has been repeated
            if earlier.step != wanted.step or self._made or wanted.after_action or earlier.id != [*self._met][-1]:
                raise ValueError("this question has been answered earlier in this run; give each question its own key")
            return earlier
        covered = self._take_covered(wanted, task, earlier)
        change = _change(earlier, wanted, covered)
        if earlier and (not change or self._is_spent(earlier, wanted)):
            return self._use(earlier, stale=bool(change))

        # A sibling task may ask before the one that has its answer gets that far.
        siblings = max(0, self.child_tasks() - 1) if wanted.task == CHILD_TASK else 0
        if self._unused_in_a_row() > MAX_REPEATS + siblings:
            raise Diverged(f"a question was asked {MAX_REPEATS + 1} times, since {change} changes every time; {_MEND}")
        replaced = {q.id for q in (earlier, None if wanted.task else self._latest) if q}
        return Asking(wanted, [], [made.said for made in covered], sorted(replaced), sorted(self._used))

    def _take_covered(self, wanted: Question, task: object, earlier: Question | None) -> list[_Made]:
        if wanted.task == CHILD_TASK:
            return self._made.pop(task, [])
        made = sorted((made for own in self._made.values() for made in own), key=lambda made: made.number)
        if not wanted.of_graph:
            self._made.clear()
            return made
        # A node runs from its top each time, so also through the replies that its earlier questions covered.
        others = (q for q in self._met.values() if q is not earlier and (q.task == wanted.task or q.migrated))
        settled = {digest for question in others for digest in question.covers}
        return [one for one in made if one.graph_task.startswith(wanted.task) and one.said.digest not in settled]

    def _is_spent(self, earlier: Question, wanted: Question) -> bool:
        """Whether it lies in the closed stretch, and is no yes that has yet to be acted on."""
        if earlier.task or wanted.task or self._latest is None or earlier is self._latest:
            return False
        return not earlier.granted or any(q.after_action for q in self._questions if q.id > earlier.id)

    def _use(self, question: Question, *, stale: bool) -> Question:
        if (
            question.granted
            and not question.used
            and self._in_doubt.intersection(question.context + question.parts[:-1])
        ):
            raise Diverged("the answer was yes, but a reply that it covers may not have arrived; a retry asks again")
        if question is self._latest:
            self._latest = None
        self._met[question.id] = question
        self._note(question=question.id, stale=stale)
        self._approved |= question.granted
        self._stale_answer |= stale
        self._stale_yes |= stale and question.granted
        if not question.used:
            question.used = True
            self._used.add(question.id)
        return question

    def _unused_in_a_row(self) -> int:
        return len([*takewhile(lambda q: not q.used and q.standing != "void", reversed(self._questions))])


def _change(earlier: Question | None, wanted: Question, covered: list[_Made]) -> str:
    """What differs from what was shown. A reply that is merely absent does not count."""
    if earlier is None or (earlier.key and earlier.text != wanted.text):
        return f"its text (now {wanted.text[:60]!r})"
    if earlier.form != wanted.form:
        return "its choices, or who may answer it"
    shown = set(earlier.covers)
    return next((f"a reply before it (now {m.opening!r})" for m in covered if m.said.digest not in shown), "")
