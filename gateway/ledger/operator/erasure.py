"""Erases one person's words from documents. The keys stay, so that nothing happens twice."""

from collections.abc import Callable

from msgspec.structs import replace

from ...model import remarks
from ...model.address import plain_id
from ...model.documents import (
    Action,
    AuditEntry,
    Body,
    Conversation,
    Erasure,
    Event,
    Operator,
    Party,
    Question,
    Record,
    Send,
    Step,
    StoredDecision,
    StoredReply,
    Strangers,
    Usage,
    erased_person_id,
)
from ...model.message import Message
from ...model.states import IN_OUTBOX, TROUBLED, UNFINISHED
from .. import audit
from ..inbox import cancellation, conversations, handovers, session_queue, turns, waiting
from ..journal import steps
from ..outbox import files, replies
from ..tx import D, Tx


async def stop(tx: Tx, id: int, who: Operator) -> bool:
    """Cancel a message that is to be erased. Returns True while it is still running."""
    record = await tx.get(Record, id)
    if record and record.state in UNFINISHED and not record.stopping:
        record = await cancel(tx, id, who)
    return record is not None and record.state == "running"


@audit.recorded
async def cancel(tx: Tx, id: int, who: Operator) -> Record:
    """Cancel a message without telling its sender, since that notice would be erased too."""
    if (record := await tx.need(Record, id)).desk_work:
        record.kind = "erased"  # already, so that the notices of the hand-over's end name nobody
    await cancellation.cancel(tx, record, f"erased by {who}", notice="")
    return record


async def erase_audit_entry(tx: Tx, id: int, is_them: Callable[[Party], bool]) -> None:
    """Take a person out of an entry.

    The question's text goes too if the person asked for it, answered it, or was the only one who could answer.
    """
    if (entry := await tx.get(AuditEntry, id)) is None:
        return
    if entry.requester and is_them(entry.requester):
        entry = entry.without_requester()
    others = [party for party in entry.asked if not is_them(party)]
    if entry.decider and is_them(entry.decider):
        entry.decider, entry.shown, entry.answer, entry.decider_erased = None, "", "", True
    elif entry.asked and not others:
        entry.shown, entry.decider_erased = "", True
    for decision in entry.earlier:
        if decision.decider and is_them(decision.decider):
            decision.decider, entry.decider_erased = None, True
    tx.put(replace(entry, asked=others))


async def erase_message(tx: Tx, id: int, who: Operator) -> None:
    if (record := await tx.get(Record, id)) is None:
        return
    for reply in await tx.owned_by(StoredReply, id):
        if not (record.desk_work and reply.step == handovers.AFTER_ERASURE):
            await erase_reply(tx, reply.id)
    for question in await tx.owned_by(Question, id):
        decision = _without_words(question.decision)
        tx.put(replace(question, text="", choices=[], key="", by=[], decision=decision))
    await steps.delete_all(tx, record)
    for action in await tx.owned_by(Action, id):
        if action.scope == "message":
            tx.put(
                replace(
                    action,
                    result=None,
                    file=None,
                    key="",
                    reason="the action's key and result were erased",
                    timeline=_bare(action.timeline),
                )
            )
        elif (shared := await tx.get(Action, action.id)) and shared.record_id == id:
            await erase_result(tx, shared.id)
    if answered := await tx.get(Question, record.answered) if record.answered else None:
        await _erase_decision(tx, answered)
    if conversation := await tx.get(Conversation, record.history_id):
        conversation.turns = [turn for turn in conversation.turns if turn.by not in ("", record.sender)]
        conversation.state = {}
        tx.put(conversation)
    await _erase_body(tx, record, str(who))


async def erase_result(tx: Tx, id: str) -> None:
    """Erase the result of an action with a business key, and whose it was. The key stays used."""
    if action := await tx.get(Action, id):
        blank = replace(action, owners=[], reason="its sender was erased", timeline=_bare(action.timeline))
        has_result = action.state == "done" and action.result != "null"
        tx.put(replace(blank, result=None, is_erased=True) if has_result else blank)


async def erase_step(tx: Tx, record_id: int, id: str) -> None:
    """Erase what another message has read of the person. If that message goes on, it is interrupted."""
    if await tx.get(Record, record_id) and (step := await tx.get(Step, id)):  # the record's lock guards the step
        tx.put(replace(step, state="erased", value="null", sources=[]))


def _without_words(decision: StoredDecision | None) -> StoredDecision | None:
    return decision and StoredDecision(granted=decision.granted, is_neither=decision.is_neither)


async def _take_back(tx: Tx, question: Question, reason: str) -> None:
    for asker in await cancellation.take_back(tx, question, reason):
        if asker.state in UNFINISHED and not asker.stopping:
            await cancellation.tell_of_stop(tx, asker, [asker])


async def _erase_body(tx: Tx, record: Record, who: str) -> None:
    body, names = await tx.need(Body, record.id), ("provider", "account_id", "session_key", "id", "channel")
    if body.send:
        tx.put(Body(record.id, send=Send(record.key)))
    else:
        tx.put(Body(record.id, Message(**{name: getattr(body.message, name) for name in names}, raw={})))
    record.timeline = [*_bare(record.timeline), Event(tx.now, "erased", f"by {who}")]
    record.kind, record.sender, record.reason, record.route, record.remote = (
        "erased",
        "",
        "the message was erased",
        None,
        None,
    )
    record.language = record.request = record.desk_work = None
    if record.state in UNFINISHED:
        return tx.put(record)
    record.substate = "dismissed" if record.state in TROUBLED else ""
    return session_queue.store_finished(tx, record)


