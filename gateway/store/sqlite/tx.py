"""The ledger's reads and writes on SQLite. A read tries the memory first, and a write waits for the commit."""

import math
import sqlite3
from collections.abc import Sequence
from typing import Any

from ...ledger.tx import ALL, D, Index, Owned, Rules, Timed, Tx
from ...model.documents import PURGE, TIMERS, WATCH, Body, Document, Profile, Question, Record, StoredReply, decode
from ...model.queries import TALLY_HOURS
from ...support.clock import ClockReading
from ...support.jsonio import encode
from ..base import TABLES
from .memory import Memory
from .packing import pack, pack_body, unpack
from .schema import key_digest, session_number
from .writes import Writes

_BEGIN = "SELECT last_id, backlog, EXISTS (SELECT 1 FROM questions WHERE state = 'open') FROM totals"
_BY_DIGEST = "SELECT doc FROM records WHERE digest = ? ORDER BY id DESC"
_IN_SESSION = """SELECT doc FROM records WHERE id IN (SELECT id FROM records INDEXED BY records_by_digest
    WHERE digest BETWEEN ?1 AND ?1 + 0xFFFFFFFF ORDER BY id {0} LIMIT ?2) ORDER BY id {0}"""
_INDEXES = {
    "queue": "records INDEXED BY records_in_queue WHERE session = ?1 AND (state = 'queued' OR state = 'running')",
    "waiting": "records INDEXED BY records_waiting_in WHERE session = ?1 AND state = 'waiting'",
    "session": "replies INDEXED BY replies_by_session WHERE session = ?1",
    "outbox": "replies INDEXED BY replies_in_outbox WHERE session = ?1 AND (state = 'queued' OR state = 'started')",
    "platform": "replies WHERE platform_id = ?1 AND platform_id != ''",
    "audience": "questions INDEXED BY questions_open_in WHERE audience = ?1 AND state = 'open'",
    "code": "questions WHERE code_in_session = ?1",
}
_FIND = {
    (index, newest): f"SELECT doc FROM {source} ORDER BY rowid {'DESC' if newest else 'ASC'} LIMIT ?2"
    for index, source in _INDEXES.items()
    for newest in (True, False)
}
_QUEUE_LENGTH = f"SELECT count(*) FROM {_INDEXES['queue']}"
_GET = {kind: f"SELECT doc FROM {table} WHERE id = ?" for kind, table in TABLES.items()}


