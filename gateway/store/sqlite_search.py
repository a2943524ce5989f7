"""An operator's filter as SQL that stays quick on millions of rows."""

import sqlite3
from collections.abc import Iterator

from msgspec.structs import asdict, replace

from .base import Listed
from .model import PERSON, Filter, Record, decode
from .sqlite_tx import TABLES


def page(db: sqlite3.Connection, kind: type[Listed], where: Filter, limit: int) -> list[Listed]:
    table, order = TABLES[kind], "id" if kind is Record else "seq"
    terms = [f"{order} >= :since AND {order} < :before"]
    index = ""  # the last one set is the narrowest
    if "/" in where.channel:
        terms.append("channel = :channel")
    elif where.channel and kind is Record:
        names = _channels(db, where.channel)
        pages = (page(db, kind, replace(where, channel=name), limit) for name in names)
        return sorted((item for found in pages for item in found), key=lambda item: item.id, reverse=True)[:limit]
    elif where.channel:
        terms.append("channel > :channel || '/' AND channel < :channel || '0'")
    if where.state:
        terms.append("state = :state")
    if where.state not in ("", "done"):
        terms.append("state != 'done'")
        index = "state"
    if where.message_id:
        terms.append("substr(key, -length(:message_id) - 1) = '|' || :message_id")
        index = "key"
    if where.session and kind is Record:
        terms.append("key > :session || '|' AND key < :session || '}'")
        index = "key"
    elif where.session:
        terms.append("session = :session")
        index = "session"
    if where.needs_person:
        terms.append(f"lane = '{PERSON}' AND due IS NOT NULL")
        index = "due"
    source = f"{table} INDEXED BY {table}_{index}" if index else table
    ids = f"SELECT {order} FROM {source} WHERE {' AND '.join(terms)} ORDER BY {order} DESC LIMIT {limit:d}"
    rows = db.execute(f"SELECT data FROM {table} WHERE {order} IN ({ids}) ORDER BY {order} DESC", asdict(where))
    return [decode(kind, data) for (data,) in rows.fetchall()]


def _channels(db: sqlite3.Connection, provider: str) -> Iterator[str]:
    """A provider's accounts, by one index seek each."""
    name = f"{provider}/"
    sql = "SELECT min(channel) FROM records WHERE channel > ? AND channel < ?"
    while name := db.execute(sql, (name, f"{provider}0")).fetchall()[0][0]:  # "0" follows "/"
        yield name
