"""The SQLite schema, and the ledger's reads and writes as SQL."""

import math
import sqlite3
from typing import Any
from zlib import crc32

from ...ledger.tx import D, Rules, Tx
from ...model.documents import Action, Document, Note, Record, decode
from ...model.queries import TALLY_HOURS
from ...support.clock import Reading
from ...support.jsonio import encode

# `data` is the whole document. The other columns repeat what the indexes need of it.
SCHEMA = """
CREATE TABLE records (id INTEGER PRIMARY KEY, digest INTEGER, session TEXT, channel TEXT,
                      state TEXT, lane TEXT, due REAL, data BLOB);
CREATE INDEX records_digest ON records (digest);
CREATE INDEX records_channel ON records (channel);
CREATE INDEX records_due ON records (lane, due) WHERE due IS NOT NULL;
CREATE INDEX records_state ON records (state) WHERE state != 'done';
CREATE INDEX records_line ON records (session) WHERE state = 'queued' OR state = 'running';
CREATE INDEX records_waiting ON records (session) WHERE state = 'waiting';

CREATE TABLE actions (seq INTEGER PRIMARY KEY, id TEXT UNIQUE, kind TEXT, record_id INTEGER, session TEXT,
                      channel TEXT, platform_id TEXT, state TEXT, lane TEXT, due REAL, data BLOB);
CREATE INDEX actions_record ON actions (record_id);
CREATE INDEX actions_session ON actions (session);
CREATE INDEX actions_due ON actions (lane, due) WHERE due IS NOT NULL;
CREATE INDEX actions_state ON actions (state) WHERE state != 'done';
CREATE INDEX actions_outbox ON actions (session) WHERE kind = 'reply' AND (state = 'queued' OR state = 'started');
CREATE INDEX actions_platform ON actions (platform_id) WHERE platform_id IS NOT NULL;

CREATE TABLE notes (id TEXT PRIMARY KEY, lane TEXT, due REAL, data BLOB);
CREATE INDEX notes_due ON notes (lane, due) WHERE due IS NOT NULL;

CREATE TABLE tallies (hour INTEGER, channel TEXT, what TEXT, count INTEGER,
                      PRIMARY KEY (hour, channel, what)) WITHOUT ROWID;
CREATE TABLE totals (last_id INTEGER, backlog INTEGER);
INSERT INTO totals VALUES (0, 0)
"""
TABLES: dict[type, str] = {Record: "records", Action: "actions", Note: "notes"}

_IN_LINE = "INDEXED BY records_line WHERE session = ?1 AND (state = 'queued' OR state = 'running')"
_BY_DIGEST = "SELECT data FROM records WHERE digest = ? ORDER BY id DESC"
_LINE = f"SELECT data FROM records {_IN_LINE} ORDER BY id LIMIT ?2"
_LOAD = f"""SELECT (SELECT count(*) FROM records {_IN_LINE}),
    (SELECT count(*) FROM records INDEXED BY records_waiting WHERE session = ?1 AND state = 'waiting')"""
# OR FAIL spares SQLite a journal for each statement; an error rolls back the whole transaction anyway.
_ADD_RECORD = "INSERT OR FAIL INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_SET_RECORD = "UPDATE OR FAIL records SET state = ?, lane = ?, due = ?, data = ? WHERE id = ?"
_PUT_ACTION = """INSERT INTO actions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
    ON CONFLICT (seq) DO UPDATE SET record_id = ?4, session = ?5, channel = ?6, platform_id = ?7,
    state = ?8, lane = ?9, due = ?10, data = ?11"""


def key_digest(key: str) -> int:
    """31 bits of the session, then 32 of the message id. It narrows a search and never decides one.

    Keys land all over their index, so each write dirties a page of it. Digests make it a tenth of the size.
    """
    session, _, message_id = key.encode(errors="replace").rpartition(b"|")
    return crc32(session) >> 1 << 32 | crc32(message_id)


