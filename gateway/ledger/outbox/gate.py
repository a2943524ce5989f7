"""The checks that a due reply must pass before it is sent."""

from ...model.documents import StoredReply
from ..tx import Tx
from . import edits, lateness, pacing, replies, window


async def may_leave(tx: Tx, reply: StoredReply) -> bool:
    """False if the reply has been put off or withdrawn."""
    if reply.erased:
        await replies.withdraw(tx, reply.id, "the reply was erased")
        return False
    if await replies.question_is_closed(tx, reply):
        await replies.withdraw(
            tx, reply.id, "the question is closed, or a reply that had to arrive before it has failed"
        )
        return False
    if reply.edits and not await edits.is_ready(tx, reply):
        return False
    if reply.under and (root := await tx.get(StoredReply, reply.under)):
        reply.thread_root = root.platform_id
    if reply.address and not (await window.is_open(tx, reply) and await pacing.has_room(tx, reply)):
        return False
    if reply.step == lateness.STEP:
        await lateness.excuse(tx, reply)
    return True
