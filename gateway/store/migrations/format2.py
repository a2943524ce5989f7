"""Migrates format 2, which had flags where there are now kinds and substates.

Some facts must be recovered from timelines and reasons.
"""

from collections import Counter
from itertools import groupby
from typing import Any

import msgspec
from msgspec.structs import replace

from ...ledger import last_word
from ...ledger.consent import naming, questions
from ...ledger.consent.changes import ONE_TIME
from ...ledger.inbox import ask_queue, session_queue, waiting
from ...ledger.tx import Tx
from ...model.documents import (
    Action,
    AskQueue,
    Body,
    Contact,
    Conversation,
    Edit,
    LastWord,
    Question,
    Record,
    Send,
    StoredDecision,
    StoredReply,
    conversation_id,
    sender_digest,
)
from ...model.queries import Filter
from ...support.ids import derive
from ..base import PAGE, Store
from . import audit, format3, journal
from .format3 import Old


def _times(timeline: list[Any], *whats: str) -> list[float]:
    return [event[0] for event in timeline if event[1] in whats]


def _take_substate(old: Old) -> str:
    return next(iter([name for name in ("dismissed", "stranded", "overdue") if old.pop(name, False)]), "")


def _effect(old: Old) -> Old:
    timeline = old.get("timeline", [])
    changed_at = (_times(timeline, old["state"], "preparing") or [old["seq"] / 1e6])[-1]
    return {"substate": _take_substate(old), "changed_at": changed_at, "changes": len(timeline)} | old


async def add_reply(tx: Tx, old: Old) -> None:
    old.pop("via", None)
    old["kind"] = {"send": "send", "refused": "apology"}.get(old.get("step", ""), old.pop("name"))
    reply = msgspec.convert(_effect(old), StoredReply)
    if reply.substate == "dismissed" and not _times(old["timeline"], "dismissed"):
        reply.substate = "needless"
    if reply.reason == "it is held until the person answers the invitation":
        reply.substate = reply.substate or "held"
    if reply.doubt_since:
        reply.doubtful_attempt = sum(at <= reply.doubt_since for at in _times(old["timeline"], "started"))
    tx.write(reply)


async def add_action(tx: Tx, old: Old) -> None:
    if old.get("reason") == "its result is a file":
        old["file"] = msgspec.json.decode(old.pop("result"))
    await format3.add_action(tx, _effect(old) | {"attempts": len(_times(old.get("timeline", []), "started"))})


async def add_question(tx: Tx, old: Old) -> None:
    """Convert a question. It keeps the code and the buttons that people have already been shown."""
    names = ("answer", "granted", "answered_by", "answered_by_name", "answer_key")
    answer = [old.pop(name, False if name == "granted" else "") for name in names]
    used, standing, of_format_1 = old.pop("used", False), old.pop("standing", "valid"), old.pop("migrated", False)
    unneeded = ("form", "after_action", "deferred")
    question = format3.question_of({name: old[name] for name in old if name not in unneeded})
    question.code = naming.make_code(question.id)
    if question.state == "answered":
        question.decision, question.state = (
            StoredDecision(*answer),
            "taken" if used and question.of_graph else "answered",
        )
    if standing != "valid" and question.state not in ("open", "withdrawn"):
        question.state = "void"
    if of_format_1:
        await _know_replies_by_text(tx, question.record_id)
        question.covers = [reply.digest for reply in await tx.get_many(StoredReply, question.context) if not reply.part]
    # format 2 did not record which replies were made in actions
    question.covers = [ONE_TIME + digest for digest in question.covers]
    for last in await tx.get_many(StoredReply, question.parts[-1:]):
        question.left_at = last.changed_at if last.state in ("done", "unknown") else None
    tx.write(question)
    await last_word.note_opened(tx, question)
    if question.state != "open":
        await last_word.note_closed(tx, question, may_get_late_yes=question.timeline[-1].at > tx.now - 3600)


async def _know_replies_by_text(tx: Tx, record_id: int) -> None:
    """Identify format 1's replies by their text, as replies are now. Format 1 went by the line of code."""
    replies, counts = await tx.owned_by(StoredReply, record_id), Counter[str]()
    of_format_1 = {derive(reply.digest, nth + 1) for reply in replies for nth in range(min(100, len(replies)))}
    for _, group in groupby((reply for reply in replies if reply.step in of_format_1), lambda reply: reply.step):
        parts = [*group]
        counts[text := "".join(part.text for part in parts)] += 1
        for part in parts:
            tx.write(replace(part, step=derive("text", "", text, counts[text]), digest=derive("text", text)))