class SqliteTx(Tx):
    """Runs in the connection's thread. Its coroutines never suspend."""

    def __init__(
        self, db: sqlite3.Connection, rules: Rules, lease: float, clock: ClockReading, memory: Memory | None
    ) -> None:
        super().__init__(rules, lease, clock)
        self.sql = db.cursor().execute
        ((last_id, backlog, self.may_have_open_questions),) = self.sql(_BEGIN).fetchall()
        self._totals: tuple[int, int] = last_id, backlog
        self._last_id: int = last_id
        self._writes = Writes(db, last_id)
        self._active = memory.active if memory else {}
        self._recent = memory.recent if memory else {}
        self._replied_at = memory.replied_at if memory else None
        self.changes = 0

    def flush(self) -> None:
        """Write the buffered changes and the totals. Call this before the commit."""
        self._writes.flush_all()
        for active in self._active.values():  # wake nobody for work that this commit has already claimed
            self.topics -= {lane for lane, entries in active.lanes.items() if not entries}
        totals = (self._last_id, self._totals[1] + self.backlog_change)
        if totals != self._totals:
            self.sql("UPDATE totals SET last_id = ?, backlog = ?", totals)
        hour = int(self.now // 3600)
        for (channel, what), count in self.tallies.items():
            self.sql(
                "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET count = count + ?4",
                (hour, channel, what, count),
            )
        if self.tallies:
            self.sql("DELETE FROM tallies WHERE hour < ?", (hour - TALLY_HOURS,))

    def select(self, kind: type[D], sql: str, *values: Any) -> list[D]:
        self._writes.flush(kind)
        return self._select_stored(kind, sql, *values)

    def _select_stored(self, kind: type[D], sql: str, *values: Any) -> list[D]:
        return [unpack(kind, data) for (data,) in self.sql(sql, values).fetchall()]

    def _get(self, kind: type[D], id: Any) -> D | None:
        item: D
        if (active := self._active.get(kind)) and (entry := active.by_id.get(id)):
            item = unpack(kind, entry.doc)
        elif (recent := self._recent.get(kind)) and (json := recent.get(id)):
            item = decode(kind, json)
        elif row := self._writes.rows[kind].get(id) or self.sql(_GET[kind], (id,)).fetchone():
            item = unpack(kind, row[0])
            if recent is not None and kind is not Body:  # the file has a body compressed
                recent.keep(id, row[0])
        else:
            return None
        return item

    def write(self, item: Document) -> None:
        self.changes += 1
        kind = type(item)
        if (recent := self._recent.get(kind)) is None:
            doc = pack(item)
        else:
            recent.keep(item.id, json := encode(item))
            doc = pack_body(item, json) if isinstance(item, Body) else json
        self._writes.add(item, doc)
        if active := self._active.get(kind):
            active.put(item, doc)  # type: ignore[arg-type]
        if isinstance(item, StoredReply) and self._replied_at is not None:
            self._replied_at.note(item.session, self.now)
        self.may_have_open_questions |= kind is Question

    def may_have_replied(self, session: str, since: float) -> bool:
        return self._replied_at is None or self._replied_at.get(session, 0) > since

    def delete(self, item: Document) -> None:
        self.changes += 1
        self._writes.rows[type(item)].pop(item.id, None)
        if active := self._active.get(type(item)):
            active.remove(item.id)
        if recent := self._recent.get(type(item)):
            recent.forget(item.id)
        self.sql(f"DELETE FROM {TABLES[type(item)]} WHERE id = ?", (item.id,))

    async def next_id(self, session: str = "") -> int:
        self._last_id = max(self._last_id + 1, int(self.now * 1e6))
        return self._last_id

    async def get(self, kind: type[D], id: int | str) -> D | None:
        return self._get(kind, id)

    async def get_many(self, kind: type[D], ids: Sequence[int | str]) -> list[D]:
        return [item for id in ids if (item := self._get(kind, id))]

    def _lane(self, kind: type, lane: str) -> list[tuple[float, int, Any]] | None:
        """A lane's entries from the cache, or None if the cache does not cover that lane."""
        active = self._active.get(kind)
        return active.lanes.get(lane, []) if active and lane not in (WATCH, TIMERS, PURGE) else None

    async def due(self, kind: type[Timed], lane: str, limit: int) -> list[Timed]:
        if (known := self._lane(kind, lane)) is not None:
            entries = self._active[kind].by_id
            return [unpack(kind, entries[id].doc) for due, _, id in known[:limit] if due <= self.now]
        sql = f"SELECT doc FROM {TABLES[kind]} WHERE lane = ? AND due <= ? ORDER BY due, rowid LIMIT ?"
        return self.select(kind, sql, lane, self.now, limit)

    async def not_due(self, kind: type[Timed], lane: str, limit: int) -> list[Timed]:
        sql = f"SELECT doc FROM {TABLES[kind]} WHERE lane = ? AND due > ? ORDER BY due DESC LIMIT ?"
        return self.select(kind, sql, lane, self.now, limit)

    async def next_due(self, kind: type[Timed], lane: str) -> float:
        if (known := self._lane(kind, lane)) is not None:
            return known[0][0] - self.now if known else math.inf
        self._writes.flush(kind)
        sql = f"SELECT min(due) FROM {TABLES[kind]} WHERE lane = ? AND due IS NOT NULL"
        due: float | None = self.sql(sql, (lane,)).fetchall()[0][0]
        return math.inf if due is None else due - self.now

    async def backlog(self) -> int:
        return self._totals[1] + self.backlog_change

    async def find(self, kind: type[D], index: Index, name: str, limit: int = ALL, *, newest: bool = False) -> list[D]:
        if index in ("queue", "outbox") and (active := self._active.get(kind)):
            queue = active.sessions.get(name, [])
            return [unpack(kind, active.by_id[id].doc) for _, id in (queue[::-1] if newest else queue)[:limit]]
        if index == "session" and kind is Record:  # a key's digest begins with its session's, which others can share
            sql = _IN_SESSION.format("DESC" if newest else "ASC")
            found: list[Any] = self.select(Record, sql, key_digest(f"{name}|"), limit)
            return [record for record in found if record.session == name]
        if index not in ("key", "session") or name in self._writes.names:
            self._writes.flush(kind)
        if index == "key":  # several keys can have one digest
            same: list[Any] = self._select_stored(Record, _BY_DIGEST, key_digest(name))
            return [record for record in same if record.key == name][:: 1 if newest else -1][:limit] if same else same
        return self._select_stored(kind, _FIND[index, newest], session_number(name) if kind is Record else name, limit)

    async def queue_length(self, session: str) -> int:
        if active := self._active.get(Record):
            return len(active.sessions.get(session, ()))
        self._writes.flush(Record)
        return int(self.sql(_QUEUE_LENGTH, (session_number(session),)).fetchall()[0][0])

    async def profiles(self) -> list[Profile]:
        return self.select(Profile, "SELECT doc FROM profiles")

    async def recent_records(self, channel: str, limit: int) -> list[Record]:
        return self.select(Record, "SELECT doc FROM records WHERE channel = ? ORDER BY id DESC LIMIT ?", channel, limit)

    async def owned_by(self, kind: type[Owned], *record_ids: int) -> list[Owned]:
        sql = f"SELECT doc FROM {TABLES[kind]} WHERE record_id IN ({', '.join('?' * len(record_ids))}) ORDER BY rowid"
        return self.select(kind, sql, *record_ids)

    async def sent_replies(self, session: str, after: int, limit: int) -> list[StoredReply]:
        sql = """SELECT doc FROM replies INDEXED BY replies_by_session
            WHERE session = ? AND seq > ? AND state = 'done' ORDER BY seq LIMIT ?"""
        return self.select(StoredReply, sql, session, after, limit)
