"""A question from its asking to its close. `answers.py` decides which message answers it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ..model.address import plain_id
from ..model.content import Part
from ..model.documents import Event, Question, QuestionState, Record, Reply
from ..model.message import Message
from . import conversations, edits, outbox, session_queue, taps
from .outbox import Content, Target
from .tx import Tx

OTHERS_REPLIES = 200  # how many replies to other people may lie between a question and what it covers


@dataclass
class Said:
    """A reply that an entry has made."""

    step: str
    digest: str
    target: Target | None = None
    parts: list[Part] = field(default_factory=list)  # only if this text is not stored


@dataclass
class Asking:
    """All that an entry hands over when it stops to ask."""

    question: Question
    parts: list[str]
    covered: list[Said]
    replaces: list[int]  # earlier askings of the same question
    used: list[int]  # the questions whose answers this entry was given
    target: Target | None = None
    labels: list[str] = field(default_factory=list)  # of its buttons
    hint: str = ""
    timeout: float | None = None


async def wait_to_ask(tx: Tx, record: Record, asking: Asking | None, timeout: float) -> None:
    """End a run that stopped to ask, or (with no question) to let its sender's open question go first."""
    if record.recalled:  # while it ran
        return await session_queue.finish(tx, record, "cancelled", "it was recalled")
    # The sender's other messages need not wait for someone else's answer, unless they share a graph's thread.
    holds_up_sender = not asking or asking.question.own or asking.question.of_graph
    if asking and holds_up_sender and await conversations.is_left_behind(tx, record):
        await outbox.notify(tx, record, "stopped", "stopped")
        return await session_queue.finish(tx, record, "cancelled", "its sender has begun a new conversation")
    if not holds_up_sender:
        await session_queue.let_others_ask(tx, record)
    elif not await conversations.join_question_queue(tx, record):
        return await session_queue.wait_for_answer(tx, record, "behind the sender's open question", until=None)
    if asking is None:  # it closed in the meantime
        return session_queue.run_again(tx, record)
    question = await _ask(tx, record, asking, asking.timeout or timeout)
    if holds_up_sender and question.session != record.session:
        await outbox.notify(tx, record, "referred", "referred")
    reason = "for an answer" if question.own else f"for an answer from {', '.join(question.by)}"
    return await session_queue.wait_for_answer(tx, record, reason, until=question.deadline)


async def _ask(tx: Tx, record: Record, asking: Asking, timeout: float) -> Question:
    await mark_used(tx, asking.used)
    await edits.close_preview(tx, record)
    shown_before: list[str] = []
    for earlier in await tx.get_many(Question, asking.replaces):
        earlier.standing = "replaced"
        earlier.timeline.append(Event(tx.now, "replaced", "what it showed has changed"))
        tx.put(earlier)
        shown_before = earlier.context if not earlier.used else []
    target = asking.target or await outbox.own_target(tx, record)
    if not (asking.question.own or asking.target):
        target = target._replace(to="")
    question = replace(
        asking.question,
        id=await tx.next_id(),
        record_id=record.id,
        covers=[said.digest for said in asking.covered],
        session=target.session,
        thread=target.thread,
        by=asking.question.by or [plain_id(record.sender)],
        deadline=tx.now + timeout,
        timeline=[Event(tx.now, "asked")],
    )
    in_sight = [s for s in asking.covered if (s.target.session if s.target else record.session) == target.session]
    question.context = await _show_covered(tx, record, question, target, in_sight, shown_before)
    buttons = taps.buttons(question, asking.labels)
    content = Content("question", question.step, [*asking.parts], "", question.id, target, buttons, asking.hint)
    question.parts = await outbox.post(tx, record, content, showing=question.id)
    record.question = question.id
    tx.put(question)
    return question


