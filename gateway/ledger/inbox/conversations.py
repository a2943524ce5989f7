"""A conversation's history and state, which are kept from one run to the next."""

from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from ...model.documents import (
    Body,
    Conversation,
    Record,
    StoredReply,
    Turn,
    conversation_id,
    member_history_id,
    sender_digest,
)
from ...model.message import Attachment, Message
from ...model.remarks import disarmed, own_words
from ...model.states import IN_OUTBOX
from ...support.ids import derive, join
from ..outbox.history import MAX_SENT
from ..tx import Tx

MAX_HISTORY_CHARACTERS = 32_000
EXCERPT = MAX_HISTORY_CHARACTERS // 4  # what a history keeps of a text that is too long
MAX_TURNS = 1000
NO_MESSAGE = "[no message: the assistant wrote first]"  # some models insist that the roles alternate
NOT_KEPT = "[a message that was not kept]"
NO_REPLY = "[no reply]"
SHORT_RESULT = 200  # characters that stay of an old tool result
SHORT_MESSAGE = 1000  # and of an old message that is longer, such as one with a document
_CUT = " [the rest was not kept]"
MOST_CALLS = 6  # that stay in a turn which is too long
FRESH_STARTS = 10  # kept for each sender, so that a retried message finds its own
_NO_PARENT = Conversation("")


class Sent(NamedTuple):
    """A reply that reached the chat from elsewhere."""

    at: float
    id: str
    text: str


class Past(NamedTuple):
    """What came before a message, as its sender saw it."""

    turns: list[Turn]  # with `sent` among them
    sent: list[Sent]
    fresh_start: int
    inherited: list[Turn] = []  # those of `turns` that are from the conversation which its thread branches from
    parents: list[str] = []  # that conversation's id

    def messages(self) -> list[dict[str, str]]:
        return [
            {"role": role, "content": text}
            for turn in self.turns
            for role, text in (("user", turn.said), ("assistant", turn.answered))
        ]


async def of(tx: Tx, record: Record) -> Conversation:
    return await tx.get(Conversation, record.history_id) or Conversation(record.history_id)


async def turns_of(tx: Tx, session: str, thread: str, sender: str) -> list[Turn]:
    """One person's own turns in a conversation, whether or not their history is kept apart."""
    shared = conversation_id(session, thread)
    found = await tx.get_many(Conversation, [shared, member_history_id(shared, sender)])
    return [turn for conversation in found for turn in conversation.turns if turn.by == sender]


def save(tx: Tx, conversation: Conversation) -> None:
    conversation.due = tx.now + tx.rules.history
    tx.put(conversation)


def expire(tx: Tx, conversation: Conversation) -> None:
    """Delete an old conversation. Its record of `/new` commands stays, because a graph's thread is kept for longer."""
    if conversation.fresh_starts:
        tx.put(Conversation(conversation.id, fresh_starts=conversation.fresh_starts))
    else:
        tx.delete(conversation)


def _own_starts(conversation: Conversation, record: Record) -> list[int]:
    return conversation.fresh_starts.get(sender_digest(conversation.id, record.sender), [])


def fresh_start(conversation: Conversation, record: Record, *, own: bool = False) -> int:
    """The latest `/new` before a record, by anyone or by its own sender; 0 if there was none."""
    starts = [_own_starts(conversation, record)] if own else conversation.fresh_starts.values()
    return max((id for ids in starts for id in ids if id < record.id), default=0)


async def as_seen_by(tx: Tx, record: Record) -> Conversation:
    """The conversation as this message may see it. It is empty if someone has sent `/new` since the message arrived."""
    conversation = await of(tx, record)
    return Conversation(conversation.id) if has_moved_on(conversation, record) else conversation


