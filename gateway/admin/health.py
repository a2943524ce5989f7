"""How each account is doing, as far as the store shows."""

from ..ledger.inbox import listeners, ticks
from ..ledger.outbox.waits import outage_of
from ..ledger.tx import Tx, origin_of
from ..model.documents import Record, StoredReply, run_lane, send_lane
from ..model.queries import Filter
from ..model.states import UNFINISHED
from ..store import rewind
from ..store.base import Store
from .views import View, iso

COUNTED = 1000


async def rewound(store: Store) -> str:
    """What to tell an operator if the store has gone back in time within its `history`; else empty."""

    async def read(tx: Tx) -> str:
        origin = await origin_of(tx)
        return rewind.describe(origin) if origin.restored_at and tx.now < origin.restored_at + tx.rules.history else ""

    return await store.view(read)


async def accounts(store: Store) -> list[View]:
    """An account that is not `healthy` is stuck if it has a `since`. Otherwise it is a schedule whose tick failed."""
    return [
        await _account(store, profile.id) | (await _schedule(store, profile.id) if profile.has_ticks else {})
        for profile in await store.view(lambda tx: tx.profiles())
    ]


async def _schedule(store: Store, channel: str) -> View:
    if (tick := await store.view(lambda tx: ticks.trouble(tx, channel))) is None:
        return {}
    if tick.state not in UNFINISHED:  # the tick itself is listed as needing a person
        return {"healthy": False, "cause": f"the last tick is {tick.state}: {tick.reason}"}
    cause = f"ticks are skipped, since the tick {tick.id} is still {tick.state}; cancel it to let them run"
    return {"healthy": False, "since": iso(tick.received), "cause": cause, "skips_ticks": True}


async def _account(store: Store, channel: str) -> View:
    async def heads(tx: Tx) -> tuple[list[StoredReply], list[Record]]:
        """Read the first item of each session. Anything that is being retried is among these."""
        sends, runs = send_lane(channel), run_lane(channel)
        replies = await tx.due(StoredReply, sends, 50) + await tx.not_due(StoredReply, sends, 50)
        return replies, await tx.due(Record, runs, 10) + await tx.not_due(Record, runs, 10)

    replies, records = await store.view(heads)
    waiting = await store.page(StoredReply, Filter(state="queued", channel=channel), COUNTED) if replies else []
    failing = [reply for reply in replies if reply.attempts and reply.reason and reply.kind != "edit"]
    unreachable = [record for record in records if record.unreachable_since]
    since = [*(reply.queued_at for reply in failing), *(record.unreachable_since or 0 for record in unreachable)]
    causes = [reply.reason for reply in failing[:1]] + [record.reason for record in unreachable[:1]]
    if waiting and (outage := await store.view(lambda tx: outage_of(tx, channel))):
        since.append(outage.since)
        causes = [outage.reason, *(cause for cause in causes if outage.reason not in cause)]
    failure = await store.view(lambda tx: listeners.failure_of(tx, channel))
    if failure:
        since += [failure.since] if failure.is_lasting else []
        causes.insert(0, f"the long connection failed ({failure.reason})")
    return {
        "id": channel,
        "healthy": not since,
        "receiving": not (failure and failure.is_lasting),
        "waiting_replies": len(waiting),
        "cause": "; ".join(causes) or next((reply.reason for reply in replies if reply.reason), ""),
        "failed": iso(max(reply.changed_at for reply in failing)) if failing else None,
        "since": iso(min(since)) if since else None,
    }
