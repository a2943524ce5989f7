"""What the console needs to show a message as a conversation, and to list the questions that wait for an answer."""

from ..ledger.outbox.waits import explain
from ..ledger.tx import Tx
from ..model.documents import Body, Question, Record, StoredReply
from ..model.queries import Filter
from ..store.base import Store
from ..support.background import in_background
from .markup import tree
from .views import PREVIEW, View, action_view, iso, question_view, sender_view

COUNTED = 1000  # the most waiting messages that are read at once


async def conversation(store: Store, id: int) -> View:
    """Describe how a message's replies looked in the chat, and which other messages it is linked to."""

    async def read(tx: Tx) -> tuple[View, list[StoredReply]]:
        record, body = await tx.get(Record, id), await tx.get(Body, id)
        if not (record and body):
            return {}, []
        keys = {q.id: q.decision.key for q in await tx.owned_by(Question, id) if q.decision and q.decision.key}
        answers = {str(question): await tx.newest(key) for question, key in keys.items()}
        owner = await tx.newest(record.owner) if record.owner else None
        answered = await tx.get(Question, record.answered) if record.answered else None
        shown = await tx.get_many(StoredReply, answered.context + answered.parts) if answered else []
        prompted = await tx.get_many(StoredReply, record.prompted)
        links = {
            "answer_records": {question: str(answer.id) for question, answer in answers.items() if answer},
            "owner_record": str(answered.record_id if answered else owner.id if owner else ""),
            "answered": answered and question_view(answered, {reply.id: reply.summary for reply in shown}),
            "prompted": [action_view(reply, body) for reply in prompted],
            "merged": [message.text for message in body.merged],
            "quoted": body.inbound.quoted if body.inbound else "",
        }
        return links, [*await tx.owned_by(StoredReply, id), *shown, *prompted]

    links, replies = await store.view(read)
    return links | {"looks": await in_background(None, lambda: {reply.id: _look(reply) for reply in replies})}


def _look(reply: StoredReply) -> View:
    return {
        "markup": tree(reply.text),
        "mentions": [person.name for person in reply.mentions],
        "file": reply.file and {"name": reply.file.name, "size": reply.file.size},
        "choices": [choice.label for choice in reply.choices],
        "hint": tree(reply.hint),
    }


async def count_open_questions(store: Store) -> int:
    return sum(record.waits_for == "answer" for record in await store.page(Record, Filter(state="waiting"), COUNTED))


async def open_questions(store: Store, where: Filter, limit: int) -> list[View]:
    """The newest `limit` questions that wait for an answer. Each has the id of the message that asked it."""
    asking: list[Record] = []
    while len(asking) < limit and (page := await store.page(Record, where, COUNTED)):
        asking += [record for record in page if record.waits_for == "answer"]
        where = where.after(page[-1])

    async def read(tx: Tx) -> list[View]:
        bodies = {body.id: body for body in await tx.get_many(Body, [record.id for record in asking[:limit]])}
        questions = await tx.get_many(Question, [record.question for record in asking[:limit]])
        shown = await explain(tx, await tx.get_many(StoredReply, [id for q in questions for id in q.context + q.parts]))
        replies = {reply.id: reply for reply in shown}
        return [_open_view(q, bodies[q.record_id], replies) for q in questions if q.record_id in bodies]

    def with_markup(view: View) -> View:
        return view | {"markup": tree(view["text"]), "context": [tree(text) for text in view["context"]]}

    views = await store.view(read)
    return await in_background(None, lambda: [*map(with_markup, views)])


def _delivery(shown: list[StoredReply]) -> View:
    """Whether a question, with the replies that it covers, has yet to reach the chat, and why."""
    for state, words in (("failed", "not delivered"), ("unknown", "may not have arrived"), ("queued", "not sent yet")):
        if late := [reply for reply in shown if reply.state == state or (state, reply.state) == ("queued", "started")]:
            return {"undelivered": words, "reason": late[0].reason}
    return {"undelivered": "", "reason": ""}


def _open_view(question: Question, body: Body, replies: dict[str, StoredReply]) -> View:
    last_part = replies.get(question.parts[-1])
    return {
        **question_view(question, {}),
        **sender_view(body),
        **_delivery([replies[id] for id in question.context + question.parts if id in replies]),
        "context": [replies[id].summary for id in question.context if id in replies],
        "id": str(question.record_id),
        "kind": "question",
        "channel": body.message.channel,
        "message_text": body.content.text[:PREVIEW],
        "to": last_part.address if last_part and last_part.outbox else "",
        "time": iso(question.timeline[0].at),
    }
