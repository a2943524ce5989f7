"""Moves all data from one store to another. Neither store can be served during the move."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from ..ledger.operator.upkeep import without_lease
from ..ledger.tx import Tx, origin_of
from ..model.documents import FORMAT, Action, Document, Listener, Outage, Profile, Record, StoredReply, StoreOrigin
from ..model.queries import TALLY_HOURS, Tally
from ..model.states import UNFINISHED
from ..support.errors import Refused
from .base import ARRIVING, LEFT, START, TABLES, Store

MOVED_ELSEWHERE = "this store has been moved elsewhere; move on from there"
# leases and paused sending are not moved
KINDS: list[Any] = [kind for kind in TABLES if kind not in (StoreOrigin, Listener, Outage)]


async def move(source: Store, target: Store, also: Callable[[], Awaitable[None]]) -> Counter[str]:
    """Copy every document, and return the count of each kind. `also` moves what is kept beside the store."""
    token = await _pair(source, target)
    if await target.stored_format() != ARRIVING:
        raise Refused("the store has been moved there already")
    await _continue_ids(source, target)
    counts: Counter[str] = Counter()
    unfinished = 0
    for kind in KINDS:
        found, position = await source.scan(kind, (), START, kind)
        while found or position:
            unfinished += sum(isinstance(item, Record) and item.state in UNFINISHED for item in found)
            await target.transact_with_retry(partial(_put, items=found))
            found, position = await source.scan(kind, (), position, kind) if position else ([], 0)
        counts[TABLES[kind]], arrived = await asyncio.gather(_count(source, kind), _count(target, kind))
        if arrived != counts[TABLES[kind]]:
            raise Refused(f"{arrived} of {counts[TABLES[kind]]} {TABLES[kind]} have arrived; run this again")
    await target.transact_with_retry(partial(_set_backlog, count=unfinished))
    await _copy_tallies(source, target)
    await also()
    await source.write(_finish, token)
    await target.set_format(FORMAT)
    return counts


async def _pair(source: Store, target: Store) -> str:
    """Seal both stores, and return a token that ties the source to this one target."""
    origin, has_left = await source.view(origin_of), await source.stored_format() == LEFT
    if has_left and (await target.view(origin_of)).move == origin.move:
        return origin.move
    if origin.has_moved:
        raise Refused(MOVED_ELSEWHERE)
    if await source.stored_format() == ARRIVING:
        raise Refused("a move into this store is not finished; finish that first")
    for store in (source, target):
        if await store.has_server():
            raise Refused(f"a gateway is serving the {'source' if store is source else 'target'}; stop it first")
    for kind in KINDS:
        async for _ in target.every(kind):
            if kind is not Profile:
                raise Refused("the target is not empty")
    # The target gets a new identity, because the source's marks do not apply to it.
    origin = replace(origin, identity=secrets.token_hex(16), move=secrets.token_hex(16))
    await source.write(_begin, origin)
    if (await target.view(origin_of)).move == origin.move:
        raise Refused("that is the store itself")
    await target.set_format(ARRIVING)
    await target.write(_drop_profiles)
    await target.write(_put, [origin])
    await source.set_format(LEFT)
    return origin.move


async def _begin(tx: Tx, origin: StoreOrigin) -> None:
    if (await origin_of(tx)).has_moved:
        raise Refused(MOVED_ELSEWHERE)
    tx.put(origin)


async def _finish(tx: Tx, token: str) -> None:
    """Mark the source as moved. If two moves ran at once, only the later one succeeds."""
    if (origin := await origin_of(tx)).move != token:
        raise Refused("another move of this store has begun meanwhile; this target cannot serve, so delete it")
    tx.put(replace(origin, has_moved=True))


async def _put(tx: Tx, items: list[Document]) -> None:
    for item in items:
        tx.write(without_lease(item))


async def _drop_profiles(tx: Tx) -> None:
    """Delete the profiles left by a gateway that was tried out on the empty target."""
    for profile in await tx.profiles():
        tx.delete(profile)


async def _count(store: Store, kind: type[Document]) -> int:
    if kind in (Record, Action, StoredReply):
        return sum([1 async for _ in store.every(kind)])
    return len({item.id async for item in store.every(kind)})  # a scan of Redis can give one twice


async def _continue_ids(source: Store, target: Store) -> None:
    last = await source.transact(lambda tx: tx.next_id())

    async def pass_it(tx: Tx) -> None:
        tx.now = max(tx.now, last / 1e6 + 0.001)
        await tx.next_id()

    await target.transact(pass_it)


async def _set_backlog(tx: Tx, count: int) -> None:
    tx.backlog_change += count - await tx.backlog()


async def _copy_tallies(source: Store, target: Store) -> None:
    async def add(tx: Tx, tally: Tally) -> None:
        tx.now = tally.hour * 3600
        tx.tallies[tally.channel, tally.what] += tally.count

    copied = await target.tallies(TALLY_HOURS)
    for tally in await source.tallies(TALLY_HOURS):
        if tally not in copied:
            await target.write(add, tally)