async def past(tx: Tx, record: Record, message: Message, *, own: bool = False) -> Past:
    """The history before a message, back to the latest `/new`. With `own`, only the sender's own `/new` counts."""
    addresses = [] if record.thread else [conversation_id(session, "") for session in message.sessions]
    found = await tx.get_many(Conversation, [*dict.fromkeys([record.history_id, *addresses])])
    conversation = next((one for one in found if one.id == record.history_id), Conversation(record.history_id))
    start, is_over = fresh_start(conversation, record, own=own), has_moved_on(conversation, record)
    if is_over and not own:
        return Past([], [], start)
    since = max(start / 1e6, tx.now - tx.rules.history)
    left = {id: at for one in found for id, at in one.sent.items() if since <= at <= record.received}
    parent = await _parent(tx, record, message) if message.thread_root and not start else _NO_PARENT
    left |= parent.sent
    replies = await tx.get_many(StoredReply, sorted(left, key=left.__getitem__)[-MAX_SENT:]) if left else []
    sent = [
        Sent(left[reply.id], reply.id, reply.summary[:EXCERPT])
        for reply in replies
        if _is_shown(reply) and not reply.erased and reply.summary  # models refuse an empty message
    ]
    sent = sent[len(sent) - _fitting([len(one.text) for one in sent]) :]
    turns = [_as_seen_by(turn, record) for turn in parent.turns + conversation.turns if turn.record_id != record.id]
    for turn, following in pairwise(turns):
        if turn.has_failed and following.has_failed and not turn.calls:  # its words may be what a model refuses
            turn.said, turn.pictures = NOT_KEPT, []
    parents = [parent.id] if parent.id else []
    return Past(_latest(_interleaved(turns, sent)), sent, start, turns[: len(parent.turns)], parents)


async def _parent(tx: Tx, record: Record, message: Message) -> Conversation:
    """The conversation that a thread branches from, up to the thread's root.

    It is read anew each time, so that its `/new`, its expiry and any erasure hold in the thread too.
    """
    reply = await tx.reply_known_as(message.thread_root)
    root = reply or await tx.newest(f"{message.session}|{join(message.thread_root)}")
    if root is None or root.thread or root.session not in message.sessions:
        return _NO_PARENT
    chat, point = conversation_id(record.session, ""), root.seq / 1e6
    id = member_history_id(chat, record.sender) if record.own_history else chat
    addresses = [conversation_id(session, "") for session in message.sessions]
    found = await tx.get_many(Conversation, [*dict.fromkeys([id, *addresses])])
    parent = next((one for one in found if one.id == id), Conversation(id))
    since = max([tx.now - tx.rules.history, *(ids[-1] / 1e6 for ids in parent.fresh_starts.values())])
    sends = [(send, at) for one in found for send, at in one.sent.items() if since <= at]
    # The root's own turn is written after the root, and so is the time at which a send left.
    root_record = reply.record_id if reply else root.id
    turns = [turn for turn in parent.turns if turn.at <= point or turn.record_id == root_record]
    turns = [replace(turn, said=disarmed(turn.said)) for turn in turns]
    return Conversation(id, turns=turns, sent={send: at for send, at in sends if at <= point or send == root.id})


def _as_seen_by(turn: Turn, record: Record) -> Turn:
    """A turn without another member's tool calls, and with an answer, since models refuse an empty message."""
    if turn.answered and not (turn.calls and turn.by != record.sender):
        return turn
    return replace(turn, answered=turn.answered or NO_REPLY, calls=turn.calls if turn.by == record.sender else [])


def _is_shown(reply: StoredReply) -> bool:
    """Whether the reply has reached the chat, or is about to because the window has just opened."""
    return reply.state == "done" or (reply.in_history and reply.state in IN_OUTBOX)


def _interleaved(turns: list[Turn], sent: list[Sent]) -> list[Turn]:
    """Merge sends into the history.

    Each becomes a `Turn`, unless it came between a message and its first answer, which it then joins.
    """
    turns, first = [*turns], []
    openings = {turn.record_id: number for number, turn in reversed([*enumerate(turns)])}
    for one in reversed(sent):
        number = min((n for id, n in openings.items() if 0 < id / 1e6 < one.at < turns[n].at), default=None)
        if number is None:
            first.append(Turn(one.at, NO_MESSAGE, one.text))
        else:
            turns[number] = replace(turns[number], answered=f"{one.text}\n\n{turns[number].answered}")
    return sorted([*turns, *reversed(first)], key=lambda turn: turn.at) if first else turns


def picture_marks(message: Message) -> list[str]:
    return [derive(item.ref) for item in message.attachments if item.kind == "image"]


