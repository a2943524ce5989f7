"""The console as a desk: who waits, a whole conversation, and taking it, answering it and giving it back.

A conversation is named by the id of any of its messages.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import msgspec
from msgspec.structs import replace

from ..channel.channel import Channel
from ..channel.files import FileBody
from ..intake.sends import NOTHING_TO_SEND, Sends
from ..ledger.inbox import desk, handovers
from ..ledger.outbox.replies import Content, Target
from ..ledger.outbox.waits import explain
from ..ledger.tx import Tx
from ..model.content import File
from ..model.documents import AuditEntry, Body, Handover, Operator, Question, Record, Send, StoredReply, conversation_id
from ..model.message import Message
from ..runtime.relay import from_our_team
from ..store.base import Store
from ..store.cache import StoreCache
from ..support.background import in_background
from ..support.errors import AttachmentError, Refused
from ..support.ids import join
from ..support.jsonio import read_json, well_formed
from .markup import tree
from .operations import NotFound
from .views import View, iso

MOST_SHOWN = 200  # messages of a chat, and as many replies
_SHOWN_KINDS = ("reply", "send", "question", "repeat", "notice", "apology")


async def count(store: Store) -> View:
    found = await store.view(handovers.every)
    return {"open": len(found), "waiting": sum(handover.is_unanswered for handover in found)}


async def listed(store: Store) -> list[View]:
    """The conversations that are not with the bot. Those whose customer has waited longest come first."""

    async def read(tx: Tx) -> list[View]:
        found = await handovers.every(tx)
        found.sort(key=lambda one: (not one.is_unanswered, one.unanswered_since or one.since))
        return await _summaries(tx, found)

    return await store.view(read)


def _customer(body: Body) -> View:
    message = body.message
    view = {"id": str(body.id), "channel": message.channel, "sender": message.sender, "group": message.group}
    return view | {"sender_name": message.sender_name}


async def _summaries(tx: Tx, found: list[Handover]) -> list[View]:
    bodies = {body.id: body for body in await tx.get_many(Body, [one.record_id for one in found])}
    entries = await tx.get_many(AuditEntry, [one.taken for one in found if one.taken])
    holders = {one.id: one.operator or (one.decider and (one.decider.name or one.decider.id)) for one in entries}
    return [
        {
            **_customer(bodies[handover.record_id]),
            "state": "person" if handover.taken else "waiting",
            "holder": str(holders.get(handover.taken) or ""),
            "why": bodies[handover.record_id].message.text,
            "since": iso(handover.since),
            "unanswered_since": iso(handover.unanswered_since) if handover.is_unanswered else None,
            "deadline": iso(handover.deadline),
        }
        for handover in found
        if handover.record_id in bodies
    ]


@dataclass
class _Chat:
    record: Record
    body: Body
    message: Message  # with the key of a message in the customer's own session
    handover: Handover | None


async def _find(tx: Tx, id: int) -> _Chat:
    record = await tx.get(Record, id)
    if record and record.kind == "colleague" and record.owner:  # it belongs to the conversation that it answered
        record = await tx.newest(record.owner)
    body = await tx.get(Body, record.id) if record else None
    if not (record and body and record.kind in ("message", "handover", "recalled", "amendment")):
        raise NotFound("there is no such conversation; its message may have been erased, or be past `history`")
    message = replace(body.message, key=record.owner) if record.desk_work else body.message
    return _Chat(record, body, message, await handovers.of(tx, message))


async def _messages(tx: Tx, message: Message) -> list[Record]:
    found = []
    for session in message.spellings_of_session:
        found += await tx.find(Record, "session", session, MOST_SHOWN, newest=True)
    has_threads = not (message.group or message.thread)  # a direct chat's hand-over covers them
    here = [one for one in found if has_threads or one.thread == message.thread]
    return [one for one in here if one.kind in ("message", "recalled", "amendment")]


async def show(store: Store, id: int) -> View:
    async def read(tx: Tx) -> tuple[View, list[StoredReply], list[Body]]:
        chat = await _find(tx, id)
        records, shown = await _messages(tx, chat.message), []
        for session in chat.message.sessions:
            shown += await tx.find(StoredReply, "session", session, MOST_SHOWN, newest=True)
        is_cut = max(len(records), len(shown)) >= MOST_SHOWN
        shown = [one for one in shown if one.thread == chat.message.thread and one.kind in _SHOWN_KINDS]
        bodies = await tx.get_many(Body, [record.id for record in records])
        asked = await tx.get_many(Question, [record.question for record in records if record.question])
        (summary,) = await _summaries(tx, [chat.handover]) if chat.handover else [{"state": "bot"}]
        view = {
            **summary,
            **_customer(chat.body),
            "conversation": conversation_id(chat.message.session, chat.message.thread),
            "has_desk": bool((await tx.profile(chat.record.channel)).desk),
            "seen": str(max((record.id for record in records), default=0)),
            "is_cut": is_cut,
            "open_questions": [{"record": str(question.record_id), "text": question.text} for question in asked],
            "entries": [*map(_written, bodies)],
        }
        answers = await tx.get_many(Body, [*{reply.record_id for reply in shown if reply.is_colleagues}])
        return view, await explain(tx, [reply for reply in shown if not reply.erased]), answers

    view, replies, answers = await store.view(read)
    authors = {body.id: _author(body.content) for body in answers}
    questions = await in_background(
        None, lambda: [one | {"markup": tree(one["text"])} for one in view["open_questions"]]
    )
    entries = view["entries"] + await in_background(None, lambda: [_sent(reply, authors) for reply in replies])
    return view | {"open_questions": questions, "entries": sorted(entries, key=lambda entry: int(entry["seq"]))}


def _written(body: Body) -> View:
    message = body.message
    return {
        "seq": str(body.id),
        "time": iso(body.id / 1e6),
        "record": str(body.id),
        "by": "owner" if message.from_owner else "customer",
        "name": message.sender_name or message.sender,
        "change": "recalled" if message.recalls else "edited" if message.edits else "",
        "text": message.text,
        "quoted": message.quoted,
        "files": [file.name or file.kind for file in message.attachments],
    }


def _author(words: Message | Send) -> str:
    return str(words.operator or "") if isinstance(words, Send) else words.sender_name or words.sender


def _sent(reply: StoredReply, authors: dict[int, str]) -> View:
    return {
        "seq": str(reply.seq),
        "time": iso(reply.seq / 1e6),
        "record": str(reply.record_id),
        "by": "colleague" if reply.is_colleagues else "bot",
        "name": authors.get(reply.record_id, ""),
        "markup": tree(reply.summary),
        "state": reply.state,
        "reason": "" if reply.state == "done" else reply.reason,
    }


async def take(tx: Tx, id: int, who: Operator) -> None:
    chat, reason = await _find(tx, id), "an operator has taken it"
    if chat.handover and chat.handover.taken:
        raise Refused("someone has the conversation already; you can answer all the same")
    handover = chat.handover or await desk.begin(tx, chat.record, chat.message, who, reason, str(await tx.next_id()))
    assert handover
    await desk.take(tx, handover, who)


async def give_back(tx: Tx, id: int, who: Operator, seen: int) -> None:
    """`seen` is the customer's latest message that the operator was shown."""
    chat = await _find(tx, id)
    if chat.handover is None:
        raise Refused("the conversation is with the bot already")
    if any(record.id > seen for record in await _messages(tx, chat.message)):
        raise Refused("the customer has written again, so the conversation stays with you; read that first")
    await handovers.close(tx, chat.handover, "given back", who)


