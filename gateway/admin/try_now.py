"""Carries out `gateway try-now`: an account's waiting replies are sent at once."""

import math

from ..delivery.recovery import release
from ..ledger import audit
from ..ledger.outbox import waits
from ..ledger.tx import Tx
from ..model.documents import Operator, Profile
from ..store.base import Store
from ..support.logs import log
from .operations import NotFound, counted
from .views import View, iso

AT_ONCE = 2  # seconds


async def _now(tx: Tx) -> str:
    return iso(tx.now)


async def try_now(store: Store, account: str, who: Operator) -> View:
    """Release the replies for any replica to send. Returns an `outcome` sentence and the count `released`.

    A failure after the time `asked` is that of this try. `paused` says that the platform is checked first.
    """
    if await store.view(lambda tx: tx.get(Profile, account)) is None:
        raise NotFound(f"there is no account {account}; `gateway status` lists them")
    entry = await store.write(audit.begin_change, "try-now", who, f"account {account}")
    asked = await store.view(_now)
    released = await release(store, account, f"by {who}")
    cause = await store.write(waits.ask_for_probe, account)
    await store.write(audit.finish_change, entry, {"released": len(released.waits), "probe_requested": bool(cause)})
    log.info("operator", command="try-now", channel=account, by=str(who))
    later = [wait for wait in released.waits if wait > AT_ONCE]
    longest = math.ceil(max(later, default=0))
    groups = (
        (len(released.waits) - len(later), "Trying {} now."),
        (len(later), f"Trying {{}} within {longest} s, since the platform has asked for a wait or may be throttling."),
        (released.in_doubt, "Not hurrying {} that may have arrived already."),
        (released.others, "Not hurrying {} that the platform's rate or window holds back."),
    )
    lines = [line.format(counted(number, replies=True)) for number, line in groups if number]
    if cause:
        lines.insert(0, f"Sending is paused ({cause}). The platform is checked now; sending resumes if it answers.")
    outcome = " ".join(lines) or "No reply is waiting to be tried again."
    return {"outcome": outcome, "released": len(released.waits), "asked": asked, "paused": bool(cause)}
