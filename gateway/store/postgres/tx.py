"""The ledger's reads and writes on PostgreSQL. Writes wait for the commit, so a read lays them over what is stored."""

import math
from collections.abc import Iterable, Sequence

from ...ledger.tx import ALL, D, Owned, Rules, Timed, Tx
from ...model.documents import Action, Body, Document, Profile, Question, Record, Step, StoredReply, decode
from ...model.key import session_of
from ..base import TABLES
from .batch import Batch
from .schema import Row, digest, lock_of, primary_key, seq_of, stored_id

SKIPPED = 1000  # the most rows that a claim skips because other replicas have locked them

_IN_QUEUE = "SELECT ARRAY(SELECT seq FROM records WHERE queue = name) FROM unnest($1::bytea[]) name"
_SENT = """SELECT ARRAY(SELECT doc FROM replies WHERE session BETWEEN name AND name AND (session, seq) > (name, after)
    AND state IS NULL ORDER BY session, seq LIMIT most)
    FROM unnest($1::bytea[], $2::bigint[], $3::int[]) asked(name, after, most)"""
_LANES = "FROM unnest($1::text[], $2::float8[], $3::int[]) asked(name, now, most)"


def _by_id(kind: type) -> str:
    column, type = primary_key(kind)
    return f"SELECT (SELECT doc FROM {TABLES[kind]} WHERE {column} = wanted) FROM unnest($1::{type}[]) wanted"


_BY_ID = {kind: _by_id(kind) for kind in TABLES}


def _by_tag(kind: type, tag: str, newest: bool) -> str:
    """SQL to find documents by a tag. BETWEEN replaces `=`, with which the planner might walk the whole table."""
    order = f"{tag} DESC, seq DESC" if newest else f"{tag}, seq"
    return f"""SELECT ARRAY(SELECT doc FROM {TABLES[kind]} WHERE {tag} BETWEEN name AND name ORDER BY {order}
        LIMIT most) FROM unnest($1::bytea[], $2::int[]) asked(name, most)"""


def _by_time(kind: type, columns: str, rest: str) -> str:
    return f"SELECT ARRAY(SELECT {columns} FROM {TABLES[kind]} WHERE lane = name AND {rest} LIMIT most) {_LANES}"


def _claim(kind: type) -> str:
    """SQL to claim due rows. FOR UPDATE returns each row as it is after its lock was taken."""
    table, (id, _) = TABLES[kind], primary_key(kind)
    return f"""SELECT ARRAY(SELECT taken.doc FROM
        (SELECT {id}, lock FROM {table} WHERE lane = name AND due <= now ORDER BY due LIMIT most + {SKIPPED}) ready,
        LATERAL (SELECT doc FROM {table} WHERE {id} = ready.{id} AND pg_try_advisory_xact_lock(ready.lock)
                 FOR UPDATE SKIP LOCKED) taken
        LIMIT most) {_LANES}"""


def _session_in(index: str, name: str) -> str:
    """The session whose lock covers all that is listed under this name; empty if the name does not tell."""
    if index in ("key", "code"):
        return session_of(name) if index == "key" else name.rpartition(" ")[0]
    return name if index in ("queue", "waiting", "session", "outbox") else ""


