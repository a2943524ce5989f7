"""The tables. `doc` is a whole document; the other columns repeat what the indexes need of it."""

import sqlite3
from functools import lru_cache
from hashlib import blake2b
from typing import get_args
from zlib import crc32

from ...model.documents import (
    FORMAT,
    Action,
    AskQueue,
    AuditEntry,
    Body,
    Chunk,
    Expiring,
    GraphThread,
    Profile,
    Question,
    Step,
    StoredReply,
    StoreOrigin,
)
from ..base import TABLES

APPLICATION_ID = int.from_bytes(b"once")

_SCHEMA = """
CREATE TABLE records (id INTEGER PRIMARY KEY, digest INTEGER, session INTEGER, channel TEXT,
                      state TEXT, lane TEXT, due REAL, needs_person INTEGER, doc BLOB);
CREATE INDEX records_by_digest ON records (digest);
CREATE INDEX records_by_channel ON records (channel);
CREATE INDEX records_by_due ON records (lane, due) WHERE due IS NOT NULL;
CREATE INDEX records_by_state ON records (state) WHERE state != 'done';
CREATE INDEX records_by_person ON records (needs_person) WHERE needs_person = 1;
CREATE INDEX records_in_queue ON records (session) WHERE state = 'queued' OR state = 'running';
CREATE INDEX records_waiting_in ON records (session) WHERE state = 'waiting';

CREATE TABLE bodies (id INTEGER PRIMARY KEY, doc BLOB);

CREATE TABLE actions (seq INTEGER PRIMARY KEY, id TEXT UNIQUE, record_id INTEGER, session TEXT, channel TEXT,
                      state TEXT, lane TEXT, due REAL, needs_person INTEGER, doc BLOB);
CREATE INDEX actions_by_record ON actions (record_id);
CREATE INDEX actions_by_session ON actions (session);
CREATE INDEX actions_by_due ON actions (lane, due) WHERE due IS NOT NULL;
CREATE INDEX actions_by_state ON actions (state) WHERE state != 'done';
CREATE INDEX actions_by_person ON actions (needs_person) WHERE needs_person = 1;

CREATE TABLE replies (seq INTEGER PRIMARY KEY, id TEXT UNIQUE, record_id INTEGER, session TEXT, channel TEXT,
                      platform_id TEXT, state TEXT, lane TEXT, due REAL, needs_person INTEGER, doc BLOB);
CREATE INDEX replies_by_record ON replies (record_id);
CREATE INDEX replies_by_session ON replies (session);
CREATE INDEX replies_by_due ON replies (lane, due) WHERE due IS NOT NULL;
CREATE INDEX replies_by_state ON replies (state) WHERE state != 'done';
CREATE INDEX replies_by_person ON replies (needs_person) WHERE needs_person = 1;
CREATE INDEX replies_in_outbox ON replies (session) WHERE state = 'queued' OR state = 'started';
CREATE INDEX replies_by_platform ON replies (platform_id) WHERE platform_id != '';

CREATE TABLE questions (id INTEGER PRIMARY KEY, record_id INTEGER, audience TEXT, state TEXT, doc BLOB,
                        code_in_session TEXT);
CREATE INDEX questions_by_record ON questions (record_id);
CREATE INDEX questions_open_in ON questions (audience) WHERE state = 'open';
CREATE INDEX questions_by_code ON questions (code_in_session);

CREATE TABLE ask_queues (id TEXT PRIMARY KEY, doc BLOB);
CREATE TABLE profiles (id TEXT PRIMARY KEY, doc BLOB);
CREATE TABLE graph_threads (id TEXT PRIMARY KEY, doc BLOB);
CREATE TABLE origin (id TEXT PRIMARY KEY, doc BLOB);
CREATE TABLE chunks (id TEXT PRIMARY KEY, doc BLOB);

CREATE TABLE IF NOT EXISTS tallies (hour INTEGER, channel TEXT, what TEXT, count INTEGER,
                                    PRIMARY KEY (hour, channel, what)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS totals (last_id INTEGER, backlog INTEGER);
INSERT INTO totals SELECT 0, 0 WHERE NOT EXISTS (SELECT 1 FROM totals);
ALTER TABLE totals ADD COLUMN commits INTEGER DEFAULT 0;
ALTER TABLE totals ADD COLUMN committed_at REAL DEFAULT 0
"""

_EXPIRING = """
CREATE TABLE {0} (id TEXT PRIMARY KEY, lane TEXT, due REAL, doc BLOB);
CREATE INDEX {0}_by_due ON {0} (lane, due) WHERE due IS NOT NULL;
"""

AUDIT_TABLE = """
CREATE TABLE audit_entries (id INTEGER PRIMARY KEY, lane TEXT, due REAL, doc BLOB);
CREATE INDEX audit_entries_by_due ON audit_entries (lane, due) WHERE due IS NOT NULL;
"""

STEPS_TABLE = """
CREATE TABLE steps (id TEXT PRIMARY KEY, record_id INTEGER, doc BLOB);
CREATE INDEX steps_by_record ON steps (record_id);
"""

# Beside `doc`, each named for the attribute that it repeats.
COLUMNS: dict[type, tuple[str, ...]] = {
    Body: ("id",),
    Action: ("seq", "id", "record_id", "session", "channel", "state", "lane", "due", "needs_person"),
    StoredReply: (
        "seq",
        "id",
        "record_id",
        "session",
        "channel",
        "platform_id",
        "state",
        "lane",
        "due",
        "needs_person",
    ),
    Question: ("id", "record_id", "audience", "code_in_session", "state"),
    Step: ("id", "record_id"),
    **dict.fromkeys((AskQueue, Profile, Chunk, StoreOrigin, GraphThread), ("id",)),
    **dict.fromkeys((AuditEntry, *get_args(Expiring)), ("id", "lane", "due")),
}


def expiring_tables(*kinds: type) -> str:
    return "".join(_EXPIRING.format(TABLES[kind]) for kind in kinds)


def create_schema(db: sqlite3.Connection) -> None:
    for statement in (expiring_tables(*get_args(Expiring)) + AUDIT_TABLE + STEPS_TABLE + _SCHEMA).split(";"):
        db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT}")


def key_digest(key: str) -> int:
    """A short index value for a key: 31 bits of its session, then 32 of its message id.

    Digests can collide, so callers compare the key too. They make the index a tenth of the size, which matters because
    each write changes a random page of it.
    """
    session, _, message_id = key.encode(errors="replace").rpartition(b"|")
    return crc32(session) >> 1 << 32 | crc32(message_id)


@lru_cache(4096)
def session_number(session: str) -> int:
    """A hash of a session's name. Queries trust this hash alone, so it must resist collisions."""
    return int.from_bytes(blake2b(session.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)
