"""Caches work in progress in the store's thread, so that a transaction need not read it from the file.

The cache has every queued or running record, or none if there are too many. The same goes for queued or started
replies. Because it is complete, it can also say that a queue is empty. Every commit still writes to the file.
"""

import math
import sqlite3
import time
from bisect import bisect_left, insort
from collections import OrderedDict
from contextlib import closing, suppress
from typing import Any

import msgspec

from ...model.documents import Body, Contact, Record, StoredReply
from ...model.states import IN_OUTBOX, IN_QUEUE
from ...support.errors import NewerFormat
from .packing import unpack

MOST_BYTES = 6 * 2**20  # for each kind; a longer backlog is left to the file's indexes
OVERHEAD = 600  # bytes for each document
REST = 100  # wait this many times as long as a load took before loading again
RECENT_BYTES: dict[type, int] = {Body: 2**20, Contact: 6 * 2**20}  # the contacts of about 10,000 people
_ALL_ACTIVE: dict[type, str] = {
    Record: "SELECT doc FROM records INDEXED BY records_in_queue WHERE state = 'queued' OR state = 'running'",
    StoredReply: "SELECT doc FROM replies INDEXED BY replies_in_outbox WHERE state = 'queued' OR state = 'started'",
}


class Cached(msgspec.Struct, gc=False):
    seq: int
    session: str
    lane: str  # empty unless the item is queued and first in its session
    due: float
    doc: bytes  # as the file has it, so that each read gives a copy


class Active:
    """All the documents of one kind that stand in a session's queue or outbox."""

    def __init__(self) -> None:
        self.by_id: dict[Any, Cached] = {}
        self.sessions: dict[str, list[tuple[int, Any]]] = {}  # each one's seqs and ids, in order
        self.lanes: dict[str, list[tuple[float, int, Any]]] = {}  # each one's due times, seqs and ids, in order
        self.size = 0

    def put(self, item: Record | StoredReply, doc: bytes) -> None:
        id, state, former = item.id, item.state, self.by_id.get(item.id)
        if state not in IN_QUEUE and state not in IN_OUTBOX:
            return self.remove(id)
        if former:
            self._leave_lane(id, former)
            entry = former
            self.size += len(doc) - len(entry.doc)
            entry.doc = doc
        else:
            entry = self.by_id[id] = Cached(item.seq, item.session, "", 0, doc)
            insort(self.sessions.setdefault(entry.session, []), (entry.seq, id))
            self.size += len(doc) + OVERHEAD
        if state == "queued" and item.due is not None:
            entry.lane, entry.due = item.lane, item.due
            insort(self.lanes.setdefault(entry.lane, []), (entry.due, entry.seq, id))
        return None

    def remove(self, id: Any) -> None:
        if entry := self.by_id.pop(id, None):
            self._leave_lane(id, entry)
            self.size -= len(entry.doc) + OVERHEAD
            queue = self.sessions[entry.session]
            del queue[bisect_left(queue, (entry.seq,))]
            if not queue:
                del self.sessions[entry.session]

    def _leave_lane(self, id: Any, entry: Cached) -> None:
        if entry.lane:
            lane, entry.lane = self.lanes[entry.lane], ""
            del lane[bisect_left(lane, (entry.due, entry.seq))]


class Recent(OrderedDict[Any, bytes]):
    """A small cache of the JSON of documents that nearly every message needs. The oldest is evicted first."""

    def __init__(self, most_bytes: int) -> None:
        super().__init__()
        self._most_bytes, self.size = most_bytes, 0

    def keep(self, id: Any, json: bytes) -> None:
        self.forget(id)
        self[id] = json
        self.size += len(json) + OVERHEAD // 3
        while self.size > self._most_bytes:
            self.forget(next(iter(self)))

    def forget(self, id: Any) -> None:
        if json := self.pop(id, None):
            self.size -= len(json) + OVERHEAD // 3


class RepliedAt(OrderedDict[str, float]):
    """When this process last wrote a reply of each session, for the past minute. The latest is last."""

    def note(self, session: str, now: float) -> None:
        self[session] = now
        self.move_to_end(session)
        while next(iter(self.values())) < now - 60:
            self.popitem(last=False)


class Memory:
    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self._most_bytes = most_bytes
        self._data_version = 0
        self._try_at = dict.fromkeys(_ALL_ACTIVE, -math.inf)
        self.replied_at = RepliedAt()  # an entry too many costs only a read, so `drop` leaves it
        self.drop()

    def drop(self) -> None:
        """Forget everything. Call this when a transaction has been rolled back."""
        self.active: dict[type, Active] = {}
        self.recent: dict[type, Recent] = {kind: Recent(most) for kind, most in RECENT_BYTES.items()}

    def refresh(self, db: sqlite3.Connection) -> None:
        """Drop or reload the cache as needed. Call this at the start of each transaction."""
        ((data_version,),) = db.execute("PRAGMA data_version").fetchall()
        if data_version != self._data_version:  # another connection has written, as a command does
            self._data_version = data_version
            self.drop()
        for kind, try_at in self._try_at.items():
            if kind in self.active and self.active[kind].size > self._most_bytes:
                del self.active[kind]
            elif kind not in self.active and (began := time.monotonic()) >= try_at:
                self._load(db, kind)
                self._try_at[kind] = began + (time.monotonic() - began) * REST

    def _load(self, db: sqlite3.Connection, kind: type) -> None:
        """Load a kind if it fits in half the limit. An unreadable document fails only the transaction that needs it."""
        active = Active()
        with suppress(NewerFormat), closing(db.execute(_ALL_ACTIVE[kind])) as rows:
            for (doc,) in rows:
                active.put(unpack(kind, doc), doc)
                if active.size > self._most_bytes / 2:
                    return
            self.active[kind] = active