class PostgresTx(Tx):
    def __init__(self, batch: Batch, rules: Rules, lease: float) -> None:
        super().__init__(rules, lease, batch.clock)
        self._batch = batch
        self._held: set[str] = set()
        self._rows: dict[tuple[type, int | str], Row] = {}
        self._seen: dict[tuple[type, int | str], bytes | None] = {}  # as stored

    @property
    def may_have_open_questions(self) -> bool:  # type: ignore[override]
        return self._batch.may_have_open_questions

    async def lock(self, *names: str) -> bool:
        """Take these locks. Returns True if this transaction already had all of them."""
        if new := [name for name in names if name and name not in self._held] if self._batch.writes else ():
            await self._batch.lock(self, new, self._held)
        return not new

    async def keep(self) -> None:
        """Hand this transaction's changes to the batch, which commits them."""
        batch = self._batch
        await self.lock(*(row.lock for row in self._rows.values()))
        batch.keep(self._rows.values())
        batch.backlog_change += self.backlog_change
        batch.topics |= self.topics
        for (channel, what), count in self.tallies.items():
            batch.tallies[int(self.now // 3600), channel, what] += count

    def release(self) -> None:
        self._batch.release(self._held)

    def write(self, item: Document) -> None:
        self._rows[type(item), item.id] = Row.of(item)
        self._batch.may_have_open_questions |= isinstance(item, Question)

    def delete(self, item: Document) -> None:
        self._rows[type(item), item.id] = Row.without(item)

    def _change(self, kind: type, id: int | str) -> Row | None:
        return self._rows.get((kind, id)) or self._batch.rows[kind].get(id)

    def _changes(self, kind: type, lock: str = "") -> list[Row]:
        earlier = self._batch.rows_under[lock] if lock else self._batch.rows[kind]
        found = {row.id: row for row in earlier.values() if row.kind is kind}
        found |= {row.id: row for row in self._rows.values() if row.kind is kind and lock in ("", row.lock)}
        return [*found.values()]

    def _unchanged(self, kind: type[D], docs: Iterable[bytes]) -> dict[bytes, D]:
        return {doc: item for doc in docs if not self._change(kind, (item := decode(kind, doc)).id)}

    async def _is_current(self, found: dict[bytes, D]) -> bool:
        """Lock the documents that were found. False if a lock was new, in which case they must be read again."""
        if is_current := await self.lock(*map(lock_of, found.values())):
            self._seen.update({(type(item), item.id): doc for doc, item in found.items()})
        return is_current

    async def next_id(self, session: str = "") -> int:
        await self.lock(session)
        return await self._batch.next_id(int(self.now * 1e6), self._held)

    async def get_many(self, kind: type[D], ids: Sequence[int | str]) -> list[D]:
        read = self._batch.read
        if kind not in (Record, Body, Action, StoredReply, Question, Step, Profile):
            await self.lock(*map(str, ids))
            read = self._batch.read_locked
        while True:
            unread = [id for id in ids if (kind, id) not in self._seen and not self._change(kind, id)]
            stored = await read(_BY_ID[kind], [(stored_id(id),) for id in unread])
            fresh = dict(zip(unread, stored, strict=True))
            docs = (
                row.doc if (row := self._change(kind, id)) else fresh.get(id) or self._seen.get((kind, id))
                for id in ids
            )
            items: list[D] = [decode(kind, doc) for doc in docs if doc]
            # An action that is not there is locked by its id, or two replicas could both begin it.
            absent = {*map(str, ids)} - {str(item.id) for item in items} if kind is Action else ()
            if await self.lock(*map(lock_of, items), *absent):
                self._seen.update({(kind, id): doc for id, doc in fresh.items()})
                return items

    async def find(self, kind: type[D], index: str, name: str, limit: int = ALL, *, newest: bool = False) -> list[D]:
        lock = _session_in(index, name)
        await self.lock(lock)
        read = self._batch.read_locked if lock else self._batch.read
        while True:
            spare = len(self._changes(kind, lock))  # a change may take a row out of the answer
            (docs,) = await read(_by_tag(kind, index, newest), [(digest(name), min(ALL, limit + spare))])
            changes = self._changes(kind, lock)
            changed = sorted(
                (row for row in changes if row.tags.get(index) == name), key=lambda row: row.seq, reverse=newest
            )
            found = self._unchanged(kind, docs) | {row.doc: decode(kind, row.doc) for row in changed[:limit]}
            if await self._is_current(found):
                return sorted(found.values(), key=seq_of, reverse=newest)[:limit]

    async def due(self, kind: type[Timed], lane: str, limit: int) -> list[Timed]:
        batch = self._batch
        sql = _claim(kind) if batch.writes else _by_time(kind, "doc", "due <= now ORDER BY due")
        (docs,) = await batch.read(sql, [(lane, self.now, limit)])
        changed = [
            row for row in self._changes(kind) if row.lane == lane and row.due is not None and row.due <= self.now
        ]
        found = self._unchanged(kind, docs) | {row.doc: decode(kind, row.doc) for row in changed}
        ready = [(item.due, doc, item) for doc, item in found.items() if item.lane == lane and item.due is not None]
        taken: list[Timed] = []
        for due, doc, item in sorted(ready, key=lambda entry: entry[0]):
            if (
                due <= self.now
                and len(taken) < limit
                and (not batch.writes or batch.adopt(self, lock_of(item), self._held))
            ):
                self._seen[kind, item.id] = doc
                taken.append(item)
        return taken

    async def not_due(self, kind: type[Timed], lane: str, limit: int) -> list[Timed]:
        while True:
            (docs,) = await self._batch.read(
                _by_time(kind, "doc", "due > now ORDER BY due DESC"), [(lane, self.now, limit)]
            )
            if await self._is_current(found := self._unchanged(kind, docs)):
                return [*found.values()]

    async def next_due(self, kind: type[Timed], lane: str) -> float:
        sql = _by_time(kind, "ROW(seq, due)", "due IS NOT NULL ORDER BY due")
        (stored,) = await self._batch.read(sql, [(lane, self.now, len(self._changes(kind)) + 1)])
        times: dict[int, float | None] = dict(stored)
        times |= {row.seq: row.due if row.lane == lane else None for row in self._changes(kind)}
        return min((due for due in times.values() if due is not None), default=math.inf) - self.now

    async def backlog(self) -> int:
        return self._batch.backlog + self._batch.backlog_change + self.backlog_change

    async def profiles(self) -> list[Profile]:
        return await self.find(Profile, "every", "profile")

    async def recent_records(self, channel: str, limit: int) -> list[Record]:
        (docs,) = await self._batch.read(_by_tag(Record, "channel", True), [(digest(channel), limit)])
        return [decode(Record, doc) for doc in docs]

    async def queue_length(self, session: str) -> int:
        await self.lock(session)
        (stored,) = await self._batch.read_locked(_IN_QUEUE, [(digest(session),)])
        changes = self._changes(Record, session)
        return len(stored) + sum(bool(row.tags.get("queue")) - (row.seq in stored) for row in changes)

    async def owned_by(self, kind: type[Owned], *record_ids: int) -> list[Owned]:
        """Read what the records own. Shared actions are not locked: a run can have more than the server has locks."""
        if not (names := {*map(str, record_ids)}):
            return []
        while True:
            stored = await self._batch.read(_by_tag(kind, "record", False), [(digest(name), ALL) for name in names])
            found = self._unchanged(kind, (doc for docs in stored for doc in docs))
            found |= {row.doc: decode(kind, row.doc) for row in self._changes(kind) if row.tags.get("record") in names}
            own = {doc: item for doc, item in found.items() if not isinstance(item, Action) or item.scope == "message"}
            if await self._is_current(own):
                return sorted(found.values(), key=seq_of)

    async def sent_replies(self, session: str, after: int, limit: int) -> list[StoredReply]:
        (docs,) = await self._batch.read(_SENT, [(digest(session), after, limit)])
        return [decode(StoredReply, doc) for doc in docs]
