"""Moves a file from format 1, a batch to a commit. While the old tables exist, it is not finished."""

import sqlite3
from collections import defaultdict

from ...ledger.tx import Tx
from ..migrations import format1
from .schema import create_schema
from .tx import SqliteTx

_OLD_INDEXES = "records_digest records_channel records_due records_state records_line records_waiting actions_session \
actions_due actions_state actions_outbox actions_platform notes_due"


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


async def move_batch(tx: Tx) -> bool:
    """True if there may be more."""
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
                format1.add_action(tx, effect)
        tx.sql("DELETE FROM old_records WHERE id <= ?", span[1:])
        tx.sql("DELETE FROM old_actions WHERE record_id BETWEEN ? AND ?", span)
    elif olds := _take(tx, "old_actions"):
        for old in olds:
            format1.add_action(tx, old)
    elif olds := _take(tx, "notes"):
        for old in olds:
            await format1.add_note(tx, old)
    else:
        for table in ("old_records", "old_actions", "notes"):
            tx.sql(f"DROP TABLE {table}")
        return False
    return True


def _take(tx: SqliteTx, table: str) -> list[format1.Old]:
    rows = tx.sql(f"SELECT rowid, data FROM {table} ORDER BY rowid LIMIT ?", (format1.BATCH,)).fetchall()
    if rows:
        tx.sql(f"DELETE FROM {table} WHERE rowid <= ?", rows[-1][:1])
    return [format1.parse(data) for _, data in rows]
