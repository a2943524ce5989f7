"""What SQLite's thread keeps in memory changes nothing but the speed."""

import asyncio
import random
import sqlite3
from contextlib import AsyncExitStack, closing

import pytest

from gateway import Message
from gateway.ledger.inbox import admission, runs
from gateway.ledger.operator import messages, upkeep
from gateway.ledger.outbox import sending
from gateway.ledger.tx import Rules
from gateway.model.documents import Operator, Profile, Record, run_lane, send_lane
from gateway.store.base import TABLES
from gateway.store.sqlite.memory import Memory
from gateway.store.sqlite.store import SqliteStore
from gateway.support.errors import Refused
from gateway.testing.driver import StoppedClock
from tests.support.upkeep import watch

ACCOUNT = "p/main"
PROFILE = Profile(id=ACCOUNT, ttl=20, window=3600, notices={"cancelled": ["Cancelled."], "failed": ["Sorry."]})


class History:
    """Random transactions. They depend on the seed and on what the store returns, so on nothing else."""

    def __init__(self, seed):
        self.choose, self.ids, self.running, self.sending, self.results = random.Random(seed), [0], [], [], []

    def admit(self):
        session, id = (str(self.choose.randrange(most)) for most in (5, 60))
        fields = {"provider": "p", "account_id": "a", "channel": ACCOUNT, "sender": "ada", "route": {"to": session}}
        message = Message(session_key=session, id=id, text=f"text {id}", **fields)
        return lambda tx: admission.admit(tx, message, 20)

    def claim(self):
        claim, lane = self.choose.choice([(runs.claim, run_lane(ACCOUNT)), (sending.claim, send_lane(ACCOUNT))])
        limit = self.choose.randint(1, 4)
        return lambda tx: claim(tx, lane, limit)

    def end(self):
        if self.sending and self.choose.random() < 0.5:
            reply, is_taken = self.sending.pop(), self.choose.random() < 0.7
            return lambda tx: (
                sending.record_outcome(tx, reply, "done")
                if is_taken
                else sending.postpone(tx, reply, "later", 2, False)
            )
        if not self.running:
            return watch
        claimed = self.running.pop(self.choose.randrange(len(self.running)))
        step, detail = self.choose.choice([(runs.succeed, ["a", "b"]), (runs.fail, "no"), (runs.postpone, "down")])

        async def end(tx):
            await step(tx, await runs.require_lease(tx, claimed), detail)

        return end

    def mend(self):
        id = self.choose.choice(self.ids[-12:])
        step = self.choose.choice([messages.cancel, messages.retry, messages.dismiss])
        return self.choose.choice([lambda tx: step(tx, id, Operator("op")), upkeep.purge])

    def failing(self):
        work, error = self.any(), self.choose.choice([Refused, KeyError])

        async def fail(tx):
            await work(tx)
            raise error("after its writes")

        return fail

    def any(self):
        return self.choose.choices([self.admit, self.claim, self.end, self.mend], [4, 4, 4, 1])[0]()

    def note(self, result):
        self.results.append(repr(result))
        if isinstance(result, Record):
            self.ids.append(result.id)
        elif isinstance(result, tuple) and result[0] and isinstance(result[0][0], tuple):
            (self.running if isinstance(result[0][0][0], Record) else self.sending).extend(one for one, _ in result[0])


async def play(path, seed, memory):
    history, clock = History(seed), StoppedClock()
    server, command = stores = [SqliteStore(path, Rules(history=30, accounts={ACCOUNT: PROFILE})) for _ in range(2)]
    async with AsyncExitStack() as resources:
        for store in stores:
            resources.push_async_callback(store.close)
            await store.open(serve=store is server)
            store.clock = clock
        server.memory = memory
        for _ in range(150):
            clock.now += history.choose.random()
            store = command if history.choose.random() < 0.1 else server
            size = history.choose.randint(1, 8)
            batch = [history.failing() if history.choose.random() < 0.02 else history.any() for _ in range(size)]
            for result in await asyncio.gather(*map(store.transact, batch), return_exceptions=True):
                history.note(result)
    with closing(sqlite3.connect(path)) as db:
        tables = [*TABLES.values(), "totals", "tallies"]
        return history.results, {table: sorted(db.execute(f"SELECT * FROM {table}"), key=repr) for table in tables}


@pytest.mark.parametrize("seed", range(4))
async def test_one_history_gives_the_same_results_and_the_same_store_with_it_and_without(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("gateway.store.sqlite.memory.REST", 0)
    results, tables = await play(tmp_path / "without.db", seed, None)
    assert tables["replies"] and "after its writes" in str(results)
    for name, memory in (("with", Memory()), ("overflowing", Memory(most_bytes=6000))):
        assert await play(tmp_path / f"{name}.db", seed, memory) == (results, tables)


async def test_that_history_shows_a_memory_that_is_never_dropped(tmp_path):
    memory = Memory()
    memory.drop = lambda: None
    assert await play(tmp_path / "stale.db", 0, memory) != await play(tmp_path / "without.db", 0, None)
