"""Format 1: a reply was an action, a question was part of its record, and notes held history and question queues.

Its documents are reshaped as format 2 had them, and that migration takes them on.
"""

import re
import unicodedata

import msgspec

from ...ledger.inbox.ask_queue import queue_id
from ...ledger.tx import Tx
from ...model.address import plain_id
from ...model.answers import Vocabulary
from ...model.documents import SHORT_NAMES, AskQueue, Body, Conversation, Profile, Turn, conversation_id
from ...model.message import Message
from ...model.states import IN_OUTBOX, TROUBLED
from ...support.ids import derive
from . import audit, format2
from .format3 import Old

BATCH = 1000  # records in one transaction

# The words that format 1 took for a yes. An answer that counted as a refusal then must not approve now.
_YES = "yes y yeah yep ok okay sure approve approved confirm confirmed"
_YES += " 是 是的 好 好的 可以 行 对 同意 确认 确定 批准 對 確認 確定"


def parse(data: bytes) -> Old:
    old: Old = msgspec.json.decode(data)
    return old


async def add_record(tx: Tx, old: Old, effects: list[Old], floor: Old | None) -> None:
    """Convert a record, with its actions and replies (`effects`, oldest first) and question queue (`floor`)."""
    body = msgspec.convert({"id": old["id"], "message": old.pop("body"), "merged": old.pop("merged", [])}, Body)
    tx.write(body)
    asked, message = old.pop("questions", []), body.message
    thread = str(message.raw["message"].get("thread_id") or "") if message.route.get("topic") is True else ""
    old |= {"timeline": old.pop("steps"), "in_question_queue": bool(old.pop("floor", "")), "migrated": True}
    old |= {"sender": message.sender, "sent_at": message.sent_at, "thread": thread}
    if old["state"] in TROUBLED and not old.get("dismissed"):
        old["due"] = None

    replies = _replies([effect for effect in effects if effect["kind"] == "reply"], message.sender, thread)
    questions = _questions(old, message, asked, replies)
    for reply in replies:
        await format2.add_reply(tx, reply)
    actions = [effect for effect in effects if effect["kind"] == "action"]
    for question in questions:
        await format2.add_question(tx, question)
    for action in actions:
        await _convert_action(tx, action)
    await format2.add_record(tx, {SHORT_NAMES.get(name, name): value for name, value in old.items()})
    for question in questions:
        await audit.add_decision(tx, question["id"])
    for action in actions:
        await audit.add_action(tx, action["id"])
    if floor:
        tx.write(AskQueue(queue_id(conversation_id(message.session, ""), message.sender), floor["value"]))
    if await tx.get(Profile, old["channel"]) is None:
        tx.write(Profile(id=old["channel"], identity=derive(message.provider, message.account_id)))


async def add_action(tx: Tx, old: Old) -> None:
    await _convert_action(tx, old)
    await audit.add_action(tx, old["id"])


async def _convert_action(tx: Tx, old: Old) -> None:
    del old["kind"]
    old |= {"timeline": old.pop("steps", []), "task": old.pop("site", "")}
    await format2.add_action(tx, old if old["state"] == "removed" else old | {"due": None})


async def add_note(tx: Tx, old: Old) -> None:
    """Convert a note that holds history. Other notes are dropped: question queues come with their records."""
    if old.get("due") and isinstance(old["value"], list):
        turns = [Turn(old["due"] - tx.rules.history, *turn) for turn in old["value"]]
        tx.write(Conversation(old["id"], turns, due=old["due"]))


def _replies(effects: list[Old], sender: str, thread: str) -> list[Old]:
    replies: list[Old] = []
    for old in effects:
        digest = derive("line", old["key"]) if old["name"] == "reply" and old["key"] != "final" else ""
        step = derive(digest, 1) if digest else old["key"]
        goes_on = replies and (replies[-1]["name"], replies[-1]["step"]) == (old["name"], step)
        reply = {name: value for name, value in old.items() if name not in ("kind", "scope", "key", "steps")}
        reply |= {"timeline": old.get("steps", []), "step": step, "digest": digest, "to": sender, "thread": thread}
        reply |= {"part": replies[-1]["part"] + 1 if goes_on else 0}
        replies.append(reply if old["state"] in IN_OUTBOX else reply | {"due": None})
    return replies


def _questions(record: Old, message: Message, asked: list[Old], replies: list[Old]) -> list[Old]:
    questions: list[Old] = []
    for old in asked:
        parts = [reply for reply in replies if reply["name"] == "question" and reply["step"] == old["id"]]
        id, previous, answer = parts[0]["seq"], questions[-1]["id"] if questions else 0, old.get("answer")
        questions.append(
            {
                "id": id,
                "record_id": record["id"],
                "text": "".join(reply["text"] for reply in parts),
                "approval": old["approval"],
                "step": old["id"],
                "session": message.session,
                "thread": record["thread"],
                "by": [plain_id(message.sender)],
                "context": [reply["id"] for reply in replies if reply["digest"] and previous < reply["seq"] < id],
                "parts": [reply["id"] for reply in parts],
                "deadline": (record.get("due") or 0) if answer is None else 0,
                "state": "open" if answer is None else "answered" if answer else "expired",
                "timeline": [[id / 1e6, "asked"]],
                "answer": answer or "",
                "granted": old["approval"] and _was_yes(answer or ""),
                "answered_by": message.sender,
                "migrated": True,
            }
        )
        if answer is None:
            record["question"] = id
        for reply in parts:
            reply["question"] = id
    return questions


def _was_yes(answer: str) -> bool:
    plain = unicodedata.normalize("NFKC", answer).casefold()
    was_yes = "?" not in plain and re.sub(r"^[\W_]+|[\W_]+$", "", plain) in _YES.split()
    return was_yes and Vocabulary().verdict(answer) is True
