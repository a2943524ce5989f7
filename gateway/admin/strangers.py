"""Finds the senders that `allow_from` has turned away."""

import asyncio
import heapq
import time

from ..model.documents import Stranger, Strangers
from ..store.base import START, Store
from .search import Query
from .views import View, iso

SHOWN = 50
REST = 50  # `Latest` waits this many times as long as a read took


async def turned_away(store: Store, query: Query | None = None) -> list[View]:
    """List the senders who match `query` by name or id, best and latest first.

    `sender` is the id for `allow_from`.
    """
    found: dict[tuple[str, str], tuple[float, Stranger]] = {}
    position = START
    while position:
        buckets, position = await store.scan(Strangers, query.stranger_needles if query else (), position, Strangers)
        for bucket in buckets:
            channel = bucket.id.split()[0]
            for stranger in bucket.senders:
                if fit := query.fit(stranger, channel) if query else 1:
                    # an earlier release may have stored this sender in a second bucket
                    known = found.get((channel, stranger.sender))
                    if known is None or known[1].at < stranger.at:
                        found[channel, stranger.sender] = fit, stranger
            await asyncio.sleep(0)
        found = dict(heapq.nlargest(SHOWN, found.items(), key=lambda item: (item[1][0], item[1][1].at)))
    return [
        {
            "sender": s.sender,
            "name": s.name,
            "aliases": s.aliases,
            "channel": channel,
            "time": iso(s.at),
            "count": s.count,
        }
        for (channel, _), (_, s) in found.items()
    ]


class Latest:
    """Caches the latest turned-away senders for the console, because reading them is slow after a flood."""

    def __init__(self, store: Store) -> None:
        self._store, self._fresh_until = store, 0.0
        self._views: list[View] = []

    async def read(self) -> list[View]:
        if (began := time.monotonic()) >= self._fresh_until:
            self._views = await turned_away(self._store)
            took = time.monotonic() - began
            self._fresh_until = began + min(10, REST * took) if len(self._views) == SHOWN else 0
        return self._views
