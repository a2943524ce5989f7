"""Carries out a run's questions and sleeps. Each ends the entry, unless an earlier entry has waited for it."""

from datetime import datetime
from functools import partial

from msgspec.structs import replace

from ..channel.channel import Channel
from ..ledger.consent import changes, questions
from ..ledger.consent.showing import Asking
from ..ledger.outbox.replies import Target
from ..model.address import Address, plain_id
from ..model.documents import WAITS, Question, Record, Step
from ..model.mentions import MAX_MENTIONS, Mention, can_be_mentioned, mentions_of
from ..model.message import Message
from ..store.lease import Lease
from ..support.ids import derive
from ..support.jsonio import well_formed
from .arguments import Duration, QuestionOptions, check_sleep, step_key
from .calls import RunCalls
from .covers import Uncovered
from .entry import Asks, Sleeps
from .journal import Journal
from .mismatch import MEND
from .speaker import Speaker

MAX_SLEEPS = 1000


class Waits:
    def __init__(
        self,
        lease: Lease[Record],
        message: Message,
        channel: Channel,
        journal: Journal,
        calls: RunCalls,
        speaker: Speaker,
    ) -> None:
        self._lease, self._message, self._channel = lease, message, channel
        self._journal, self._calls, self._entry = journal, calls, calls.entry
        self._speaker, self._covers = speaker, speaker.covers
        self._asked = {question.id: question for question in journal.stored.questions}

    async def sleep(self, duration: Duration | None, until: datetime | None, key: object) -> None:
        self._calls.check()
        strand, key = self._journal.strands.here(), step_key(key)
        if strand.order == "inner" or strand.node:
            raise RuntimeError("a run cannot sleep inside run.once, run.read or a graph's node, as none resumes midway")
        wanted = check_sleep(duration, until)
        mark = derive("sleep", key, self._covers.count("", "sleep", key))[:12]
        call = Step(kind="sleep", name="" if duration is None else repr(float(wanted.seconds)), key=key, mark=mark)
        if (step := await self._journal.meet(self._journal.place(call))).state == "done":
            return
        await self._journal.clear(step)
        if sum(other.kind == "sleep" and other.state == "done" for other in self._journal.steps.values()) >= MAX_SLEEPS:
            raise ValueError(f"a message sleeps at most {MAX_SLEEPS:,} times; for what recurs, use a schedule")
        await self._until_others_pause()
        raise self._entry.stop(Sleeps(step, wanted))

    async def _until_others_pause(self) -> None:
        """Let other tasks finish their replies and actions. Ending the entry would leave such an action in doubt."""
        async with self._calls.reply_lock:
            pass
        await self._calls.actions_finished()
        self._entry.check()

    async def ask(self, text: str, approval: bool, options: QuestionOptions) -> Question:
        """Return the question with its outcome, or else end the entry in order to ask it."""
        self._calls.check()
        if self._journal.strands.here().order == "inner":
            raise RuntimeError("a question cannot be asked inside run.once or run.read; ask first")
        if not (isinstance(text, str) and text.strip()):
            raise ValueError("a question is a string that is not empty")
        channel, target = self._speaker.locate(options.to)
        wanted = Question(
            text=well_formed(text), approval=approval, key=well_formed(step_key(options.key)), choices=options.labels()
        )
        timeout, remind = options.seconds()
        call = self._as_call(wanted, self._set_audience(wanted, options.people(), target), options.task)
        if repeated := self._journal.repeated(call):
            return self._asked[repeated.question]
        step = await self._journal.meet(call)
        if step.state == "begun":  # their replies come before this question, so it may cover them
            await self._until_others_pause()
        covered = self._covers.take(call, wanted)
        earlier = self._asked[step.question] if step.state == "done" else None
        if earlier and self._still_holds(step, call, earlier, wanted, covered):
            return await self._take(step, earlier)

        await self._journal.clear(step)
        said = [made.said for made in covered]
        inner = [] if call.strand.removesuffix(WAITS) else self._covers.said_in_actions(said)
        asking = Asking(wanted, [*inner, *said], earlier.id if earlier else 0, target=target)
        asking.timeout, asking.remind = timeout, remind
        async with self._calls.reply_lock:  # if two questions come at once, only the first is asked
            await self._render(asking, text, channel)
        await self._until_others_pause()
        self._journal.keep_this_path(step.node)
        raise self._entry.stop(Asks(replace(step, name=call.name, mark=call.mark), asking))

    def _as_call(self, wanted: Question, audience: list[str], task: str) -> Step:
        """Return the call that a question is. `audience` is empty for a plain question to the sender."""
        key, node = wanted.key, self._journal.strands.here().node
        if key and not task and self._covers.count(node, "key", key) > 1:
            raise ValueError(f"the key {key!r} is used for two questions in this run; give each its own")
        what = [str(wanted.approval), wanted.text, *([derive(*audience, "", *wanted.choices)] if audience else [])]
        wanted.step = derive("question", key or node, *what, 1 if key else self._covers.count(node, "question", *what))
        wanted.of_graph, wanted.node = bool(task), task or node
        self._journal.texts.setdefault(wanted.step, wanted.text)
        call = Step(kind="question", name=derive(key, *what), mark=wanted.step, node=task)
        if task:  # the branches of a subgraph ask in any order, and a key's first word says which one does
            call.strand = f"{task}/{key.partition(' ')[0]}{WAITS}"
        return self._journal.place(call)

    def _still_holds(self, step: Step, call: Step, earlier: Question, wanted: Question, made: list[Uncovered]) -> bool:
        """Rule 3 of consent. Returns False if the question must be asked anew, and stops the entry if it may not be."""
        is_latest = (latest := self._journal.replay.open_question) is not None and latest.id == step.id
        is_same = step.name == call.name if step.name else step.mark == call.mark  # an upgrade gives it no name
        change = "" if is_same else changes.of_terms(earlier, wanted)
        change = change or changes.of_covered(earlier, wanted, {one.said.digest: one.opening for one in made})
        change = change or (changes.REORDERED if is_latest and self._journal.has_revised(step.node) else "")
        if not change:
            return True
        if not is_latest:
            raise self._journal.diverge(f"the question {earlier.text[:60]!r} has changed, in {change}. {MEND}")
        wanted.repeats = earlier.repeats + 1
        if wanted.repeats > changes.MAX_REPEATS:
            raise self._journal.diverge(f"a question has changed {wanted.repeats} times in a row, in {change}. {MEND}")
        return False

    async def _take(self, step: Step, question: Question) -> Question:
        """Give the handler a question's outcome."""
        replies = self._journal.stored.replies
        if question.granted and any(reply.state == "failed" and reply.id in question.context for reply in replies):
            raise self._journal.diverge(
                "a reply sent before the approved question turned out undelivered; retry the message to ask again"
            )
        if (latest := self._journal.replay.open_question) and latest.id == step.id:
            self._journal.replay.close_question()
        self._covers.note_answered(step, question)
        if step.node:  # mark it now, since no later entry reaches it once its node has finished
            await self._calls.write(self._lease, partial(questions.take, id=question.id))
        return question

    async def _render(self, asking: Asking, text: str, channel: Channel) -> None:
        question, target = asking.question, asking.target
        group = Address.parse(target.address).kind == "chat" if target else self._message.group
        asking.mentions = self._to_mention(question.by, channel) if group else []
        asking.room = channel.room_for(asking.mentions)
        choices = None if question.approval else question.choices
        language = self._channel.language_for(self._lease.item)
        rendered = await channel.renderer.question(text, choices, group, language, asking.room)
        asking.parts, asking.labels, asking.hint, asking.mention_hint = rendered

    def _to_mention(self, by: list[str], channel: Channel) -> list[Mention]:
        """Return as many of the approvers as can be mentioned. The question is asked even if some cannot."""
        people = mentions_of([*filter(can_be_mentioned, by)][:MAX_MENTIONS], self._message)
        while not channel.fits_mentions(people):
            people.pop()
        return people

    def _set_audience(self, question: Question, by: list[str], target: Target | None) -> list[str]:
        """Set who may answer the question.

        Returns its address and those people, or nothing for a plain question to the sender.
        """
        message = self._message
        if target and not (by or target.to):
            raise ValueError(f"{target.address} is a chat, so say who may answer: by=[…]")
        question.by = sorted({*map(plain_id, by)}) or [target.to if target else plain_id(message.sender)]
        question.own = target is None and message.sender_ids.issuperset(question.by)
        # Where a session is named for its sender, as on Web, others can still join it.
        is_direct = not message.group and (message.by_sender or message.session_key != message.sender)
        if target is None and is_direct and message.sender_ids.isdisjoint(question.by):
            raise ValueError("nobody in `by` is in this direct chat; say where to ask them: to=…")
        return [target.address if target else "", *question.by] if question.choices or not question.own else []
