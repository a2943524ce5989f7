"""Decides, once and without writing, what kind of message has arrived."""

from typing import Literal, NamedTuple

from ...model.documents import Body, Handover, Profile, Question, Record
from ...model.message import Message
from ...model.states import GONE_BACK_IN_TIME, State
from ...support.errors import Refused, StoreUnavailable
from .. import last_word
from ..consent import facts
from ..consent.facts import Hearing
from ..consent.verdict import Verdict
from ..tx import Tx
from . import amendments, answers, commands, desk, handovers, pieces, ticks

Kind = Literal[
    "turned_away",
    "unfit",
    "amendment",
    "command",
    "answer",
    "rest_of_answer",  # a later piece of a long text whose first piece has answered a question
    "overflow",
    "ordinary",
    "for_desk",  # a customer's, in a conversation that is not with the bot
    "at_desk",  # written in a desk's chat; or by the account's owner, and unfit
    "from_owner",
]
MOST_PENDING = 500  # of one hand-over


class BacklogFull(Refused, StoreUnavailable):
    pass


class Classification(NamedTuple):
    kind: Kind
    hearing: Hearing = facts.NO_ANSWER  # of an answer
    unfit_as: tuple[State, str] = ("ignored", "")  # the state and reason of a message that never runs
    queue_length: int = 0  # of the session, if the message needs room in its queue
    handover: Handover | None = None  # whatever else becomes of the message, it is passed to this one's desk


_ORDINARY = Classification("ordinary")


async def classify(tx: Tx, message: Message, profile: Profile, amended: Record | None) -> Classification:
    """Decide what to do with a new message. Raises `BacklogFull` if there is no room for it.

    `amended` is the placeholder left by a recall or an edit that arrived before the message.
    """
    arrival = await _by_content(tx, message, profile, amended)
    may_name_a_post = (message.thread_root or message.quoted_id) and any(one.desk for one in tx.rules.accounts.values())
    may_be_at_desk = bool(profile.desk_chats or may_name_a_post)  # the desk may have moved away from this chat
    if (is_at_desk := may_be_at_desk and await desk.is_at_desk(tx, message)) or profile.desk:
        arrival = await _with_a_desk(tx, message, profile, arrival, is_at_desk)
    if message.outsider and not await _may_be_heard(tx, message, arrival):
        return Classification("turned_away")
    if not _needs_room(arrival, message):
        return arrival
    if (queue_length := await tx.queue_length(message.session)) >= tx.rules.session_backlog:
        if profile.only_receives:  # no notice could ask the sender to try again, but a 503 does
            raise BacklogFull(f"the session's queue has reached limits.session_backlog ({tx.rules.session_backlog})")
        return Classification("overflow")
    if await tx.backlog() >= tx.rules.backlog:
        raise BacklogFull(f"the backlog has reached limits.backlog ({tx.rules.backlog})")
    return arrival._replace(queue_length=queue_length) if queue_length else arrival


async def _with_a_desk(
    tx: Tx, message: Message, profile: Profile, arrival: Classification, is_at_desk: bool
) -> Classification:
    """No agent runs in a desk's chat, or in a conversation that is handed over. Answers there must name a question."""
    if arrival.kind == "unfit" and (is_at_desk or message.from_owner):
        return arrival._replace(kind="at_desk")
    if arrival.kind == "unfit" and not message.unreadable:
        return arrival
    if message.from_owner:
        return Classification("from_owner")
    is_settled = arrival.kind in ("unfit", "amendment") or arrival.hearing.is_by_name
    if is_at_desk:
        is_bare_answer = arrival.kind == "answer" and not await desk.named_by(tx, message)  # it is told to name one
        return arrival if is_settled or is_bare_answer else Classification("at_desk")
    if not (profile.desk and (handover := await handovers.of(tx, message))):
        return arrival
    if (relay := (await tx.need(Record, handover.record_id)).desk_work) and len(relay.pending) >= MOST_PENDING:
        raise BacklogFull(f"{MOST_PENDING} of the conversation's messages have yet to reach the desk")
    return (arrival if is_settled or arrival.kind == "command" else Classification("for_desk"))._replace(
        handover=handover
    )


async def skips_queue(tx: Tx, message: Message) -> bool:
    """Whether a message would be taken however full the queue is, as a command or an answer to a question is."""
    return not _needs_room(await _by_content(tx, message, await tx.profile(message.channel), None), message)


