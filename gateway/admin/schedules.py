"""A schedule's last and next tick, and an operator's way to run one now."""

from collections.abc import Mapping

from ..intake.schedule import Ticker
from ..ledger import audit
from ..ledger.inbox import ticks
from ..ledger.tx import Tx
from ..model.documents import Operator, Record
from ..model.outcome import Outcome
from ..store.base import Store
from ..support.errors import Refused
from ..support.logs import log
from .operations import NotFound
from .views import View, iso


async def view(store: Store, ticker: Ticker) -> View:
    async def read(tx: Tx) -> View:
        latest = await tx.find(Record, "session", ticker.tick("-").session, 1, newest=True)
        planned = next(ticker.timetable.after(tx.now), None)
        last = [{"id": str(one.id), "time": iso(one.sent_at or one.received), "state": one.state} for one in latest]
        return {"words": ticker.timetable.in_words(), "last": next(iter(last), None), "next": planned and iso(planned)}

    return await store.view(read)


async def run_now(store: Store, tickers: Mapping[str, Ticker], account: str, seen: int, who: Operator) -> View:
    """Admit an extra tick. `seen` is the last tick that the operator was shown, so that two clicks make one tick."""
    if (ticker := tickers.get(account)) is None:
        raise NotFound(f"there is no schedule {account}")
    tick = ticker.tick(f"by hand after {seen}", raw={})
    if earlier := await store.view(lambda tx: ticks.unfinished(tx, tick.session)):
        raise Refused(f"an earlier tick is still {earlier.state}, so nothing was started")
    last = (await view(store, ticker))["last"]
    if int(last["id"] if last else 0) != seen:
        raise Refused("it has had another tick since it was shown, so nothing was started; look again")
    entry = await store.write(audit.begin_change, "run-now", who, f"account {account}")
    is_new = await ticker.admit(tick) is Outcome.ACCEPTED
    await store.write(audit.finish_change, entry, {"started": is_new})
    log.info("operator", command="run-now", channel=account, by=str(who))
    return {"outcome": "Started." if is_new else "Someone has just started it."}
