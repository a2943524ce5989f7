"""Says that a reminder is late, whether the gateway was down or the platform."""

from ...model.documents import Body, Record, StoredReply
from ..tx import Tx
from . import replies
from .replies import Content, Target

STEP = "reminder"  # of a reminder's replies, until they have said so
LATE_AFTER = 60  # seconds


async def excuse(tx: Tx, reply: StoredReply) -> None:
    """Add the excuse to a reply that is about to leave, or queue it behind. The caller stores the reply."""
    record = await tx.need(Record, reply.record_id)
    if record.kind != "reminder":
        return
    raw = (await tx.need(Body, record.id)).message.raw
    if tx.now <= raw["at"] + LATE_AFTER or reply.part != len(raw["parts"]) - 1:
        return
    profile, reply.step = await tx.profile(record.channel), "late reminder"
    words = profile.notice("reminder_late", record.language)
    if replies.fit_together(profile, reply.text, *words) and not reply.doubt_since:  # a repeat keeps its text
        reply.text = "\n\n".join([reply.text, *words])
    else:
        await replies.post(tx, record, Content("notice", "late", [*words], target=Target.of(reply)))
