"""The tables. `doc` is a whole document; each other column repeats something that it is found by.

Names are stored as digests, since an index takes neither long text nor a NUL.
"""

from functools import cache, lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple, get_args

from ...model.documents import (
    FORMAT,
    NEW_IN_FORMAT_4,
    Action,
    AskQueue,
    AuditEntry,
    Body,
    Document,
    Expiring,
    LastWord,
    Listener,
    Outage,
    Profile,
    Question,
    Record,
    Step,
    StoredReply,
    Streak,
    UsedCredential,
)
from ...model.states import IN_OUTBOX, IN_QUEUE
from ...support.jsonio import encode
from ..base import TABLES

NUMBERED = (Record, Body, Question, AuditEntry)  # their `id` is their `seq`
TIMED = (Record, Action, StoredReply, AuditEntry, *get_args(Expiring))
ID_BLOCK = 256

# A tag is a column with an index of its own, so that each read has one possible plan, whatever the statistics say.
TAGS: dict[type, tuple[str, ...]] = {
    Record: ("key", "message", "session", "queue", "waiting", "channel", "provider", "state", "person"),
    Action: ("record", "session", "channel", "provider", "state", "person"),
    StoredReply: ("record", "session", "outbox", "platform", "channel", "provider", "state", "person"),
    Question: ("record", "audience", "code"),
    Step: ("record",),
    Profile: ("every",),
}
UNINDEXED = {(kind, tag) for kind in (Action, StoredReply) for tag in ("channel", "provider")} | {(Record, "provider")}


@lru_cache(4096)
def digest(name: str) -> bytes:
    return blake2b(name.encode(errors="surrogatepass"), digest_size=16).digest()


def lock_number(name: str) -> int:
    return int.from_bytes(digest(name)[:8], signed=True)


def lock_of(item: Document) -> str:
    """The name of the lock that guards a document.

    A body or a step has none, because its record's lock guards it. Nor has a profile, which every transaction may read.
    """
    if isinstance(item, Record | StoredReply | Question) or (isinstance(item, Action) and item.scope == "message"):
        return item.session
    return "" if isinstance(item, Body | Step | Profile) else str(item.id)


def stored_id(id: int | str) -> int | bytes:
    return id if isinstance(id, int) else digest(id)


def seq_of(item: Document) -> int:
    if isinstance(item, Action | StoredReply):
        return item.seq
    return item.id if isinstance(item.id, int) else 1 + int.from_bytes(digest(item.id)[:6])


def _tags(item: Document) -> dict[str, str]:
    """The values of a document's indexed columns. An empty value is stored as NULL."""
    if isinstance(item, Question):
        audience = item.audience if item.state == "open" else ""
        return {"record": str(item.record_id), "audience": audience, "code": item.code_in_session}
    if isinstance(item, Step):
        return {"record": str(item.record_id)}
    if not isinstance(item, Record | Action | StoredReply):
        return {"every": "profile"} if isinstance(item, Profile) else {}
    session, state = item.session, item.state
    tags = {
        "session": session,
        "channel": item.channel,
        "provider": item.channel.partition("/")[0],
        "state": "" if state == "done" else state,
        "person": "needed" if item.needs_person else "",
    }
    if isinstance(item, Record):
        tags["key"], tags["message"] = item.key, item.key.rpartition("|")[2]
        tags["queue"], tags["waiting"] = session if state in IN_QUEUE else "", session if state == "waiting" else ""
    else:
        tags["record"] = str(item.record_id)
    if isinstance(item, StoredReply):
        tags["outbox"], tags["platform"] = session if state in IN_OUTBOX else "", item.platform_id
    return tags


class Row(NamedTuple):
    """A change that has yet to be written. Without a `doc`, it is a deletion."""

    kind: type
    id: int | str
    seq: int
    lock: str
    lane: str
    due: float | None
    tags: dict[str, str]
    doc: bytes

    @classmethod
    def of(cls, item: Any) -> "Row":
        lane, due = (item.lane, item.due) if isinstance(item, TIMED) else ("", None)
        return cls(type(item), item.id, seq_of(item), lock_of(item), lane, due, _tags(item), encode(item))

    @classmethod
    def without(cls, item: Document) -> "Row":
        return cls(type(item), item.id, seq_of(item), lock_of(item), "", None, {}, b"")


