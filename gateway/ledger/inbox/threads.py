"""Chooses which of a thread's earlier messages an agent is given."""

from typing import NamedTuple

from ...model.documents import Body, Conversation, Record, erased_person_id
from ...model.message import Message, as_text
from ...model.remarks import LONGEST_NAME, Remark
from ...support.ids import join
from ...support.jsonio import well_formed
from ..tx import Tx
from . import amendments, conversations

MAX_REMARKS = 50
MAX_CHARACTERS = 6000  # of their lines; a history keeps the first `EXCERPT` of a long prompt, and the request is last
LONGEST_REMARK = 2500
TRIES = 5  # messages for which the root is fetched again, while the thread cannot be read
UNREAD = "The earlier messages of this thread could not be read."


class View(NamedTuple):
    """What the agent already knows of a thread when a message's run starts."""

    record: Record
    is_apart: bool  # it remembers each member apart, and so nothing of its exchanges with the others
    known: set[int]  # the records in its history
    fresh_start: int
    has_read: bool  # the thread has been read for one of those records

    @property
    def lacks_root(self) -> bool:
        return not (self.has_read or self.fresh_start)


async def view_of(tx: Tx, record: Record, message: Message) -> View:
    conversation = await conversations.of(tx, record)
    is_apart = record.own_history or (message.group and (await tx.profile(record.channel)).remembers_apart)
    known = {turn.record_id for turn in conversation.turns if not is_apart or turn.by == record.sender}
    bodies = await tx.get_many(Body, [*known]) if 0 < len(known) <= TRIES else []
    has_read = bool(known) and not (bodies and all(body.message.earlier_note == UNREAD for body in bodies))
    return View(record, is_apart, known, conversations.fresh_start(conversation, record, own=is_apart), has_read)


async def record_of(tx: Tx, message: Message, id: str) -> Record | None:
    """The record of another message in this message's chat."""
    return await tx.newest(f"{message.session}|{join(id)}")


async def is_withdrawn(tx: Tx, message: Message, said: Message) -> bool:
    """Whether an earlier message was recalled, or dates from before its sender was erased."""
    if reply := await tx.reply_known_as(said.id):
        return reply.erased
    record = await record_of(tx, message, said.id)
    if record and record.kind in ("recalled", "erased"):
        return True
    if record and record.kind == "placeholder" and await amendments.was_recalled(tx, record):
        return True
    ids = [erased_person_id(provider, id) for provider in (message.provider, "") for id in said.sender_ids]
    return any((said.sent_at or 0) <= one.fresh_starts[""][0] / 1e6 for one in await tx.get_many(Conversation, ids))


def remark_of(said: Message, text: str) -> Remark:
    text, name = conversations.shortened(text, LONGEST_REMARK), said.sender_name[:LONGEST_NAME]
    return Remark(said.id, said.sender, well_formed(text), well_formed(name), said.sender_aliases)


async def add_remarks(tx: Tx, view: View, message: Message, thread: list[Message]) -> None:
    """Add what is new in `thread`, which lacks its root, to `message.earlier`, and say what was left out."""
    remarks, outsiders, may_be_more = list[Remark](), 0, len(thread) >= MAX_REMARKS - 1
    for said in reversed(thread[-2 * MAX_REMARKS :]):
        record = await record_of(tx, message, said.id)
        if await _ends_the_news(tx, view, said, record):
            may_be_more = False
            break
        if await is_withdrawn(tx, message, said) or not (remark := await _news(tx, view, said, record)):
            continue
        if said.outsider and not remark.from_bot:
            outsiders += 1
        else:
            remarks.append(remark)
    room, kept = MAX_CHARACTERS - sum(len(root.line) for root in message.earlier), list[Remark]()
    for remark in remarks[:MAX_REMARKS]:
        if (room := room - len(remark.line)) >= 0:
            kept.insert(0, remark)
    message.earlier = [*message.earlier, *kept]
    message.earlier_note = _note(len(remarks) - len(kept), outsiders, may_be_more=may_be_more)


async def _ends_the_news(tx: Tx, view: View, said: Message, record: Record | None) -> bool:
    """Whether all up to this message is in the history already, or came before a `/new`."""
    if record and record.kind == "message" and record.id in view.known:
        earlier = (await tx.need(Body, record.id)).message
        return earlier.is_thread_read and earlier.earlier_note != UNREAD
    if record and record.id == view.fresh_start:
        return True
    return bool(said.sent_at and said.sent_at < view.fresh_start / 1e6)


async def _news(tx: Tx, view: View, said: Message, record: Record | None) -> Remark | None:
    """The remark for a message, unless the agent has had that message, or has written it, in this conversation."""
    reply = await tx.reply_known_as(said.id)
    if reply:
        record = await tx.get(Record, reply.record_id)
    elif record is None or record.state == "ignored":
        return remark_of(said, as_text(said))
    if not (view.is_apart and record and record.sender not in ("", view.record.sender)):
        return None
    if reply:
        return Remark(said.id, record.sender, conversations.shortened(reply.summary, LONGEST_REMARK), from_bot=True)
    return remark_of(said, as_text(said))


def _note(too_old: int, outsiders: int, *, may_be_more: bool) -> str:
    notes = {
        f"Older messages left out: {too_old}{' or more' * may_be_more}.": too_old,
        "Older messages may be left out.": may_be_more and not too_old,
        f"Messages left out because their senders may not use this bot: {outsiders}.": outsiders,
    }
    return " ".join(note for note, applies in notes.items() if applies)
