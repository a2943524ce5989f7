"""The outbox. Replies are stored first and wait in order for each session, until `sending.py` claims them."""

from typing import Any, NamedTuple

from ...model.address import Address
from ...model.content import Choice, FileRef, Part
from ...model.documents import BackOff, Body, Profile, Question, Record, ReplyKind, StoredReply
from ...model.key import session_of
from ...model.mentions import Mentioning
from ...model.states import IN_OUTBOX, EffectState
from ...support.ids import derive
from .. import last_word
from ..tx import Tx
from . import contacts, files, history, waits

SECOND_DEVICE = 5  # seconds in which a receipt of failure may be followed by one of delivery


class Target(NamedTuple):
    """Where a reply goes, if it does not simply answer its record's message."""

    channel: str
    session: str
    route: dict[str, Any]
    address: str = ""
    to: str = ""  # empty for everyone there
    thread: str = ""

    @classmethod
    def of(cls, reply: StoredReply) -> "Target":
        """Where a stored reply went."""
        return cls(reply.channel, reply.session, reply.route, reply.address, reply.to, reply.thread)


class Content(NamedTuple):
    """What to post. Each of its parts becomes one `StoredReply`."""

    kind: ReplyKind
    step: str
    parts: list[Part]
    digest: str = ""
    question: int = 0
    target: Target | None = None
    choices: tuple[Choice, ...] = ()
    hint: str = ""
    in_action: bool = False
    variables: dict[str, str] | None = None
    handover: int = 0
    under: str = ""


def fit_together(profile: Profile, *texts: str, spare: int = 0) -> bool:
    """Whether formatted texts surely fit one message, however the platform measures them."""
    return 4 * sum(len(text) + 2 for text in texts) <= profile.reply_limit - spare


def joined(profile: Profile, *texts: str) -> list[str]:
    return ["\n\n".join(texts)] if texts and fit_together(profile, *texts) else [*texts]


async def own_target(tx: Tx, record: Record) -> Target:
    message = (await tx.need(Body, record.id)).message
    address = message.address if (await tx.profile(record.channel)).invites else ""
    session = session_of(record.owner) if record.kind in ("reminder", "handover") else record.session
    return Target(record.channel, session, record.route or message.route, address, record.sender, record.thread)


async def post(tx: Tx, record: Record, content: Content, showing: int | str = "") -> list[str]:
    """Queue a reply unless it is stored already, and return the ids of its parts.

    To send the same content again, pass a different `showing`.
    """
    ids = _ids(record, content, f"{content.step} {showing}" if showing else content.step)
    if ids and not await tx.get(StoredReply, ids[0]):
        await _add(tx, record, content, ids)
    return ids


async def post_final(tx: Tx, record: Record, parts: list[str], target: Target | None) -> list[str]:
    """Queue the reply that a run has returned. It cannot be stored already, since a message is done only once."""
    content = Content("reply", "final", [*parts], target=target)
    await _add(tx, record, content, ids := _ids(record, content, content.step))
    return ids


def _ids(record: Record, content: Content, step: str) -> list[str]:
    return [derive(record.id, record.key, content.kind, step, number) for number in range(len(content.parts))]


async def _add(tx: Tx, record: Record, content: Content, ids: list[str]) -> None:
    target = content.target or await own_target(tx, record)
    for number, (id, part) in enumerate(zip(ids, content.parts, strict=True)):
        reply = StoredReply(
            id=id,
            seq=await tx.next_id(target.session),
            kind=content.kind,
            record_id=record.id,
            message_key=record.key,
            channel=target.channel,
            text=part if isinstance(part, str) else "",
            route=target.route,
            outbox="" if target.session == record.session else target.session,
            address=target.address,
            to=target.to,
            thread=target.thread,
            step=content.step,
            digest=content.digest,
            part=number,
            in_action=content.in_action,
            question=content.question,
            variables=content.variables or {},
            handover=content.handover,
            under=content.under,
        )
        if id == ids[-1]:
            reply.choices, reply.hint = [*content.choices], content.hint
        if isinstance(part, Mentioning):
            reply.text, reply.mentions = part
        if isinstance(part, FileRef):
            reply.file = part
            await files.attach(tx, reply)
        await enqueue(tx, reply, behind_another=number > 0)


async def notify(tx: Tx, record: Record, notice: str, step: str = "") -> list[str]:
    """Queue a notice to a message's sender. A message gets at most one notice for each `step`."""
    parts = (await tx.profile(record.channel)).notice(notice, record.language)
    return await post(tx, record, Content("notice", step, [*parts]))


