"""Chooses which of a thread's earlier messages an agent is given."""

from typing import NamedTuple

from ...model.documents import Body, Erasure, Record, erased_person_id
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
    has_read = bool(known) and not (bodies and all(body.message.thread_read_failed for body in bodies))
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
    return any((said.sent_at or 0) <= erasure.at for erasure in await tx.get_many(Erasure, ids))


def remark_of(said: Message, text: str) -> Remark:
    text = f"[edited] {text}" if said.edited_at else text
    text, name = conversations.shortened(text, LONGEST_REMARK), said.sender_name[:LONGEST_NAME]
    return Remark(said.id, said.sender, well_formed(text), well_formed(name), said.sender_aliases)


async def add_remarks(tx: Tx, view: View, message: Message, thread: list[Message]) -> None:
    """Add what is new in `thread`, which lacks its root, to `message.earlier`, and say what was left out."""
    news, reaches_known = await _since_last_read(tx, view, message, thread[-2 * MAX_REMARKS :])
    omitted, may_be_more = (0, False) if reaches_known else _unseen(thread)
    remarks, outsiders = list[Remark](), 0
    for said, record in news:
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
    message.earlier_note = _note(omitted + len(remarks) - len(kept), outsiders, may_be_more=may_be_more)


def _unseen(thread: list[Message]) -> tuple[int, bool]:
    """How many messages are older than those that are looked at, and whether there may be more."""
    counts = [said.omitted_before for said in thread if said.omitted_before is not None]
    return sum(counts) + len(thread[: -2 * MAX_REMARKS]), not counts and len(thread) >= MAX_REMARKS - 1


async def _since_last_read(
    tx: Tx, view: View, message: Message, thread: list[Message]
) -> tuple[list[tuple[Message, Record | None]], bool]:
    """What was written or edited since the last read or `/new`, latest first, and whether `thread` reaches that."""
    news: list[tuple[Message, Record | None]] = []
    read_at: float | None = None
    for said in reversed(thread):
        if read_at is not None and not (said.edited_at and said.edited_at > read_at):
            continue
        record = await record_of(tx, message, said.id)
        if _precedes_fresh_start(view, said, record):
            return news, True
        if read_at is None and await _was_read_for(tx, view, record):
            read_at = said.sent_at or float("inf")
        elif read_at is None or not await tx.reply_known_as(said.id):  # the bot edits its own previews
            news.append((said, record))
    return news, read_at is not None


async def _was_read_for(tx: Tx, view: View, record: Record | None) -> bool:
    """Whether the history has this message, and with it the thread up to there."""
    if not (record and record.kind == "message" and record.id in view.known):
        return False
    earlier = (await tx.need(Body, record.id)).message
    return earlier.is_thread_read and not earlier.thread_read_failed


def _precedes_fresh_start(view: View, said: Message, record: Record | None) -> bool:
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