async def add_record(tx: Tx, old: Old) -> None:
    flags = ("erased", "placeholder", "recalled", "diverged", "migrated", "in_question_queue", "may_answer")
    was = {name for name in flags if old.pop(name, False)}
    substate, edited_at, timeline = _take_substate(old), old.pop("edited_at", 0), old["t"]
    met = old.get("remote", {}).get("steps", [])
    if remote := old.get("remote"):
        substate = "pending" if remote.get("pending") else substate
        old["remote"] = {name: remote[name] for name in ("token", "entry", "deadline")}
    kind = next((name for name in flags[:3] if name in was), "send" if old["key"].startswith("send|") else "message")
    changed_at = (_times(timeline, old["s"]) or [old["r"]])[-1]
    record = msgspec.convert(old | {"kind": kind, "substate": substate, "u": changed_at}, Record)
    record.waits = len(_times(timeline, "waiting"))
    record.forgotten_at = max((at for at in _times(timeline, "forgotten") if at >= changed_at), default=0)
    if record.reason.startswith("for an answer from "):
        record.reason = waiting.FOR_SOMEONE_ELSE
    for event in record.timeline:
        if event.detail.startswith("for an answer from "):
            event.detail = waiting.FOR_SOMEONE_ELSE
        if event.detail.startswith("retried by"):
            record.retried_at = event.at
        if event.what == "edited":
            record.edit = Edit(edited_at, event.detail.removeprefix("by "))
    if "in_question_queue" in was:
        conversation = conversation_id(record.session, "" if "migrated" in was else record.thread)
        record.ask_queue = ask_queue.queue_id(conversation, record.sender)
    if "recalled" in was and record.state == "running":
        record.stopping = "it was recalled"
    if "migrated" in was and record.state != "done":
        await _know_replies_by_text(tx, record.id)
    if record.key.startswith("send|") or record.state in ("stale", "ignored") or (record.owner and not record.attempts):
        await _mend_by_body(tx, record, "recalled" in was)
    if record.question:
        await _note_if_said_last(tx, record)
    if record.waits:
        await _mend_questions(tx, record, "diverged" in was)
    await journal.add(tx, record, {}, [], met)
    tx.write(record)


async def _mend_by_body(tx: Tx, record: Record, was_recalled: bool) -> None:
    """Finish converting a record from its body. In format 2, a send was a message with its address in `raw`."""
    message = (body := await tx.need(Body, record.id)).message
    if record.key.startswith("send|"):
        tx.write(Body(record.id, send=msgspec.convert({"key": record.key, "text": message.text, **message.raw}, Send)))
    elif record.kind == "placeholder" and was_recalled:
        tx.write(replace(body, inbound=replace(message, recalls=message.amends)))
    elif record.kind == "message" and message.amends:
        record.kind = "amendment"


async def _note_if_said_last(tx: Tx, record: Record) -> None:
    """Note if the open question was the last thing said in its chat, so that free text still answers it."""
    question, message = await tx.need(Question, record.question), (await tx.need(Body, record.id)).message
    newest = [
        reply for name in message.sessions for reply in await tx.find(StoredReply, "session", name, 1, newest=True)
    ]
    last = max(newest, key=lambda reply: reply.seq, default=None)
    if last and last.id == question.parts[-1] and last.state == "done":
        word = await tx.need(LastWord, conversation_id(question.session, question.thread))
        tx.write(replace(word, said_at=last.changed_at, seq=last.seq, question=question.id))


async def _mend_questions(tx: Tx, record: Record, diverged: bool) -> None:
    if record.question or record.reason.startswith("answered by"):
        tx.write(replace((await tx.owned_by(Question, record.id))[-1], entry=record.attempts))
    if diverged:
        await questions.void_all(tx, record, "the handler no longer does what it did when it asked")


async def _link_answer(tx: Tx, old: Old) -> None:
    if answer := await tx.newest(old["decision"]["key"]):
        tx.write(replace(answer, answered=old["id"]))


async def _add_conversation(tx: Tx, old: Old) -> None:
    old.pop("overflows", None)
    for sender, records in old.pop("question_queues", {}).items():
        tx.write(AskQueue(ask_queue.queue_id(old["id"], sender), records))
    old["starts"] = {sender_digest(old["id"], sender): ids for sender, ids in old.pop("fresh_starts", {}).items()}
    tx.write(msgspec.convert(old | {"due": tx.now + tx.rules.history}, Conversation))


async def _add_contact(tx: Tx, old: Old) -> None:
    del old["account_id"]
    tx.write(msgspec.convert(old, Contact))


async def hold_outsiders_messages(store: Store) -> None:
    """Fail outsiders' queued messages. Format 2 queued them as possible answers; they must not run an agent."""

    async def hold(tx: Tx, ids: list[int]) -> None:
        for body in await tx.get_many(Body, ids):
            if body.message.outsider and (record := await tx.need(Record, body.id)).state == "queued":
                reason = "it may be an answer that the upgrade overtook; ask its sender to answer again"
                await session_queue.finish(tx, record, "failed", reason)

    where = Filter(state="queued")
    while page := await store.page(Record, where, PAGE):
        await store.write(hold, [record.id for record in page])
        where = where.after(page[-1])


STAGES: list[format3.Stage] = [
    (Conversation, lambda old: old.keys() & {"question_queues", "overflows", "fresh_starts"}, _add_conversation),
    (Contact, lambda old: "account_id" in old, _add_contact),
    (StoredReply, lambda old: "kind" not in old, add_reply),
    (Action, lambda old: "changed_at" not in old, add_action),
    *format3.STAGES,  # for what 0.3.0 has converted, if it was cut short
    (Question, lambda old: "code" not in old, add_question),
    (Record, lambda old: "u" not in old, add_record),
    (Question, lambda old: old.get("decision", {}).get("key"), _link_answer),
    (Question, lambda old: "state" in old, lambda tx, old: audit.add_decision(tx, old["id"])),
    (Action, lambda old: not old.get("idempotent"), lambda tx, old: audit.add_action(tx, old["id"])),
]