async def tell_of_refusal(tx: Tx, reply: StoredReply) -> None:
    """Tell the sender that the reply to their message could not be delivered. They are told once for each message."""
    was_an_answer = reply.state == "failed" and reply.kind in ("reply", "question") and not reply.outbox
    if was_an_answer and (record := await tx.get(Record, reply.record_id)):
        parts = (await tx.profile(record.channel)).notice("refused", record.language)
        await post(tx, record, Content("apology", "", [*parts]))


async def tell_colleague(tx: Tx, reply: StoredReply, notice: str) -> None:
    """Tell whoever has written at a desk that their words have not reached the customer."""
    record = await tx.get(Record, reply.record_id) if reply.is_colleagues and not reply.erased else None
    if record and record.kind == "colleague":
        profile = await tx.profile(record.channel)
        why = [reply.reason[:200]] if reply.state in ("failed", "unknown") and reply.reason else []
        parts = joined(profile, *profile.notice(notice, record.language), *why)
        await post(tx, record, Content("notice", notice.removeprefix("desk_"), [*parts]))


async def enqueue(tx: Tx, reply: StoredReply, reason: str = "", *, behind_another: bool = False) -> None:
    """Put a reply into its session's outbox as a fresh send. It is due at once if the outbox is empty."""
    busy = behind_another or await tx.outbox_head(reply.session)
    reply.enter("queued", tx.now, reason)
    reply.queued_at, reply.doubt_since, reply.receipt, reply.handle = tx.now, None, "", ""
    reply.back_off, reply.in_history = None, False
    reply.due = None if busy else tx.now
    tx.put(reply)


async def close(tx: Tx, reply: StoredReply, state: EffectState, reason: str = "", pause: float = 0) -> None:
    """Give a reply its outcome, and make the session's next reply due after `pause` seconds."""
    was_at_head = reply.state in IN_OUTBOX and reply.due is not None
    is_news = reply.state in IN_OUTBOX and state != "failed"
    if state == "done" and reply.belongs_in_history and not reply.in_history:
        await history.note_sent(tx, reply, reply.changed_at if reply.state in ("started", "unknown") else tx.now)
    reply.enter(state, tx.now, reason)
    reply.substate = "needless" if state != "done" and _needs_nobody(reply) else ""
    tx.put(reply)
    if is_news:
        await last_word.note_reply(tx, reply)
    if was_at_head and (following := await tx.outbox_head(reply.session)):
        following.due = tx.now + pause
        if pause:
            following.reason, following.back_off = waits.behind(reason), BackOff(tx.now)
        tx.put(following)
    if reply.file:
        await files.release(tx, reply.file)
    if reply.handover and state != "done":
        await tell_colleague(tx, reply, "desk_undelivered")
    if state == "failed" and reply.kind == "invitation":
        await contacts.wake_waiting(tx, Address.parse(reply.address).session)
    if state == "failed" and (record := await tx.get(Record, reply.record_id)) and record.question and record.due:
        record.due = min(record.due, tx.now + (SECOND_DEVICE if reply.receipt else 0))  # its question may be lost
        tx.put(record)


def _needs_nobody(reply: StoredReply) -> bool:
    """Whether an undelivered reply can be ignored: it carries nothing new, or the reply that it is about needs a
    person.
    """
    about_another = reply.kind in ("apology", "repeat") or (reply.kind == "invitation" and reply.state == "failed")
    return about_another or reply.erased or reply.kind in ("preview", "edit")


async def any_failed(tx: Tx, ids: list[str]) -> bool:
    return any(reply.state == "failed" for reply in await tx.get_many(StoredReply, ids))


async def withdraw(tx: Tx, reply_id: str, reason: str, *, needless: bool = False) -> None:
    """Cancel a reply that is still queued. It becomes `unknown` if an earlier attempt may have arrived."""
    reply = await tx.get(StoredReply, reply_id)
    if reply and reply.state == "queued":
        await close(tx, reply, "unknown" if reply.doubt_since else "failed", reason)
        if needless:
            reply.substate = "needless"
            tx.put(reply)


async def question_is_closed(tx: Tx, reply: StoredReply) -> bool:
    """Whether the reply asks a question that can no longer be answered.

    If it were shown, its answer could go to another.
    """
    question = await tx.get(Question, reply.question) if reply.question else None
    return bool(reply.question) and (
        question is None or question.state != "open" or await any_failed(tx, question.context)
    )