def _needs_room(arrival: Classification, message: Message) -> bool:
    return arrival.kind == "ordinary" or (arrival.kind == "answer" and answers.needs_room(arrival.hearing, message))


async def _by_content(tx: Tx, message: Message, profile: Profile, amended: Record | None) -> Classification:
    if amended and await amendments.was_recalled(tx, amended):
        return Classification("unfit", unfit_as=("cancelled", amendments.RECALLED))
    if unfit_as := _why_unfit(tx, message, profile):
        return Classification("unfit", unfit_as=unfit_as)
    if profile.has_ticks and (unfit_as := await ticks.why_not_run(tx, message)):
        return Classification("unfit", unfit_as=unfit_as)
    if amended and await amendments.differs(tx, amended, message):  # an edited text is never an answer or a command
        return _ORDINARY
    if message.amends:
        return Classification("amendment")
    if profile.only_receives:  # an event is never a command or an answer, whatever it says
        return _ORDINARY
    if commands.named_by(message, profile):
        arrival = Classification("command")
    elif (hearing := await facts.hear(tx, message)).verdict is not Verdict.ORDINARY:
        arrival = Classification("answer", hearing)
    elif (message.room or message.joiner is not None) and await last_word.has_asked_lately(tx, message):
        arrival = _ORDINARY  # its app cuts long texts, so it may be the rest of an answer
    else:
        return _ORDINARY
    return await _as_later_piece(tx, message, piece) if (piece := await pieces.piece_before(tx, message)) else arrival


async def _as_later_piece(tx: Tx, message: Message, before: Record) -> Classification:
    """A later piece belongs to the piece before it. By itself it is no command or answer, whatever it says."""
    if message.attachments or not (question := await pieces.answer_to_extend(tx, before)):
        return _ORDINARY
    text = f"{(await tx.need(Body, before.id)).message.joiner}{message.text}"
    return Classification("rest_of_answer", Hearing(Verdict.FREE_TEXT, question, answer=text, is_by_name=True))


def _why_unfit(tx: Tx, message: Message, profile: Profile) -> tuple[State, str] | None:
    """The state and reason for a message that must not run, or None if it may."""
    if message.ignored:
        return "ignored", message.ignored
    if message.unreadable:
        return "failed", f"unreadable: {message.unreadable}"
    if message.amends:  # a replay of it changes nothing, and a retry of its message must not go against it
        return None
    earliest = tx.now + min(0, tx.clock.step)
    if profile.stale_after and message.sent_at is not None and earliest - message.sent_at > profile.stale_after:
        return (
            "stale",
            "the message is older than any retry by the platform, so it may have been handled; retry it to run it",
        )
    # Some platforms round dates down to the second, so allow a second for those.
    if message.sent_at and message.sent_at + (not message.sent_at % 1) <= tx.rules.restored_at:
        return "stale", GONE_BACK_IN_TIME
    return None


async def _may_be_heard(tx: Tx, message: Message, arrival: Classification) -> bool:
    """Whether to admit an outsider's message.

    Outsiders may only answer what they are asked about other people's requests, or take back what they have said.
    """
    if arrival.kind == "at_desk":
        return await desk.is_from_colleague(tx, message)
    if arrival.kind == "amendment":
        return await _may_amend(tx, message)
    if question := arrival.hearing.question:
        return facts.may_answer(message, question) and await _any_from_others(tx, message, [question])
    return await _any_from_others(tx, message, arrival.hearing.asked)


async def _may_amend(tx: Tx, change: Message) -> bool:
    if (target := await amendments.target_of(tx, change)) is None:
        return await _any_from_others(tx, change, await facts.open_to_sender(tx, change))
    may_yet_run = target.kind == "message" and amendments.is_yet_to_start(target)
    is_a_new_request = change.edits and may_yet_run and not target.answered
    return target.sender in change.spellings_of_sender and not is_a_new_request


async def _any_from_others(tx: Tx, message: Message, questions: list[Question]) -> bool:
    """Whether any of these questions is about a request that someone other than this sender made.

    `Question.own` does not tell, since a requester can be asked at another address, or as one of several people.
    """
    requests = await tx.get_many(Body, [question.record_id for question in questions]) if questions else []
    return any(message.sender_ids.isdisjoint(request.message.sender_ids) for request in requests)
