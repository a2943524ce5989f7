"""Finds messages by whatever an operator knows. There is no text index, so the store is scanned, newest first.

The scan looks for only one part of the query, the anchor, in messages, actions and reasons. Each hit leads to a record.
That record, with its actions and replies, is then compared with the whole query.
"""

import asyncio
import json
import math
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self, get_args

from msgspec.structs import replace

from ..ledger.tx import Tx
from ..model.address import Address, is_address, plain_id
from ..model.documents import Action, Body, Record, ScannedBody, StoredReply, Stranger
from ..model.queries import Filter
from ..model.states import State
from ..store.base import START, Store
from ..support.background import in_background
from ..support.ids import join
from ..support.jsonio import encode, well_formed
from .words import Words

SECONDS = 2  # the longest that the search for one page may take
SHORTEST_ID = 12  # a shorter text is scanned for, and not looked up as an id
REST = 2  # after each batch, sleep this many times as long as it took, so that acks are not delayed
BATCH = 100  # records that are read at once
_RECORDS_WITH_REASONS = [state for state in get_args(State) if state not in ("running", "done")]
_REPLIES_WITH_REASONS = ["queued", "failed", "unknown"]


class Hit(NamedTuple):
    position: int  # the id or `seq` of the document that contains the anchor
    record_id: int


# Scans one batch before a position. Returns the hits, and the position that it reached.
Source = Callable[[int], Awaitable[tuple[list[Hit], int]]]


@dataclass
class Page:
    records: list[Record]
    before: int  # where the next page begins; 0 at the end


def is_record_id(text: str) -> bool:
    return text.isdecimal() and len(text) < 19


def needle(term: str) -> bytes:
    """The longest piece of a term that JSON stores unchanged, in lower case, for `Store.scan`."""
    term = re.sub("i\u0307|['’]", "\0", term)  # the first is what İ is in lower case
    pieces = "".join(c if c.isascii() or c.lower() == c.upper() else "\0" for c in term).split("\0")
    return encode(max(pieces, key=len))[1:-1].lower()


def id_needles(id: str) -> list[bytes]:
    """What to scan for to find an id. A phone number's punctuation varies, so any `+` number is a candidate."""
    return [needle(id), *([b'"sender":"+', b'["+', b',"+', b"|+"] if id.isdecimal() else [])]


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None:
        yield str(value)


def _fields(item: Record | Action | StoredReply) -> list[str]:
    """The texts by which a message can be found, apart from its own words."""
    if isinstance(item, Action):
        result = json.loads(item.result or "null", parse_int=str, parse_float=str)
        return [item.name, item.key, item.reason, *_values(result)]
    return [item.reason] if item.state in (*_RECORDS_WITH_REASONS, *_REPLIES_WITH_REASONS) else []