class SqliteTx(Tx):
    """Runs in the connection's thread. Its coroutines never suspend."""

    def __init__(self, db: sqlite3.Connection, rules: Rules, lease: float, clock: Reading) -> None:
        super().__init__(rules, lease, clock)
        self._sql = db.cursor().execute
        self._totals: tuple[int, int] = self._sql("SELECT last_id, backlog FROM totals").fetchall()[0]
        self._last_id: int = self._totals[0]
        self._added: set[int] = set()

    def write_totals(self) -> None:
        totals = (self._last_id, self._totals[1] + self.backlog_change)
        if totals != self._totals:
            self._sql("UPDATE totals SET last_id = ?, backlog = ?", totals)
        hour = int(self.now // 3600)
        for (channel, what), count in self.tallies.items():
            self._sql(
                "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET count = count + ?4",
                (hour, channel, what, count),
            )
        if self.tallies:
            self._sql("DELETE FROM tallies WHERE hour < ?", (hour - TALLY_HOURS,))

    def select(self, kind: type[D], sql: str, *values: Any) -> list[D]:
        return [decode(kind, data) for (data,) in self._sql(sql, values).fetchall()]

    def _one(self, kind: type[D], sql: str, *values: Any) -> D | None:
        rows = self._sql(sql, values).fetchall()
        return decode(kind, rows[0][0]) if rows else None

    def write(self, item: Document) -> None:
        place = (item.lane, item.due, encode(item))
        if isinstance(item, Record):
            if item.id <= self._totals[0] or item.id in self._added:
                self._sql(_SET_RECORD, (item.state, *place, item.id))
            else:
                self._added.add(item.id)
                self._sql(_ADD_RECORD, (item.id, key_digest(item.key), item.session, item.channel, item.state, *place))
        elif isinstance(item, Action):
            origin = (item.record_id, item.session, item.channel)
            self._sql(
                _PUT_ACTION, (item.seq, item.id, item.kind, *origin, item.platform_id or None, item.state, *place)
            )
        else:
            self._sql("REPLACE INTO notes VALUES (?, ?, ?, ?)", (item.id, *place))

    def delete(self, item: Document) -> None:
        self._sql(f"DELETE FROM {TABLES[type(item)]} WHERE id = ?", (item.id,))

    async def next_id(self) -> int:
        self._last_id = max(self._last_id + 1, int(self.now * 1e6))
        return self._last_id

    async def get(self, kind: type[D], id: int | str) -> D | None:
        return self._one(kind, f"SELECT data FROM {TABLES[kind]} WHERE id = ?", id)

    async def due(self, kind: type[D], lane: str, limit: int) -> list[D]:
        sql = f"SELECT data FROM {TABLES[kind]} WHERE lane = ? AND due <= ? ORDER BY due LIMIT ?"
        return self.select(kind, sql, lane, self.now, limit)

    async def not_due(self, kind: type[D], lane: str, limit: int) -> list[D]:
        sql = f"SELECT data FROM {TABLES[kind]} WHERE lane = ? AND due > ? ORDER BY due DESC LIMIT ?"
        return self.select(kind, sql, lane, self.now, limit)

    async def next_due(self, kind: type[D], lane: str) -> float:
        sql = f"SELECT min(due) FROM {TABLES[kind]} WHERE lane = ? AND due IS NOT NULL"
        due: float | None = self._sql(sql, (lane,)).fetchall()[0][0]
        return math.inf if due is None else due - self.now

    async def backlog(self) -> int:
        return self._totals[1] + self.backlog_change

    async def newest(self, key: str) -> Record | None:
        for (data,) in self._sql(_BY_DIGEST, (key_digest(key),)).fetchall():
            record: Record = decode(Record, data)
            if record.key == key:
                return record
        return None

    async def queue_counts(self, session: str) -> tuple[int, int]:
        in_queue, waiting = self._sql(_LOAD, (session,)).fetchall()[0]
        return in_queue, waiting

    async def session_queue(self, session: str, limit: int) -> list[Record]:
        return self.select(Record, _LINE, session, limit)

    async def outbox_head(self, session: str) -> Action | None:
        sql = """SELECT data FROM actions INDEXED BY actions_outbox
            WHERE session = ? AND kind = 'reply' AND (state = 'queued' OR state = 'started') ORDER BY seq LIMIT 1"""
        return self._one(Action, sql, session)

    async def actions_of(self, record_id: int) -> list[Action]:
        return self.select(Action, "SELECT data FROM actions WHERE record_id = ? ORDER BY seq", record_id)

    async def reply_known_as(self, platform_id: str) -> Action | None:
        return self._one(
            Action, "SELECT data FROM actions WHERE platform_id = ? ORDER BY seq DESC LIMIT 1", platform_id
        )

    async def sent_replies(self, session: str, after: int, limit: int) -> list[Action]:
        sql = """SELECT data FROM actions INDEXED BY actions_session
            WHERE session = ? AND seq > ? AND kind = 'reply' AND state = 'done' ORDER BY seq LIMIT ?"""
        return self.select(Action, sql, session, after, limit)