async def erase_reply(tx: Tx, id: str) -> None:
    if (reply := await tx.get(StoredReply, id)) is None:
        return
    if reply.state in IN_OUTBOX:  # this also fences an attempt, so a file that is being uploaded is not sent
        may_arrive = reply.state == "started" or reply.doubt_since
        await replies.close(tx, reply, "unknown" if may_arrive else "failed", "the reply was erased")
    if reply.file:
        await files.detach(tx, reply)
    blank = replace(reply, text="", hint="", choices=[], file=None, route={}, to="", address="", digest="", erased=True)
    blank.variables, blank.mentions = {}, []
    blank.outbox = ""  # it names their address
    blank.substate = "needless" if reply.state in ("failed", "unknown") else reply.substate
    tx.put(replace(blank, timeline=_bare(reply.timeline), reason=""))
    record = await tx.get(Record, reply.record_id)
    if record and record.question:  # it could not be shown again without this reply
        asked = await tx.need(Question, record.question)
        if id in (*asked.context, *asked.parts):
            await waiting.ask_anew(tx, record, "a reply shown with the question was erased")
    if question := await tx.get(Question, reply.question) if reply.kind == "question" else None:
        tx.put(question := replace(question, text="", choices=[], by=[], session=""))
        await _take_back(tx, question, "the question that this message asked was erased")
    if record and (await tx.profile(record.channel)).only_receives:
        await _erase_answers(tx, record)
    if record and (record.kind == "send" or (reply.is_colleagues and record.kind == "colleague")):
        await _erase_body(tx, record, "its addressee")


async def _erase_answers(tx: Tx, event: Record) -> None:
    """What is said about a tick or a hook's event goes to a person, and is also in the events' own history."""
    conversation = await conversations.of(tx, event)
    for turn in (turn for turn in conversation.turns if turn.record_id == event.id):
        turn.answered = conversations.NOT_KEPT
        tx.put(conversation)


async def erase_mentions(tx: Tx, id: str, people: set[str]) -> None:
    """Remove these people's mentions from a reply that was also for others, and from the send that made it."""
    if (reply := await tx.get(StoredReply, id)) is None:
        return
    reply.mentions = [person for person in reply.mentions if person.id not in people]
    tx.put(reply)
    if (body := await tx.get(Body, reply.record_id)) and body.send:
        tx.put(replace(body, send=replace(body.send, mentions=[id for id in body.send.mentions if id not in people])))
    if not (reply.text or reply.mentions):
        await replies.withdraw(tx, id, "the reply was erased", needless=True)


def _bare(timeline: list[Event]) -> list[Event]:
    """The timeline without its details, since an error's text may quote a message."""
    return [Event(event.at, event.what) for event in timeline]


async def erase_approver(tx: Tx, id: int, people: set[str]) -> None:
    """Remove these people from someone else's question, even if the record of their answer is gone.

    An open question is left alone, since it must know who may answer.
    """
    if (question := await tx.get(Question, id)) is None or question.state == "open":
        return None
    question.by = [one for one in question.by if plain_id(one) not in people]
    if question.decision and plain_id(question.decision.by) in people:
        return await _erase_decision(tx, question)
    return tx.put(question)


async def _erase_decision(tx: Tx, question: Question) -> None:
    await turns.erase_reason(tx, question)
    question.decision = _without_words(question.decision)
    tx.put(question)
    await _take_back(tx, question, "the answer to this message's question was erased")


async def erase_turns(tx: Tx, id: str, people: set[str]) -> None:
    if conversation := await tx.get(Conversation, id):
        conversation.turns = [turn for turn in conversation.turns if plain_id(turn.by) not in people]
        for turn in conversation.turns:
            turn.said = remarks.without(turn.said, people)
        tx.put(conversation)


async def erase_remarks(tx: Tx, id: int, people: set[str]) -> None:
    """Take what these people said in a thread out of someone else's message."""
    if (record := await tx.get(Record, id)) is None:
        return
    message = (body := await tx.need(Body, id)).message
    if message.quotes_first_remark and people & message.earlier[0].sender_ids:
        message.quoted = ""
    message.attachments = message.files_apart_from([one for one in message.earlier if people & one.sender_ids])
    message.earlier = [remark for remark in message.earlier if people.isdisjoint(remark.sender_ids)]
    tx.put(body)
    if record.remote:
        record.remote.said = remarks.without(record.remote.said, people)
        tx.put(record)


async def note_erased(tx: Tx, provider: str, people: set[str]) -> None:
    """Keep a digest of each id, so that what they have written so far is not fetched from a thread again."""
    for id in people:
        tx.put(Erasure(erased_person_id(provider, id), tx.now))


async def erase_stranger(tx: Tx, id: str, people: set[str]) -> None:
    if bucket := await tx.get(Strangers, id):
        bucket.senders = [one for one in bucket.senders if people.isdisjoint(map(plain_id, [one.sender, *one.aliases]))]
        tx.put(bucket)


async def erase_usage(tx: Tx, id: str) -> None:
    """The counts stay, so that the day's sums and budgets still hold."""
    if usage := await tx.get(Usage, id):
        tx.put(replace(usage, sender="", name=""))


async def delete(tx: Tx, kind: type[D], id: str) -> None:
    if item := await tx.get(kind, id):
        tx.delete(item)
