"""Format 1: a reply was an action, a question was part of its record, and notes held history and question queues."""

import re
import unicodedata
from collections import Counter, defaultdict
from itertools import groupby
from typing import Any

import msgspec

from ...ledger import conversations
from ...ledger.tx import D, Tx
from ...model.address import plain_id
from ...model.answers import Vocabulary
from ...model.documents import (
    IN_OUTBOX,
    SHORT_NAMES,
    Action,
    Body,
    Conversation,
    Document,
    Event,
    Profile,
    Question,
    Record,
    Reply,
    Turn,
)
from ...model.message import Message
from ...model.migrated import loose_digest, loose_step
from ...support.ids import derive

BATCH = 1000  # records in one transaction

# What it took for a yes, so that an answer which was refused then is not granted now.
_YES = "yes y yeah yep ok okay sure approve approved confirm confirmed"
_YES += " 是 是的 好 好的 可以 行 对 同意 确认 确定 批准 對 確認 確定"

Old = dict[str, Any]


def parse(data: bytes) -> Old:
    old: Old = msgspec.json.decode(data)
    return old


def _convert(kind: type[D], fields: Old) -> D:
    """What format 2 does not know is an error, so that nothing is dropped."""
    return msgspec.convert(fields, kind)


async def add_record(tx: Tx, old: Old, effects: list[Old], floor: Old | None) -> None:
    """`effects` are its actions and replies, oldest first; `floor` is the note that it names."""
    body = _convert(Body, {"id": old["id"], "message": old.pop("body"), "merged": old.pop("merged", [])})
    asked, message = old.pop("questions", []), body.message
    old |= {"timeline": old.pop("steps"), "in_question_queue": bool(old.pop("floor", "")), "migrated": True}
    record = _convert(Record, {SHORT_NAMES.get(name, name): value for name, value in old.items()})
    record.sender, record.sent_at, record.thread = message.sender, message.sent_at, _topic(message)
    if record.needs_person:
        record.due = None

    by_kind = defaultdict(list)
    for effect in effects:
        by_kind[effect["kind"]].append(effect)
    replies, actions = _replies(record, by_kind["reply"]), map(_action, by_kind["action"])
    documents: list[Document] = [*_questions(record, asked, replies), *replies, *actions, record, body]
    for item in documents:
        tx.write(item)
    if floor:
        conversation = await conversations.of(tx, record)
        conversation.question_queues[record.sender] = floor["value"]
        conversations.save(tx, conversation)
    if await tx.get(Profile, record.channel) is None:
        tx.write(Profile(id=record.channel, identity=derive(message.provider, message.account_id)))


def add_action(tx: Tx, old: Old) -> None:
    """One with a business key, whose record has been deleted."""
    tx.write(_action(old))


async def add_note(tx: Tx, old: Old) -> None:
    """History has a due time and a list. Question queues came with their records; a flood's notice may come again."""
    if old.get("due") and isinstance(old["value"], list):
        conversation = await tx.get(Conversation, old["id"]) or Conversation(old["id"])
        conversation.turns = [Turn(old["due"] - tx.rules.history, *turn) for turn in old["value"]]
        conversation.due = None if conversation.question_queues else old["due"]
        tx.write(conversation)


def _topic(message: Message) -> str:
    """So that an answer in the same topic still finds its question."""
    return str(message.raw["message"].get("thread_id") or "") if message.route.get("topic") is True else ""


def _action(old: Old) -> Action:
    del old["kind"]
    old |= {"timeline": old.pop("steps", []), "task": old.pop("site", "")}
    action = _convert(Action, old)
    if action.state != "removed":
        action.due = None
    return action


def _replies(record: Record, effects: list[Old]) -> list[Reply]:
    replies: list[Reply] = []
    counts: Counter[str] = Counter()
    for (name, key), group in groupby(effects, lambda old: (old["name"], old.pop("key"))):
        parts = [*group]
        digest = loose_digest([old["text"] for old in parts]) if name == "reply" and key != "final" else ""
        counts[digest] += 1
        step = loose_step(digest, counts[digest]) if digest else key
        for number, old in enumerate(parts):
            del old["kind"], old["scope"]
            old |= {"timeline": old.pop("steps", []), "step": step, "digest": digest, "part": number}
            reply = _convert(Reply, old | {"to": record.sender, "thread": record.thread})
            if reply.state not in IN_OUTBOX:
                reply.due = None
            replies.append(reply)
    return replies


def _questions(record: Record, asked: list[Old], replies: list[Reply]) -> list[Question]:
    questions: list[Question] = []
    for old in asked:
        parts = [reply for reply in replies if reply.name == "question" and reply.step == old["id"]]
        previous = questions[-1].id if questions else 0
        context = [reply for reply in replies if reply.digest and previous < reply.seq < parts[0].seq]
        answer = old.get("answer")
        question = Question(
            id=parts[0].seq,
            record_id=record.id,
            text="".join(reply.text for reply in parts),
            approval=old["approval"],
            step=old["id"],
            after_action=True,
            covers=[reply.digest for reply in context],
            session=record.session,
            thread=record.thread,
            by=[plain_id(record.sender)],
            context=[reply.id for reply in context],
            parts=[reply.id for reply in parts],
            deferred=old.get("deferred", False),
            state="open" if answer is None else "answered" if answer else "expired",
            timeline=[Event(parts[0].timeline[0].at, "asked")],
            answer=answer or "",
            granted=old["approval"] and _was_yes(answer or ""),
            answered_by=record.sender if answer else "",
            used=answer is not None,
            migrated=True,
        )
        if answer is None:
            record.question, question.deadline = question.id, record.due or 0
        for reply in parts:
            reply.question = question.id
        questions.append(question)
    return questions


def _was_yes(answer: str) -> bool:
    plain = unicodedata.normalize("NFKC", answer).casefold()
    return (
        "?" not in plain
        and re.sub(r"^[\W_]+|[\W_]+$", "", plain) in _YES.split()
        and Vocabulary().verdict(answer) is True
    )
