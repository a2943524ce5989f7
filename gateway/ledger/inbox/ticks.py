"""Lets each tick of a schedule in once, however many replicas offer it, and however long ago its key expired.

A schedule stores the time up to which its ticks are accounted for. An offer names the time that it was worked out from,
and is admitted only if that still stands.
"""

from msgspec.structs import replace

from ...model.documents import Record, ScheduleCursor
from ...model.message import Message
from ...model.states import UNFINISHED, State
from ...model.timetable import MOST_COUNTED
from ...support.clock import utc_text
from ...support.ids import join
from ..tx import Tx

MOST_SPANS = 20
SESSION_KEY = "ticks"
LOOK_BACK = 20  # ticks, for the latest that was not skipped


async def begin(tx: Tx, channel: str, timetable: str) -> None:
    """Let a new or changed schedule count from now."""
    known = await tx.get(ScheduleCursor, channel) or ScheduleCursor(channel, "", 0)
    if known.timetable != timetable:
        tx.put(replace(known, timetable=timetable, covered=tx.now, is_unbroken=False))


async def change(tx: Tx, seen: ScheduleCursor, changed: ScheduleCursor) -> None:
    """Change a schedule, unless another replica has done so since it was `seen`."""
    if await tx.need(ScheduleCursor, seen.id) == seen:
        tx.put(changed)


async def advance(tx: Tx, message: Message) -> bool:
    """Account for the ticks that an offer stands for. Returns False if another offer has been first."""
    offer, schedule = message.raw, await tx.need(ScheduleCursor, message.channel)
    if "after" not in offer:  # an operator's
        return True
    if (schedule.timetable, schedule.covered) != (offer["timetable"], offer["after"]):
        return False
    schedule.covered = at = offer["until"]
    if not offer["missed"]:
        first = schedule.offered.pop()[0] if schedule.is_unbroken else at
        schedule.offered = [*schedule.offered[1 - MOST_SPANS :], (first, at)]
    schedule.is_unbroken = not offer["missed"]
    tx.put(schedule)
    return True


async def unfinished(tx: Tx, session: str) -> Record | None:
    found = await tx.find(Record, "queue", session, 1) or await tx.find(Record, "waiting", session, 1)
    return found[0] if found else None


async def trouble(tx: Tx, channel: str) -> Record | None:
    """The unfinished tick behind which a schedule skips its ticks, or else its latest tick if that needs a person."""
    session = join(*channel.split("/", 1), SESSION_KEY)
    latest = await tx.find(Record, "session", session, LOOK_BACK, newest=True)
    if latest and latest[0].state == "ignored" and (earlier := await unfinished(tx, session)):
        return earlier
    ended = next((tick for tick in latest if tick.state not in ("ignored", *UNFINISHED)), None)
    return ended if ended and ended.needs_person else None


async def why_not_run(tx: Tx, message: Message) -> tuple[State, str] | None:
    """The state and reason of a tick that must not run, or None if it may."""
    if missed := message.raw.get("missed"):
        assert message.sent_at
        count = "a tick" if missed == 1 else f"{missed:,}{' or more' if missed == MOST_COUNTED else ''} ticks"
        since = f"{'at' if missed == 1 else 'from'} {utc_text(message.sent_at)}"
        return "stale", f"missed {count} {since}; retry this to run the schedule once"
    if earlier := await unfinished(tx, message.session):
        return "ignored", f"skipped, since the earlier tick {earlier.id} is still {earlier.state}"
    return None