async def pictures_of(tx: Tx, turns: list[Turn]) -> list[tuple[int, Attachment]]:
    """The pictures in these turns, each with its record's id.

    Pictures of messages that have been deleted are left out.
    """
    marks = {turn.record_id: turn.pictures for turn in turns if turn.pictures}
    bodies = await tx.get_many(Body, [*marks])
    return [
        (body.id, item) for body in bodies for item in body.whole().attachments if derive(item.ref) in marks[body.id]
    ]


async def is_left_behind(tx: Tx, record: Record) -> bool:
    """Whether its sender has said `/new` while it was queued or running. An operator's retry overrides that."""
    return max(_own_starts(await of(tx, record), record), default=0) > max(record.id, record.retried_at * 1e6)


def has_moved_on(conversation: Conversation, record: Record) -> bool:
    return any(ids[-1] > record.id for ids in conversation.fresh_starts.values())


async def start_afresh(tx: Tx, record: Record) -> None:
    conversation = await of(tx, record)
    earlier = _own_starts(conversation, record)[1 - FRESH_STARTS :]
    conversation.fresh_starts[sender_digest(conversation.id, record.sender)] = [*earlier, record.id]
    conversation.turns, conversation.state = [], {}
    save(tx, conversation)


async def set_state(tx: Tx, record: Record, changes: dict[str, str]) -> None:
    if not has_moved_on(conversation := await of(tx, record), record):
        conversation.state = {name: value for name, value in (conversation.state | changes).items() if value != "null"}
        save(tx, conversation)


def save_turns(tx: Tx, conversation: Conversation) -> None:
    conversation.turns = _latest(conversation.turns[-MAX_TURNS:])
    save(tx, conversation)


def _size(turn: Turn) -> int:
    calls = sum(len(call.tool) + len(call.arguments) + len(call.result) for call in turn.calls) if turn.calls else 0
    return len(turn.said) + len(turn.answered) + calls


def _latest(turns: list[Turn]) -> list[Turn]:
    """Fit turns into a history. Old tool results are shortened first, then long messages, and then old turns go."""
    if (excess := sum(map(_size, turns)) - MAX_HISTORY_CHARACTERS) <= 0:
        return turns
    calls = [call for turn in turns for call in turn.calls]
    newest = sum(total <= EXCERPT for total in accumulate(len(call.result) for call in reversed(calls)))
    for call in calls[: len(calls) - max(1, newest)]:
        if excess > 0 and len(call.result) > SHORT_RESULT:
            excess -= len(call.result) - SHORT_RESULT
            call.result = shortened(call.result, SHORT_RESULT)
    turns = _with_shorter_messages([*map(_cut_to_fit, turns)])
    return turns[len(turns) - _fitting([*map(_size, turns)]) :]


def _with_shorter_messages(turns: list[Turn]) -> list[Turn]:
    """Make room in the long messages before the latest long one, so that a second document pushes out no whole turn."""
    excess = sum(map(_size, turns)) - MAX_HISTORY_CHARACTERS
    for number in [number for number, turn in enumerate(turns) if len(turn.said) > SHORT_MESSAGE][:-1]:
        said = turns[number].said
        remarks = len(said) - len(own_words(said))  # an erasure would not find half of one
        kept = shortened(said, max(remarks + SHORT_MESSAGE, len(said) - excess))
        turns[number], excess = replace(turns[number], said=kept), excess - (len(said) - len(kept))
    return turns


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - len(_CUT)] + _CUT


def _cut_to_fit(turn: Turn) -> Turn:
    """Shorten a turn that is longer than a whole history, since it would push out all other turns and itself."""
    if _size(turn) <= MAX_HISTORY_CHARACTERS:
        return turn
    calls = [replace(call, result=shortened(call.result, EXCERPT // MOST_CALLS)) for call in turn.calls[-MOST_CALLS:]]
    return replace(turn, said=shortened(turn.said, EXCERPT), answered=shortened(turn.answered, EXCERPT), calls=calls)


def _fitting(sizes: list[int]) -> int:
    """How many items, counted from the end, fit into a history."""
    return sum(total <= MAX_HISTORY_CHARACTERS for total in accumulate(reversed(sizes)))
