"""Records replies that reach a chat from elsewhere, so that `inbox/conversations.py` can put them in its history."""

from ...model.documents import Conversation, StoredReply, conversation_id
from ..tx import Tx

MAX_SENT = 50


async def note_sent(tx: Tx, reply: StoredReply, left_at: float) -> None:
    """Add a reply to the history of its address, since its chat may not be known yet.

    Only the id is stored, so a reply that later fails or is erased drops out of the history.
    """
    id = conversation_id(reply.session, reply.thread)
    conversation = await tx.get(Conversation, id) or Conversation(id)
    conversation.sent.pop(reply.id, None)
    conversation.sent = dict([*conversation.sent.items(), (reply.id, left_at)][-MAX_SENT:])
    conversation.due = tx.now + tx.rules.history
    tx.put(conversation)


async def note_released(tx: Tx, reply_ids: list[str]) -> None:
    """Put the replies that waited for the window, and those queued behind them, into the history now.

    The person's message has just opened the window, and its run may start before these replies have left. The agent
    must see them all the same, since that message answers the template that announced them.
    """
    for session in dict.fromkeys(reply.session for reply in await tx.get_many(StoredReply, reply_ids)):
        for reply in await tx.find(StoredReply, "outbox", session, MAX_SENT):
            if reply.belongs_in_history:
                reply.in_history = True
                tx.put(reply)
                await note_sent(tx, reply, tx.now)
