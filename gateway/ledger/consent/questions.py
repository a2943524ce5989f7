"""Opens, closes and voids questions. `inbox/waiting.py` changes the state of the message that waits for the answer."""

from msgspec.structs import replace

from ...model.documents import Action, Event, Question, Record, StoredDecision
from ...model.states import QuestionState
from .. import audit, last_word
from ..outbox import edits, replies
from ..tx import Tx
from . import naming, showing
from .showing import Asking


async def ask(tx: Tx, record: Record, asking: Asking, timeout: float) -> Question:
    await edits.close_preview(tx, record)
    if asking.replaces:
        await void(tx, await tx.need(Question, asking.replaces), "the question or a reply before it has changed")
    target = asking.target or await replies.own_target(tx, record)
    if not (asking.question.own or asking.target):
        target = target._replace(to="")
    question = replace(
        asking.question,
        id=await tx.next_id(target.session),
        record_id=record.id,
        entry=record.attempts,
        session=target.session,
        thread=target.thread,
        language=record.language,
        mention_hint=asking.mention_hint,
        deadline=tx.now + timeout,
        remind_at=tx.now + asking.remind if asking.remind else 0,
        timeline=[Event(tx.now, "asked")],
    )
    await naming.give_code(tx, question)
    await showing.show(tx, record, question, asking, target)
    await last_word.note_opened(tx, question)
    record.question = question.id
    tx.put(question)
    return question


async def close(
    tx: Tx, record: Record, state: QuestionState, reason: str, decision: StoredDecision | None = None
) -> Question:
    """Close the record's open question, and withdraw any of its parts that have not been sent."""
    question = await tx.need(Question, record.question)
    question.enter(state, tx.now, reason)
    question.decision, record.question = decision, 0
    if question.has_outcome:
        await audit.add_decision(tx, question, await tx.next_id(), tx.now, state)
    tx.put(question)
    tx.put(record)
    # A second copy of a free text is no yes, so it cannot approve the next question.
    was_free_text = decision and not (
        question.approval or question.choices or tx.rules.vocabulary.verdict(decision.text)
    )
    await last_word.note_closed(tx, question, may_get_late_yes=not was_free_text)
    for id in question.parts:
        await replies.withdraw(tx, id, f"{reason}, so this was not sent", needless=state in ("answered", "withdrawn"))
    await showing.show_decision(tx, question)
    return question


async def void(tx: Tx, question: Question, reason: str, *, recalled: bool = False) -> None:
    """Make a closed question's outcome no longer count, so that the handler's next entry asks again."""
    if question.has_outcome:
        question.enter("void", tx.now, reason)
        tx.put(question)
        if question.audit_entry and (recalled or not await _has_held(tx, question)):
            outcome = "recalled" if recalled else "void"
            await audit.add_revocation(tx, question, await tx.next_id(), tx.now, outcome, reason)


async def _has_held(tx: Tx, question: Question) -> bool:
    """Whether something was done on an answer, or its message is done. The audit trail never calls that one void."""
    actions = await tx.owned_by(Action, question.record_id)
    has_acted = any(action.audit_entry > question.audit_entry and action.state != "failed" for action in actions)
    return has_acted or (await tx.need(Record, question.record_id)).state == "done"


async def void_all(tx: Tx, record: Record, reason: str) -> None:
    for question in await tx.owned_by(Question, record.id):
        await void(tx, question, reason)


async def take(tx: Tx, id: int) -> None:
    """Note that a graph has been given its answer."""
    if (question := await tx.need(Question, id)).state == "answered":
        question.enter("taken", tx.now)
        tx.put(question)