class _Answer(msgspec.Struct, forbid_unknown_fields=True):
    key: Annotated[str, msgspec.Meta(pattern=r"^[\w-]{1,100}$")]  # a repeat of the request has the same
    text: Annotated[str, msgspec.Meta(max_length=100_000)] = ""
    files: list[FileBody] = []


def read_answer(body: bytes) -> tuple[str, str, list[File]]:
    """Raises `ValueError`."""
    answer = msgspec.convert(read_json(body), _Answer)
    return answer.key, answer.text, [file.take() for file in answer.files]


class ConsoleReplies:
    """Sends an operator's words to a customer."""

    def __init__(self, store: Store, channels: Mapping[str, Channel]) -> None:
        self._store, self._channels, self._sends = store, channels, Sends(store, channels)

    async def send(self, id: int, who: Operator, key: str, text: str, files: list[File]) -> None:
        """Send once for each `key`. Raises `ValueError` or `Refused`."""
        if not (text.strip() or files):
            raise ValueError(NOTHING_TO_SEND)
        if desk.says_done(text):
            raise ValueError("that would go to the customer as text; press Give back instead")
        key = join("send", "gateway", "console", key)
        if await StoreCache(self._store).exists(key):  # it was sent, even if the conversation has changed hands since
            return
        relay, target = await self._store.view(partial(_where, id=id))
        channel, text = self._channel(relay.channel), well_formed(text)
        parts = await from_our_team(channel, relay, "", text)
        content = Content("send", "", [*parts], target=target, handover=relay.id)
        send = Send(key, target.address, text, operator=who)
        await self._sends.store(channel, send, content, channel.check_files(files), key)

    async def file(self, id: int, number: int) -> bytes:
        """The content of one of a message's attachments."""
        body = await self._store.view(lambda tx: tx.get(Body, id))
        if not (body and body.inbound and (files := body.inbound.attachments[number:])):
            raise NotFound("there is no such file")
        try:
            return await self._channel(body.inbound.channel).download(files[0])
        except AttachmentError as error:
            raise Refused(str(error)) from None

    def _channel(self, id: str) -> Channel:
        if id not in self._channels:
            raise Refused(f"this gateway does not serve {id}")
        return self._channels[id]


async def _where(tx: Tx, id: int) -> tuple[Record, Target]:
    if (handover := (await _find(tx, id)).handover) is None:
        raise Refused("the conversation is with the bot, so nothing was sent; take it first")
    relay = await tx.need(Record, handover.record_id)
    return relay, await handovers.customer_target(tx, relay)
