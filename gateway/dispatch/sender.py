"""Sends one part of a reply, and records what came of it."""

import random

from ..channel import Channel
from ..errors import Never, PlatformError, Retry
from ..ledger import outbox
from ..logs import log, trace
from ..message import Reply
from ..metrics import Metrics
from ..store.model import Action, ActionState
from .pump import Lease

CONCURRENCY = 64  # for each account
RETRY_FOR = 24 * 3600
MAX_BACKOFF = 300
RESEND_MARGIN = 120  # a resend must also arrive within the platform's window


class Sender:
    def __init__(self, channel: Channel, metrics: Metrics) -> None:
        self._adapter = channel.adapter
        self._metrics = metrics

    async def __call__(self, lease: Lease[Action]) -> None:
        reply = lease.item
        now = reply.steps[-1].at  # of the claim, by the store's clock
        if reply.doubt_since and not self._may_resend(now - reply.doubt_since):
            return await self._settle(lease, "unknown", reply.steps[-2].detail)
        await lease.confirm()
        part = Reply(
            id=reply.id, text=reply.text, route=reply.route, attempt=reply.attempts, doubtful=bool(reply.doubt_since)
        )
        try:
            sent = await self._adapter.send(part)
        except Never as error:
            return await self._settle(lease, "failed", str(error))
        except PlatformError as error:
            reason, doubtful = str(error), not isinstance(error, Retry)
            wait = error.after if isinstance(error, Retry) else 0
        except Exception as error:
            log.error("send_crashed", key=lease.key, **trace(error))
            reason, doubtful, wait = f"the adapter raised {type(error).__name__}", True, 0
        else:
            return await self._settle(lease, "done", platform_id=str(sent or ""))

        if doubtful and not self._may_resend(0):
            return await self._settle(lease, "unknown", reason)
        if now - reply.queued_at >= RETRY_FOR:
            return await self._settle(lease, "unknown" if doubtful else "failed", f"{reason}; gave up after 24 h")
        backoff = min(MAX_BACKOFF, 2 ** min(reply.attempts - 1, 10)) * random.uniform(0.75, 1)
        delay = max(backoff, min(wait, 3600))
        await lease.end(lambda tx: outbox.postpone(tx, reply, reason, delay, doubtful))
        self._metrics.replies.labels(reply.channel, "retry").inc()
        log.warning("reply_postponed", key=lease.key, reply=reply.id, reason=reason, seconds=round(delay, 1))
        return None

    def _may_resend(self, age: float) -> bool:
        window = self._adapter.resend_window
        return age < window - min(RESEND_MARGIN, window / 2)

    async def _settle(self, lease: Lease[Action], state: ActionState, reason: str = "", platform_id: str = "") -> None:
        reply = await lease.end(lambda tx: outbox.settle(tx, lease.item, state, reason, platform_id))
        self._metrics.replies.labels(reply.channel, reply.state).inc()
        if reply.state == "done":
            log.info("reply_sent", key=lease.key, reply=reply.id)
        else:
            log.error("reply_undelivered", key=lease.key, reply=reply.id, state=reply.state, reason=reply.reason)
