"""Keeps the messages that the bot starts within the platform's rate limits, however many replicas send."""

from ...model.address import Address
from ...model.content import Rate
from ...model.documents import Pace, StoredReply
from ...support.clock import TOLERANCE
from ..tx import Tx

MAX_DELAY = 3600  # the longest that a reply is put off, whatever a platform asks for
JITTER = 0.25  # sends that begin a window apart may arrive closer together
WAITING = "the reply is delayed to stay within the platform's rate limit"


async def has_room(tx: Tx, reply: StoredReply) -> bool:
    """Count a reply against the rate limits and return True, or delay it and return False if a limit is reached."""
    if not reply.outbox:  # an answer comes no faster than people write
        return True
    kind = Address.parse(reply.address).kind
    rates = [rate for rate in (await tx.profile(reply.channel)).rates if rate.per in ("account", kind)]
    counted = [(rate, await _pace(tx, reply, rate)) for rate in rates]
    for rate, pace in counted:
        in_bulk = rate.per == "account" and reply.kind == "send"  # a tenth is left for what runs send
        if len(pace.sent) >= rate.most - in_bulk * (rate.most // 10):
            reply.due, reply.substate, reply.reason = pace.sent[0] + rate.seconds + JITTER, "", WAITING
            if in_bulk:  # spread out, or each would be put off again at every opening
                spread = pace.last_put_off + (rate.seconds + JITTER) / rate.most
                pace.last_put_off = reply.due = min(tx.now + MAX_DELAY, max(reply.due, spread))
            pace.due = max(pace.due or 0, reply.due)
            tx.put(pace)
            tx.put(reply)
            return False
    for rate, pace in counted:
        pace.sent.append(tx.now)
        pace.due = max(pace.last_put_off, tx.now + rate.seconds + JITTER)
        tx.put(pace)
    return True


async def _pace(tx: Tx, reply: StoredReply, rate: Rate) -> Pace:
    id = f"{reply.channel if rate.per == 'account' else reply.session} {rate.seconds:g}"
    pace = await tx.get(Pace, id) or Pace(id)
    if pace.sent and pace.sent[-1] > tx.now + TOLERANCE:  # the clock has been set back
        return Pace(id)
    pace.sent = [at for at in pace.sent if at + rate.seconds + JITTER > tx.now]
    return pace
