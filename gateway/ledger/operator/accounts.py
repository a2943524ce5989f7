"""Keeps the accounts' profiles in the store, and finds work whose account no server has."""

import math
from collections.abc import Sequence

from ...model.documents import Profile, Record, StoredReply, run_lane, send_lane
from ..tx import Tx

NO_ACCOUNT = "the account is not in the configuration"


async def register(tx: Tx) -> dict[str, str]:
    """Store the profiles of this process's accounts.

    Returns the present name of each renamed account, by its former name.
    """
    own, stored = tx.rules.accounts, {profile.id: profile for profile in await tx.profiles()}
    for profile in own.values():
        if stored.get(profile.id) != profile:
            tx.put(profile)
    return {
        former.id: present.id
        for former in stored.values()
        for present in own.values()
        if former.id not in own and former.identity == present.identity and present.id not in former.siblings
    }


async def with_work(tx: Tx) -> list[Profile]:
    """The accounts that have a message or a reply queued."""
    return [
        profile
        for profile in await tx.profiles()
        if await tx.next_due(Record, run_lane(profile.id)) < math.inf
        or await tx.next_due(StoredReply, send_lane(profile.id)) < math.inf
    ]


async def mark_stranded(tx: Tx, items: Sequence[Record | StoredReply], stranded: bool) -> None:
    """Mark or unmark queued items whose account no server has.

    They need a person, but keep their places in the queue.
    """
    for found in items:
        item: Record | StoredReply | None = await tx.get(type(found), found.id)
        if item and item.state == "queued" and (item.substate == "stranded") != stranded:
            item.substate = "stranded" if stranded else ""
            tx.put(item)
