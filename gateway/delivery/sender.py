"""Sends one account's replies, and records what came of each part."""

import math
import random
from functools import cache

from ..channel.channel import Channel
from ..ledger.outbox import contacts, replies, sending, waits, window
from ..ledger.tx import Tx
from ..model.documents import StoredReply, send_lane
from ..model.message import Receipt
from ..model.states import EffectState
from ..store.base import Store
from ..store.lease import Lease
from ..store.workers import WorkerPool
from ..support.clock import TOLERANCE
from ..support.errors import Fenced, Never, PlatformError, Retry, Unknown
from ..support.logs import log, trace
from ..support.metrics import Metrics
from .breaker import Breaker
from .courier import Courier
from .recovery import Recovery

CONCURRENCY = 64  # for each account
DRAIN = 1  # seconds in which to begin the replies of the runs that ended during a stop
LAST_SENDS = 4  # the least seconds that sends get during a stop; a send that is cut off becomes unknown
FIRST_BACKOFF, MAX_BACKOFF = 1, 300
PREVIEW_TRIES = 3  # then the reply goes as a message of its own
LATE_CARD_TRIES = 8  # about two minutes
RESEND_MARGIN = 120  # a resend must also arrive within the platform's window


class Sender:
    def __init__(self, store: Store, channel: Channel, names: list[str], metrics: Metrics) -> None:
        """`names` are the account's present and former ones."""
        self._adapter = channel.adapter
        self._courier = Courier(channel.adapter)
        self._counter = cache(metrics.replies.labels)
        self._breaker = Breaker(channel.id, channel.adapter.check, CONCURRENCY)
        self._recovery = Recovery(store, names, self._breaker, channel.adapter.check)
        self.lanes = [*map(send_lane, names)]
        self._workers = WorkerPool(store, self.lanes, CONCURRENCY, sending.claim, self.send, self._breaker.room)

    def start(self) -> None:
        self._workers.start()
        self._recovery.start()

    async def stop(self, grace: float) -> None:
        await self._workers.stop(max(LAST_SENDS, grace), drain=DRAIN)
        await self._recovery.stop()
        self._breaker.close()

    async def send(self, lease: Lease[StoredReply], shown: StoredReply | None) -> None:
        """Make one attempt at a claimed reply, and store its outcome or when to try again."""
        reply = lease.item
        now = reply.changed_at  # of the claim, by the store's clock
        if reply.doubt_since and not self._may_resend(now + max(0, lease.store.clock.step) - reply.doubt_since):
            return await self._record_outcome(lease, "unknown", reply.reason)
        await lease.confirm()
        if self._breaker.paused:  # the pause began after this reply was claimed
            cause = waits.behind(self._breaker.cause)
            return await lease.end(lambda tx: sending.postpone(tx, reply, cause, 0, doubtful=False))
        try:
            sent = await self._courier.attempt(lease, shown)
        except Fenced:
            raise
        except PlatformError as error:
            failure = error
        except TimeoutError:
            failure = Unknown("the platform did not answer in time")
        except Exception as error:
            log.error("send_crashed", key=lease.key, **trace(error))
            failure = Unknown(f"the adapter raised {type(error).__name__}")
        else:
            self._breaker.answered(lease.began, reply.session)
            self._recovery.sent()
            if isinstance(sent, Receipt):
                return await self._record_outcome(
                    lease, "done", platform_id=sent.platform_id, recipient_ids=sent.recipient_ids
                )
            return await self._record_outcome(lease, "done", platform_id=str(sent or ""))
        card_may_appear = shown and shown.state == "unknown" and reply.attempts < LATE_CARD_TRIES
        if card_may_appear and not (isinstance(failure, Never) and failure.unreachable):
            failure = Retry(str(failure))
        return await self._after_failure(lease, failure)

    async def _after_failure(self, lease: Lease[StoredReply], error: PlatformError) -> None:
        reply, reason = lease.item, lease.item.without_addressee(str(error))
        doubtful = not (isinstance(error, Never | Retry) or reply.needs_handle or reply.edits)
        if isinstance(error, Never):
            self._breaker.answered(lease.began, reply.session)
        if reply.kind == "preview":  # not retried, because that would delay the reply
            return await self._record_outcome(lease, "unknown" if doubtful else "failed", reason)
        if isinstance(error, Never) and error.window_closed and self._adapter.invites and window.can_wait(reply):
            log.info("reply_held", key=lease.key, reply=reply.id, reason=reason)
            return await lease.end(lambda tx: sending.await_window(tx, reply, reason))
        if _can_fall_back_to_text(reply, error):
            log.warning("reply_simplified", key=lease.key, reply=reply.id, reason=reason)
            return await lease.end(lambda tx: sending.fall_back(tx, reply, reason))
        if isinstance(error, Never):
            return await self._record_outcome(lease, "failed", reason, tell=not error.unreachable)

        pause = self._breaker.trip(lease.began, reply.session, reason) if doubtful else 0
        if doubtful and not self._may_resend(0):
            return await self._record_outcome(lease, "unknown", reason, pause=pause)
        if reply.changed_at - reply.queued_at >= sending.RETRY_FOR:
            return await self._record_outcome(
                lease, "unknown" if doubtful else "failed", f"{reason}; gave up after 24 h"
            )
        backoff = min(MAX_BACKOFF, FIRST_BACKOFF * 2 ** min(reply.attempts - 1, 10)) * random.uniform(0.75, 1)
        refusal = error if isinstance(error, Retry) else None if doubtful else Retry(reason)  # an upload, or an edit
        delay = max(backoff, refusal.after if refusal else 0)
        await lease.end(lambda tx: sending.postpone(tx, reply, reason, delay, doubtful, refusal))
        if refusal and refusal.needs_mending:
            self._recovery.refused()
        self._counter(reply.channel, "retry").inc()
        log.warning("reply_postponed", key=lease.key, reply=reply.id, reason=reason, seconds=round(delay, 1))
        return None

    def _may_resend(self, age: float) -> bool:
        within = self._adapter.resend_window
        # A negative age means that the clock has been set back, so the true one is not known.
        return within == math.inf or (within > 0 and -TOLERANCE < age < within - min(RESEND_MARGIN, within / 2))

    async def _record_outcome(
        self,
        lease: Lease[StoredReply],
        state: EffectState,
        reason: str = "",
        *,
        platform_id: str = "",
        recipient_ids: list[str] | None = None,
        pause: float = 0,
        tell: bool = False,
    ) -> None:
        async def record(tx: Tx) -> StoredReply:
            reply = await sending.record_outcome(tx, lease.item, state, reason, platform_id, pause)
            if recipient_ids and reply.outbox:
                await contacts.link(tx, reply, recipient_ids)
            if tell:
                await replies.tell_of_refusal(tx, reply)
            return reply

        reply = await lease.end(record)
        self._counter(reply.channel, reply.state).inc()
        if reply.state == "done":
            log.info("reply_sent", key=lease.key, reply=reply.id)
        else:
            report = log.error if reply.needs_person else log.warning
            report("reply_undelivered", key=lease.key, reply=reply.id, state=reply.state, reason=reply.reason)


def _can_fall_back_to_text(reply: StoredReply, error: PlatformError) -> bool:
    if reply.edits:
        return reply.kind != "edit" and (isinstance(error, Never) or reply.attempts >= PREVIEW_TRIES)
    return bool(reply.choices) and isinstance(error, Never) and not reply.doubt_since
