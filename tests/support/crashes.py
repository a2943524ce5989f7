"""SIGKILL at an edge of a durable write, which is the moment just before or just after it."""

import itertools
import os
import signal
from collections import Counter, defaultdict

from gateway.ledger.tx import Tx
from gateway.model.documents import Action, Question, Record, StoredReply
from gateway.store.postgres.batch import Batch
from gateway.store.postgres.database import Connection
from gateway.store.postgres.tx import PostgresTx
from gateway.store.redis.store import RedisStore
from gateway.store.redis.tx import RedisTx
from gateway.store.sqlite.store import SqliteStore


def die_at_write(point):
    """For a program that writes in a fixed order: 0 is before the first write, 1 after it, 2 before the second."""
    edges = itertools.count()

    def edge(side, changes):
        if next(edges) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    _watch_commits(edge)


def die_at_untried_write(tried):
    """At the first edge that the file `tried` does not name yet, after adding it there.

    An edge is named for what it writes. Its number would not do: renewals of leases and shared commits move that from
    one run to the next, so counting up can step over a write.
    """
    known, ids, committed = set(tried.read_text().splitlines()), defaultdict(dict), Counter()

    def edge(side, changes):
        steps = {f"{kind} {ids[kind].setdefault(id, len(ids[kind]))} {state}" for kind, id, state in changes}
        if new := {f"{side} {step} {committed[step]}" for step in steps} - known:
            tried.write_text("\n".join(sorted(known | new)))
            os.kill(os.getpid(), signal.SIGKILL)
        if side == "after":
            committed.update(steps)

    _watch_commits(edge)


def _watch_commits(edge):
    """Calls `edge` with "before" or "after", and the kind, id and state of each document in the commit."""
    put = Tx.put

    def put_and_note(self, item):
        state = item.state if isinstance(item, Record | Action | StoredReply | Question) else "stored"
        _changes(self).append((type(item).__name__, item.id, state))
        put(self, item)

    Tx.put = put_and_note
    for watch in (_watch_sqlite, _watch_redis, _watch_postgres):
        watch(lambda side, changes: edge(side, changes or [("Other", 0, "changed")]))


def _changes(holder):
    return vars(holder).setdefault("watched", [])


def _watch_sqlite(edge):
    begin, commit, latest, rows = SqliteStore._begin, SqliteStore._commit, {}, Counter()

    def begin_and_note(self, db, *memory):
        latest[db] = begin(self, db, *memory)
        return latest[db]

    def commit_between_edges(self, db):
        writes, rows[db] = db.total_changes != rows[db], db.total_changes
        if writes:
            edge("before", _changes(latest[db]))
        commit(self, db)
        if writes:
            edge("after", _changes(latest[db]))

    SqliteStore._begin, SqliteStore._commit = begin_and_note, commit_between_edges


def _watch_redis(edge):
    script, commit, by_marker = RedisTx.script, RedisStore._commit, {}

    def script_and_note(self, marker, writes):
        by_marker[marker] = _changes(self)
        return script(self, marker, writes)

    async def commit_between_edges(self, sent):
        if sent.marker:
            edge("before", by_marker[sent.marker])
        applied = await commit(self, sent)
        if sent.marker and applied:
            edge("after", by_marker[sent.marker])
        return applied

    RedisTx.script, RedisStore._commit = script_and_note, commit_between_edges


def _watch_postgres(edge):
    keep, write_rows, script, by_connection = PostgresTx.keep, Batch.write_rows, Connection.script, {}

    async def keep_and_note(self):
        await keep(self)
        _changes(self._batch).extend(_changes(self))

    def note_and_write_rows(self):
        by_connection[self._connection] = _changes(self)
        return write_rows(self)

    async def script_between_edges(self, sql):
        if sql == "COMMIT":
            edge("before", by_connection.get(self))
        await script(self, sql)
        if sql == "COMMIT":
            edge("after", by_connection.pop(self, None))

    PostgresTx.keep, Batch.write_rows, Connection.script = keep_and_note, note_and_write_rows, script_between_edges


def die_after_rewrites(count):
    """Kill an erasure once it has rewritten so many of a checkpointer's rows."""
    from gateway.agents.graph import rows

    overwrite, left = rows.overwrite, iter(range(count))

    async def overwrite_or_die(*args):
        if next(left, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
        await overwrite(*args)

    rows.overwrite = overwrite_or_die
