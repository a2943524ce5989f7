"""The tables of earlier formats. Format 1's are emptied a batch to a commit; while they exist, that is not finished."""

import sqlite3
from collections import defaultdict

from ...ledger.tx import Tx
from ...model.documents import (
    NEW_IN_FORMAT_4,
    LastWord,
    Listener,
    Outage,
    Streak,
    UsedCredential,
)
from ..migrations import format1
from ..migrations.format3 import Old
from .schema import AUDIT_TABLE, STEPS_TABLE, create_schema, expiring_tables
from .tx import SqliteTx

_OLD_INDEXES = "records_digest records_channel records_due records_state records_line records_waiting actions_session \
actions_due actions_state actions_outbox actions_platform notes_due"

_FROM_FORMAT_2 = f"""BEGIN IMMEDIATE;
ALTER TABLE questions RENAME COLUMN session TO audience;
ALTER TABLE questions ADD COLUMN code_in_session TEXT;
CREATE INDEX questions_by_code ON questions (code_in_session);
ALTER TABLE totals ADD COLUMN commits INTEGER DEFAULT 0;
ALTER TABLE totals ADD COLUMN committed_at REAL DEFAULT 0;
CREATE TABLE ask_queues (id TEXT PRIMARY KEY, doc BLOB);
{expiring_tables(LastWord, Listener, Outage, Streak, UsedCredential)}
{AUDIT_TABLE}
COMMIT"""
_FROM_FORMAT_3 = f"BEGIN IMMEDIATE; {STEPS_TABLE} {expiring_tables(*NEW_IN_FORMAT_4)} COMMIT"


def change_layout(db: sqlite3.Connection) -> None:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'last_words'").fetchall():
        db.executescript(_FROM_FORMAT_2)
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'steps'").fetchall():
        db.executescript(_FROM_FORMAT_3)


def is_pending(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'notes'").fetchall())


def begin(db: sqlite3.Connection) -> None:
    """From here on, an older gateway refuses the file."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        if db.execute("PRAGMA user_version").fetchone()[0] == 1:
            for index in _OLD_INDEXES.split():
                db.execute(f"DROP INDEX {index}")
            db.execute("ALTER TABLE records RENAME TO old_records")
            db.execute("ALTER TABLE actions RENAME TO old_actions")
            create_schema(db)


async def move_batch(tx: Tx) -> None:
    assert isinstance(tx, SqliteTx)
    if rows := tx.sql("SELECT id, data FROM old_records ORDER BY id LIMIT ?", (format1.BATCH,)).fetchall():
        span = (rows[0][0], rows[-1][0])
        effects = defaultdict(list)
        for (data,) in tx.sql("SELECT data FROM old_actions WHERE record_id BETWEEN ? AND ? ORDER BY +seq", span):
            effect = format1.parse(data)
            effects[effect["record_id"]].append(effect)
        for id, data in rows:
            old = format1.parse(data)
            floor = (
                tx.sql("SELECT data FROM notes WHERE id = ?", (old["floor"],)).fetchone() if "floor" in old else None
            )
            await format1.add_record(tx, old, effects.pop(id, []), floor and format1.parse(floor[0]))
        for orphans in effects.values():
            for effect in orphans:
                await format1.add_action(tx, effect)
        tx.sql("DELETE FROM old_records WHERE id <= ?", span[1:])
        tx.sql("DELETE FROM old_actions WHERE record_id BETWEEN ? AND ?", span)
    elif olds := _take(tx, "old_actions"):
        for old in olds:
            await format1.add_action(tx, old)
    elif olds := _take(tx, "notes"):
        for old in olds:
            await format1.add_note(tx, old)
    else:
        for table in ("old_records", "old_actions", "notes"):
            tx.sql(f"DROP TABLE {table}")


def _take(tx: SqliteTx, table: str) -> list[Old]:
    rows = tx.sql(f"SELECT rowid, data FROM {table} ORDER BY rowid LIMIT ?", (format1.BATCH,)).fetchall()
    if rows:
        tx.sql(f"DELETE FROM {table} WHERE rowid <= ?", rows[-1][:1])
    return [format1.parse(data) for _, data in rows]