class Query:
    """A search for messages.

    `text` is words, a name, an id, an address, a phone number, a reason or a result. `sender` is a sender's id.
    `where.before` is the end of the period to search, and `before` is where the previous page ended.
    """

    def __init__(self, where: Filter, text: str = "", sender: str = "", before: int = START) -> None:
        self.text, self.sender = well_formed(text).strip(), plain_id(sender.strip())
        self.words, self.before, self._until = Words(self.text), before, where.before
        self.where = replace(where, before=min(before, where.before))
        self._address = Address(*self.text.split(":", 2)) if is_address(self.text) else None

    def after(self, page: Page) -> Self:
        query = copy(self)
        query.before, query.where = page.before, replace(self.where, before=min(page.before, self._until))
        return query

    @property
    def needles(self) -> list[bytes]:
        if self.sender:
            return id_needles(self.sender)
        return [*self.words.needles, *(id_needles(plain_id(self._address.id)) if self._address else [])]

    def allows(self, record: Record) -> bool:
        return self.where.since <= record.id < self._until and self.where.matches(record)

    def is_hit(self, body: Body) -> bool:
        if self.sender:
            return bool(body.inbound and self.sender in body.inbound.sender_ids)
        return self._is_addressed(body) or self.words.has_anchor(body.content.words)

    def _is_addressed(self, body: Body) -> bool:
        return bool(self._address and body.inbound and self._address.session in body.inbound.contact_ids)

    def position(self, record: Record, body: Body, effects: list[Action | StoredReply]) -> int:
        """The position at which a record is listed, or 0 if it does not match.

        A record can have several hits. Choosing one keeps the record from appearing on two pages.
        """
        fields = [*body.content.words, *_fields(record), *(field for effect in effects for field in _fields(effect))]
        if not (self.allows(record) and (self._is_addressed(body) or self.words.are_in(fields))):
            return 0
        if self.is_hit(body) or self.words.has_anchor(_fields(record)):
            return record.id
        return min((effect.seq for effect in effects if self.words.has_anchor(_fields(effect))), default=0)

    @property
    def stranger_needles(self) -> list[bytes]:
        return self.needles if self.sender else [*self.needles, *self.words.needles_of_any]

    def fit(self, stranger: Stranger, channel: str) -> float:
        """How well a turned-away sender matches; 0 for not at all.

        What they wrote is not kept, so one word that names them is enough. Nor do filters on state and time apply.
        """
        ids = [stranger.sender, *stranger.aliases]
        if self.where.channel not in ("", channel, channel.partition("/")[0]):
            return 0
        if self.sender:
            return self.sender in map(plain_id, ids)
        if self._address and self._address.channel == channel and plain_id(self._address.id) in map(plain_id, ids):
            return math.inf
        if self.words.has_anchor(fields := [stranger.name, *ids]) and self.words.are_in(fields):
            return math.inf
        return self.words.count_naming(stranger.name, ids)


async def search(store: Store, query: Query, limit: int) -> Page:
    """Find one page of matches. The page ends after `limit` records, or after `SECONDS` of searching."""
    where = query.where
    if not (query.text or query.sender):
        records = await store.page(Record, where, limit + 1)
        return Page(records[:limit], records[limit - 1].id if len(records) > limit else 0)
    if not query.sender and (named := await _named(store, query, limit + 1)):
        return Page(named[:limit], named[limit - 1].id if len(named) > limit else 0)
    # A caller chooses its own message ids, so an id may also be a word or a business key. A short scan follows.
    may_be_an_id = len(query.text) >= SHORTEST_ID and not query.sender
    with_id = await store.page(Record, replace(where, message_id=join(query.text)), limit) if may_be_an_id else []
    found = {record.id: (record.id, record) for record in with_id}
    deadline, before, began = time.monotonic() + SECONDS / (20 if found else 1), 0, time.monotonic()
    async for hits, before in _hits(store, query):
        matches = await _matches(store, query, hits) if hits else []
        found |= {record.id: (position, record) for position, record in matches}
        if before < query.before and (len(found) > limit or time.monotonic() > deadline):
            break
        await asyncio.sleep(REST * (time.monotonic() - began))
        began = time.monotonic()
    positions = sorted((position for position, _ in found.values()), reverse=True)
    last = positions[limit - 1] if len(positions) > limit else 0
    records = [record for _, (position, record) in sorted(found.items(), reverse=True) if position >= last]
    return Page(records, max(before, last) if max(before, last) > where.since else 0)


async def _named(store: Store, query: Query, limit: int) -> list[Record]:
    """Look the query up in the indexes, as a key, a session, or the id of a record, a reply or an action."""
    text, where = query.text, query.where
    if text.count("|") in (2, 3):
        session, _, id = text.rpartition("|") if text.count("|") == 3 else (text, "", "")
        if where.session in ("", session):
            return await store.page(Record, replace(where, session=session, message_id=id), limit)
    if len(text) < SHORTEST_ID:
        return []

    async def by_id(tx: Tx) -> list[Record]:
        effect = await tx.reply_known_as(text) or await tx.get(StoredReply, text) or await tx.get(Action, text)
        ids = [effect.record_id] if effect else [int(text)] if is_record_id(text) else []
        return [record for record in await tx.get_many(Record, ids) if query.allows(record)]

    return await store.view(by_id)


