"""Writes that wait for the commit, so that a document which changes several times is written once."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from operator import attrgetter
from typing import Any

from ...model.documents import Document, Record, StoredReply
from ...model.key import session_of
from ..base import TABLES
from .schema import COLUMNS, key_digest, session_number

ROWS_AT_ONCE = 32
Row = tuple[Any, ...]  # `doc`, and then the other columns

_VALUES: dict[type, Callable[[Any], Row]] = {
    kind: attrgetter(*columns) if columns[1:] else lambda item: (item.id,) for kind, columns in COLUMNS.items()
}
_RECORD_ID = 5
_RECORD_COLUMNS = ("state", "lane", "due", "needs_person", "id", "channel", "digest", "session")


@cache
def _update_records(rows: int) -> str:
    return f"""UPDATE OR FAIL records SET doc = column1, state = column2, lane = column3, due = column4,
        needs_person = column5 FROM (VALUES {", ".join(["(?, ?, ?, ?, ?, ?)"] * rows)}) WHERE id = column6"""


@cache
def _upsert(kind: type, rows: int) -> str:
    """SQL to write several rows. OR FAIL saves a statement journal; an error rolls back everything anyway."""
    columns = ("doc", *(_RECORD_COLUMNS if kind is Record else COLUMNS[kind]))
    fixed = ("id", "channel", "digest", "session") if kind is Record else ("id", "seq")
    updates = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in fixed)
    values = ", ".join([f"({', '.join('?' * len(columns))})"] * rows)
    return f"""INSERT OR FAIL INTO {TABLES[kind]} ({", ".join(columns)}) VALUES {values}
        ON CONFLICT (id) DO UPDATE SET {updates}"""


class Writes:
    def __init__(self, db: sqlite3.Connection, last_stored_id: int) -> None:
        self._db, self._last_stored_id = db, last_stored_id
        self.rows: dict[type, dict[Any, Row]] = defaultdict(dict)
        self.names: set[str] = set()  # the keys of buffered records, and the sessions of buffered replies

    def add(self, item: Document, doc: bytes) -> None:
        if type(item) is Record:
            self.names.add(item.key)
            row = (doc, item.state, item.lane, item.due, int(item.needs_person), item.id, item.channel, item.key)
            self.rows[Record][item.id] = row
            return
        if type(item) is StoredReply:
            self.names.add(item.session)
        self.rows[type(item)][item.id] = (doc, *_VALUES[type(item)](item))

    def flush(self, kind: type) -> None:
        """Write the buffered rows of one kind. Call this before a query that could find them."""
        if rows := self.rows.pop(kind, None):
            self._write_records([*rows.values()]) if kind is Record else self._insert(kind, [*rows.values()])

    def flush_all(self) -> None:
        for kind in [*self.rows]:
            self.flush(kind)

    def _write_records(self, rows: list[Row]) -> None:
        """Update stored records and insert new ones. Only an insert needs the channel and the key's digests."""
        stored = [row[:-2] for row in rows if row[_RECORD_ID] <= self._last_stored_id]
        if self._execute(_update_records, stored) == len(stored):  # else a migration is adding old ids
            rows = [row for row in rows if row[_RECORD_ID] > self._last_stored_id]
        self._insert(Record, [(*row, key_digest(key), session_number(session_of(key))) for *row, key in rows])

    def _insert(self, kind: type, rows: list[Row]) -> None:
        self._execute(partial(_upsert, kind), rows)

    def _execute(self, statement_for: Callable[[int], str], rows: list[Row]) -> int:
        """Returns how many rows were changed."""
        changed = 0
        for start in range(0, len(rows), ROWS_AT_ONCE):
            some = rows[start : start + ROWS_AT_ONCE]
            values, width = [*chain(*some)], len(some[0])
            values[::width] = map(bytearray, values[::width])  # for `bytes`, sqlite3 first searches for an adapter
            changed += self._db.execute(statement_for(len(some)), values).rowcount
        return changed