@cache
def _columns(kind: type) -> dict[str, str]:
    return {
        "seq": "bigint",
        **({} if kind in NUMBERED else {"id": "bytea"}),
        **({"lock": "bigint", "due": "float8", "lane": "text"} if kind in TIMED else {}),
        **dict.fromkeys(TAGS.get(kind, ()), "bytea"),
        "doc": "bytea",
    }


def primary_key(kind: type) -> tuple[str, str]:
    """The name and SQL type of a table's primary key."""
    return ("seq", "bigint") if kind in NUMBERED else ("id", "bytea")


@cache
def upsert(kind: type) -> str:
    columns = _columns(kind)
    arrays = ", ".join(f"${number}::{type}[]" for number, type in enumerate(columns.values(), 1))
    updates = ", ".join(f"{name} = excluded.{name}" for name in columns)
    return f"""INSERT INTO {TABLES[kind]} ({", ".join(columns)}) SELECT * FROM unnest({arrays})
        ON CONFLICT ({primary_key(kind)[0]}) DO UPDATE SET {updates}"""


def arrays(kind: type, rows: list[Row]) -> list[list[Any]]:
    """The rows as one array per column, which is what `upsert` takes."""
    columns: list[list[Any]] = [[row.seq for row in rows]]
    if kind not in NUMBERED:
        columns.append([stored_id(row.id) for row in rows])
    if kind in TIMED:
        columns += [[lock_number(row.lock) for row in rows], [row.due for row in rows], [row.lane for row in rows]]
    columns += [[digest(name) if (name := row.tags[tag]) else None for row in rows] for tag in TAGS.get(kind, ())]
    return [*columns, [row.doc for row in rows]]


def _table(kind: type) -> list[str]:
    table, columns = TABLES[kind], ", ".join(f"{name} {type}" for name, type in _columns(kind).items())
    indexes = {tag: f"{tag}, seq" for tag in TAGS.get(kind, ()) if (kind, tag) not in UNINDEXED}
    indexes |= ({} if kind in NUMBERED else {"seq": "seq"}) | ({"due": "lane, due"} if kind in TIMED else {})
    return [
        f"CREATE TABLE {table} ({columns}, PRIMARY KEY ({primary_key(kind)[0]}))",
        *(f"CREATE INDEX {table}_by_{by} ON {table} ({on}) WHERE {by} IS NOT NULL" for by, on in indexes.items()),
    ]


# Each process has its own rows in `writers` and `tallies`, so that processes never wait for a shared row.
_REST = f"""
CREATE TABLE format (number integer);
INSERT INTO format VALUES ({FORMAT});
CREATE TABLE writers (id text PRIMARY KEY, commits bigint, backlog bigint, seen timestamptz);
CREATE TABLE tallies (hour integer, channel text, what text, writer text, count bigint,
                      PRIMARY KEY (hour, channel, what, writer));
CREATE SEQUENCE ids;

-- Ids follow the clock and never fall. A sequence is not rolled back, so the exception only frees the lock at once.
CREATE FUNCTION reserve_ids(least_id bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE first_id bigint;
BEGIN
  PERFORM pg_advisory_xact_lock('ids'::regclass::oid::bigint);
  first_id := greatest(nextval('ids'), least_id);
  PERFORM setval('ids', first_id + {ID_BLOCK - 1});
  RAISE EXCEPTION USING errcode = 'P0001';
EXCEPTION WHEN raise_exception THEN RETURN first_id;
END $$;

CREATE FUNCTION wait_for_locks(numbers bigint[]) RETURNS void LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
BEGIN
  PERFORM pg_advisory_xact_lock(number) FROM unnest(numbers) number;
EXCEPTION WHEN lock_not_available THEN NULL;
END $$
"""

CREATE = ";\n".join([*(statement for kind in TABLES for statement in _table(kind)), _REST])

FROM_FORMAT_2 = ";\n".join(
    [
        "ALTER TABLE questions RENAME COLUMN open TO audience",
        "ALTER TABLE questions ADD COLUMN code bytea",
        "CREATE INDEX questions_by_code ON questions (code, seq) WHERE code IS NOT NULL",
        *_table(LastWord),
        *_table(AskQueue),
        *_table(UsedCredential),
        *_table(Streak),
        *_table(Outage),
        *_table(Listener),
        *_table(AuditEntry),
    ]
)

FROM_FORMAT_3 = ";\n".join(sql for kind in (Step, *NEW_IN_FORMAT_4) for sql in _table(kind))