async def _matches(store: Store, query: Query, hits: list[Hit]) -> list[tuple[int, Record]]:
    """The records that match the whole query and are listed at one of these hits, each with its position."""
    candidates = await store.view(partial(_candidates, query=query, hits=hits))
    placed = await in_background(None, lambda: [(query.position(*one), one[0]) for one in candidates])
    return [(position, record) for position, record in placed if Hit(position, record.id) in hits]


async def _candidates(tx: Tx, query: Query, hits: list[Hit]) -> list[tuple[Record, Body, list[Action | StoredReply]]]:
    records = [*filter(query.allows, await tx.get_many(Record, [*{hit.record_id for hit in hits}]))]
    if not (ids := [record.id for record in records]):
        return []
    bodies = {body.id: body for body in await tx.get_many(Body, ids)}
    effects: dict[int, list[Action | StoredReply]] = defaultdict(list)
    steps: list[Action | StoredReply] = [*await tx.owned_by(Action, *ids), *await tx.owned_by(StoredReply, *ids)]
    for effect in steps:
        effects[effect.record_id].append(effect)
    found = []
    for record in (record for record in records if record.id in bodies):
        blocking = await tx.get_many(Action, record.blocked_on) if record.blocked_on else []
        found.append((record, bodies[record.id], [*effects[record.id], *blocking]))
    return found


async def _hits(store: Store, query: Query) -> AsyncIterator[tuple[list[Hit], int]]:
    """Yield batches of hits, newest first, each with the position down to which every source has been scanned."""
    reached, pending = _sources(store, query), list[Hit]()
    while max(reached.values()) > query.where.since:
        furthest_behind = max(reached, key=reached.__getitem__)
        hits, reached[furthest_behind] = await furthest_behind(reached[furthest_behind])
        complete = max(reached.values())
        ready = sorted((hit for hit in (*pending, *hits) if hit.position >= complete), reverse=True)
        pending = [hit for hit in (*pending, *hits) if hit.position < complete]
        while len(ready) > BATCH:
            yield ready[:BATCH], ready[BATCH].position + 1
            del ready[:BATCH]
        yield ready, complete


def _sources(store: Store, query: Query) -> dict[Source, int]:
    """Map each source to its starting position. An action or a reply can be much newer than its message."""
    where = query.where
    sources: dict[Source, int] = {partial(_in_bodies, store, query): where.before}
    if query.sender:
        return sources
    for state in (state for state in _RECORDS_WITH_REASONS if where.state in ("", state)):
        sources[partial(_in_reasons, store, query, Record, state)] = where.before
    for state in _REPLIES_WITH_REASONS:
        sources[partial(_in_reasons, store, query, StoredReply, state)] = query.before
    return sources | {partial(_in_actions, store, query): query.before}


async def _in_bodies(store: Store, query: Query, before: int) -> tuple[list[Hit], int]:
    bodies, reached = await store.scan(Body, query.needles, before, ScannedBody)
    found = await in_background(None, lambda: [body for body in bodies if query.is_hit(body)])
    return [Hit(body.id, body.id) for body in found], reached


async def _in_actions(store: Store, query: Query, before: int) -> tuple[list[Hit], int]:
    escape = b"\\u"  # a result is JSON within JSON, in which any character may be escaped
    actions, reached = await store.scan(Action, [*query.words.needles, escape], before, Action)
    found = await in_background(None, lambda: [action for action in actions if query.words.has_anchor(_fields(action))])
    return [Hit(action.seq, id) for action in found for id in {action.record_id, *action.blocked}], reached


async def _in_reasons(store: Store, query: Query, kind: type[Any], state: str, before: int) -> tuple[list[Hit], int]:
    items = await store.page(kind, Filter(state=state, since=query.where.since, before=before), BATCH)
    found = (item for item in items if query.words.has_anchor(_fields(item)))
    hits = [Hit(item.seq, item.id if kind is Record else item.record_id) for item in found]
    return hits, items[-1].seq if len(items) == BATCH else 0