async def _show_covered(
    tx: Tx, record: Record, question: Question, target: Target, covered: list[Said], shown_before: list[str]
) -> list[str]:
    """The parts that the question covers. Any that something else has followed is sent again, next to the question."""
    if not covered:
        return []
    showings: dict[tuple[str, str], list[Reply]] = {}
    for reply in await tx.steps_of(Reply, record.id):
        if reply.part == 0:
            showings[reply.step, reply.digest] = []
        showings[reply.step, reply.digest].append(reply)
    candidates = {reply.id for said in covered for reply in showings.get((said.step, said.digest), ())}
    in_view = {*shown_before, *await _latest_of(tx, target, candidates)}
    context = []
    for number, said in enumerate(covered):
        stored = showings.get((said.step, said.digest), [])
        if stored and all(reply.id in in_view for reply in stored):
            context += [reply.id for reply in stored]
        else:
            parts = said.parts or [reply.file or reply.text for reply in stored]
            content = Content("reply", said.step, parts, said.digest, target=said.target)
            context += await outbox.post(tx, record, content, showing=f"{question.id} {number}")
    return context


async def _latest_of(tx: Tx, target: Target, candidates: set[str]) -> list[str]:
    """Those of the candidates after which the bot has said nothing else to whoever is asked."""
    latest = []
    for reply in await tx.recent_replies(target.session, len(candidates) + OTHERS_REPLIES):
        if reply.id in candidates:
            latest.append(reply.id)
        elif reply.to in (target.to, "") and reply.thread == target.thread and reply.name in ("reply", "question"):
            break
    return latest


async def mark_used(tx: Tx, ids: Sequence[int]) -> None:
    for question in await tx.get_many(Question, ids):
        question.used = True
        tx.put(question)


async def ask_again(tx: Tx, question: Question, message: Message) -> None:
    """Show it once more with what it covers, since a message may or may not have been meant for it."""
    record, showing = await tx.need(Record, question.record_id), await tx.next_id()
    if message.route_expires and question.own:
        record.route = message.route
        tx.put(record)
    question.context = await outbox.post_copies(tx, record, question.context, showing)
    question.parts = await outbox.post_copies(tx, record, question.parts, showing)
    question.deferred = False
    question.timeline.append(Event(tx.now, "asked again", f"{message.key} may not have been meant for it"))
    tx.put(question)


async def answer(tx: Tx, question: Question, message: Message, text: str, *, granted: bool) -> None:
    record = await tx.need(Record, question.record_id)
    question.answer, question.granted, question.answer_key = text, granted, message.key
    question.answered_by, question.answered_by_name = message.sender, message.sender_name
    if message.route_expires and question.own:
        record.route = message.route
    await _close(tx, record, question, "answered", f"answered by {message.key}")


async def check_deadline(tx: Tx, record: Record) -> None:
    """A waiting record is due: its question has run out, or a part of it has failed."""
    question = await tx.need(Question, record.question)
    if await outbox.any_failed(tx, question.context + question.parts):
        await _close(tx, record, question, "undelivered", "the question could not be delivered")
    elif tx.now >= question.deadline:
        await _close(tx, record, question, "expired", "the question expired")
    else:  # the platform has since reported that part delivered
        record.due = question.deadline
        tx.put(record)


async def _close(tx: Tx, record: Record, question: Question, state: QuestionState, reason: str) -> None:
    question.state, record.question = state, 0
    question.timeline.append(Event(tx.now, state))
    tx.put(question)
    await session_queue.requeue(tx, record, reason)
    for id in question.parts:  # after an answer, only a second showing can be left
        await outbox.withdraw(tx, id, f"{reason}, so this was not sent", dismissed=state == "answered")
    await edits.show_decision(tx, question)


async def void_all(tx: Tx, record: Record) -> None:
    """So that the next entry asks afresh."""
    for question in await tx.steps_of(Question, record.id):
        question.standing = "void"
        tx.put(question)


async def withdraw(tx: Tx, record: Record, reason: str, *, quietly: bool = False) -> None:
    """Close the record's open question, which nobody need answer any more. `quietly` leaves its buttons as they are."""
    question = await tx.need(Question, record.question)
    question.state, record.question = "withdrawn", 0
    question.timeline.append(Event(tx.now, "withdrawn", reason))
    tx.put(question)
    tx.put(record)
    for id in question.parts:
        await outbox.withdraw(tx, id, reason, dismissed=True)
    if not quietly:
        await edits.show_decision(tx, question)
