"""Notices that a store has gone back in time, and holds its unfinished work for a person before any of it runs again.

A server knows its own latest commit: in memory while it runs, and from its mark after a restart. A store that lacks
that commit has gone back. A store at another place than its marks is a copy, whose original may do the same work, so
it is held too. A store that is held gets a new identity: it leaves the old marks alone, and they no longer apply to it.
"""

import asyncio
import dataclasses
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..ledger.operator import restoration
from ..ledger.tx import Tx, origin_of
from ..model.documents import Operator, Record, StoredReply, StoreOrigin
from ..model.queries import Filter
from ..model.states import IN_OUTBOX, UNFINISHED
from ..support.clock import utc_text
from ..support.errors import StoreUnavailable
from ..support.ids import derive
from ..support.logs import log
from .base import Store
from .guard import Guard, Holding
from .marks import LatestCommit, Marks

LOOK_EVERY = 0.25
NOBODY = Operator("")  # for a rewind that the gateway detected by itself
COPY = "The store is at another path or address than before, so it is taken for a copy."


class Comparison(NamedTuple):
    """How a store compares with its marks."""

    origin: StoreOrigin
    marks: list[LatestCommit]
    missing_at: float  # the time of the earliest mark that it has not reached, or infinity
    has_gone_back: bool
    is_copy: bool  # it lacks no commit, but it is at another place


def describe(origin: StoreOrigin) -> str:
    """What an operator must know of the latest rewind."""
    if origin.is_copy:
        return (
            f"{COPY} What was unfinished in it at {utc_text(origin.restored_at)} was held for a person, because the "
            "original may do that work too."
        )
    since, until = utc_text(origin.lost_since), utc_text(origin.restored_at)
    period = f"between {since} and {until}" if origin.lost_since else f"from its backup until {until}"
    return (
        f"The store has gone back in time: whatever happened {period} is missing from it. Business keys that were "
        "taken in that time are free again. "
        "What was unfinished in it was held for a person, and a retry may repeat it."
    )


async def hold_unfinished(
    store: Store, known: StoreOrigin, before: float = math.inf, who: Operator = NOBODY, *, is_copy: bool = False
) -> None:
    """Halt the store and hold its work, unless another process has done so since `known` was read.

    `before` is the time of a commit that is missing.
    """
    lost_since = await store.last_commit_before(before)
    note = await store.restore_note()
    who, at = (Operator(note[0], via="command line"), note[1]) if note else (who, 0)
    begin = Holding(restoration.begin, known=known, lost_since=lost_since, who=who, at=at, is_copy=is_copy)
    await store.transact_with_retry(begin)
    await _finish_holding(store)


async def _finish_holding(store: Store) -> None:
    await _hold_all(store, StoredReply, IN_OUTBOX, restoration.mark_replies_unknown)
    await _hold_all(store, Record, UNFINISHED, restoration.interrupt_messages)
    # Closing those messages' questions may have queued edits.
    await _hold_all(store, StoredReply, IN_OUTBOX, restoration.mark_replies_unknown)
    if origin := await store.transact_with_retry(Holding(restoration.finish)):
        log.error("store_rewound", reason=describe(origin))


async def _hold_all(
    store: Store, kind: type[Any], states: Sequence[str], hold: Callable[[Tx, Any], Awaitable[None]]
) -> None:
    async def hold_while_halted(tx: Tx, ids: list[Any]) -> bool:
        """Hold a batch, unless another process has finished the job. Any work that is unfinished then is new."""
        if is_halted := (await origin_of(tx)).is_halted:
            await hold(tx, ids)
        return is_halted

    while found := [item.id for state in states for item in await store.first_page(kind, Filter(state=state))]:
        if not await store.transact_with_retry(Holding(hold_while_halted, ids=found)):
            return


async def compare_with_marks(store: Store, folder: Path) -> Comparison:
    origin = await store.view(origin_of)
    files = Marks(folder / origin.identity, store.places)
    marks = files.read() if origin.identity else []
    if store.has_replicas:
        # A replica may join by another address. It cannot be joining the original's servers on a copy.
        is_elsewhere = files.are_from_elsewhere() and not await store.has_server()
    else:
        # The only writer is named after its place. Release 0.3.0 let copies leave their marks in the same folder.
        own = [mark for mark in marks if mark.writer == derive(store.place)]
        was_served_elsewhere = bool(marks) or files.are_from_elsewhere()
        is_elsewhere = was_served_elsewhere and not own
        marks = own or marks
    missing = [mark.at for mark in marks if not await store.has_reached(mark)]
    has_gone_back = bool(missing) or await store.is_backup()
    return Comparison(origin, marks, min(missing, default=math.inf), has_gone_back, is_elsewhere and not has_gone_back)


async def pending_notice(store: Store, folder: Path) -> str:
    """What to tell an operator if the next start will hold the store's unfinished work; else empty."""
    found = await compare_with_marks(store, folder)
    if found.has_gone_back:
        return "The store has gone back in time. `serve` holds its unfinished work for a person."
    if found.is_copy:
        return (
            f"{COPY} `serve` holds its unfinished work for a person. If this is the original, and only its path or "
            f"address has changed, first delete {folder / found.origin.identity}"
        )
    return ""


@asynccontextmanager
async def retiring(store: Store, folder: Path) -> AsyncIterator[None]:
    """Wrap a move, and leave a mark that no copy of the old store can reach.

    A backup from before the move lacks all that the new store does, so it must count as having gone back in time.
    """
    former = await store.view(origin_of)
    try:
        yield
    finally:
        if former.identity and (await store.view(origin_of)).identity != former.identity:
            with closing(Marks(folder / former.identity)) as marks:
                marks.write(LatestCommit(derive(store.place), 2**62, time.time()))


async def hold_if_rewound(store: Store, folder: Path) -> list[LatestCommit]:
    """Hold unfinished work if the store has gone back in time, or is a copy. Call this before anything runs.

    Returns the marks that the store has reached.
    """
    found = await compare_with_marks(store, folder)
    if found.has_gone_back or found.is_copy:
        await hold_unfinished(store, found.origin, found.missing_at, is_copy=found.is_copy)
        await store.forget_being_a_backup()
        return []
    if found.origin.is_halted:
        await _finish_holding(store)
    return found.marks


async def _leave_a_mark(tx: Tx) -> None:
    tx.put(await origin_of(tx))


async def set_guard(store: Store, folder: Path) -> Guard:
    """Before serving a store: compare it with its marks, and have each later commit checked."""
    marks = await hold_if_rewound(store, folder)

    def note_restore(origin: StoreOrigin) -> None:
        store.rules = dataclasses.replace(store.rules, restored_at=origin.restored_at)

    store.guard = Guard(await store.transact_with_retry(restoration.give_identity), folder, store.places, note_restore)
    if len(marks) > 1:  # or they would pile up, one for each start
        await store.transact_with_retry(_leave_a_mark)
        store.guard.marks.delete_earlier(marks)
    return store.guard


async def watch(store: Store, guard: Guard) -> None:
    while True:
        await asyncio.sleep(LOOK_EVERY)
        with suppress(StoreUnavailable):
            if guard.has_gone_back:
                await hold_unfinished(store, guard.origin, guard.progress.at or math.inf)
            elif guard.origin.is_halted:  # the process that began holding may have died
                await _finish_holding(store)
