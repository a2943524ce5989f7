"""Rules that take minutes or days, on a clock of the test's own."""

import pytest

from gateway import Message
from gateway.config.schema import StoreSettings
from gateway.ledger.inbox import admission, runs
from gateway.ledger.operator import messages, upkeep
from gateway.ledger.tx import Rules
from gateway.model.documents import Operator, Profile, Record, run_lane
from gateway.model.queries import Filter
from gateway.store.factory import make_store
from gateway.support import clock
from tests.support.upkeep import watch

pytestmark = pytest.mark.every_store


class Ledger:
    def __init__(self, store):
        self.store = store

    def at(self, now, step, *args):
        def work(tx):
            tx.now, tx.clock, tx.lease = now, clock.ClockReading(now), 10
            return step(tx, *args)

        return self.store.transact(work)

    def set_ttl(self, seconds):
        self.store.rules.accounts["p/main"] = Profile(id="p/main", ttl=seconds)

    async def admit(self, now, id="1"):
        message = Message(provider="p", account_id="a", session_key="s", id=id, channel="p/main")
        admitted = await self.at(now, admission.admit, message, self.store.rules.accounts["p/main"].ttl)
        return admitted if isinstance(admitted, Record) else None

    async def run(self, start, end, step, *args):
        async def finish(tx):
            await step(tx, await runs.require_lease(tx, claimed), *args)

        ((claimed, _),), _ = await self.at(start, runs.claim, run_lane("p/main"), 1)
        await self.at(end, finish)

    async def states(self):
        return [record.state for record in reversed(await self.store.page(Record, Filter(), 100))]


@pytest.fixture
async def ledger(new_store, tmp_path):
    ledger = Ledger(make_store(StoreSettings(**new_store()), tmp_path, Rules(history=1)))
    ledger.set_ttl(60)
    await ledger.store.open(serve=False)
    yield ledger
    await ledger.store.close()


async def test_a_key_outlasts_its_run_by_a_ttl(ledger):
    await ledger.admit(1000)
    await ledger.run(1000, 2000, runs.succeed, [])
    await ledger.at(2059, upkeep.purge)
    assert [bool(await ledger.admit(now)) for now in (2059, 2061)] == [False, True]


async def test_a_raised_ttl_covers_stored_keys_but_not_a_forgotten_one(ledger):
    for id in "12":
        record = await ledger.admit(1000, id)
        await ledger.run(1000, 1000, runs.succeed, [])
    await ledger.at(1001, messages.forget, record.id, Operator("op"))
    ledger.set_ttl(3600)
    await ledger.at(4599, upkeep.purge)
    assert (await ledger.admit(4599), await ledger.states()) == (None, ["done"])
    await ledger.at(4601, upkeep.purge)
    assert await ledger.states() == []


async def test_an_outage_of_the_agent_is_counted_once_for_a_session(ledger):
    for now, id in ((1000, "1"), (1000, "2"), (1000, "3"), (1800, "4")):
        await ledger.admit(now, id)
    for now in (1000, 1900, 1900, 1900, 1900):
        await ledger.run(now, now, runs.postpone, "refused")
    assert await ledger.states() == ["failed", "failed", "failed", "queued"]
    await ledger.run(2700, 2700, runs.postpone, "refused")
    assert await ledger.states() == ["failed"] * 4


async def test_a_dead_replicas_lease_ends_though_the_clock_was_set_back(ledger):
    await ledger.admit(9000)
    ((claimed, _),), _ = await ledger.at(9000, runs.claim, run_lane("p/main"), 1)
    await ledger.at(1000, upkeep.shorten_lease, claimed)
    await ledger.at(1010, watch)
    assert await ledger.states() == ["interrupted"]


async def test_no_key_is_freed_while_the_clock_takes_back_the_time_of_the_start(ledger):
    await ledger.admit(1000)
    await ledger.run(1000, 1000, runs.succeed, [])

    async def purge(tx):
        tx.clock = clock.ClockReading(tx.now, step=-86400, uptime=clock.SETTLE + 10)
        await upkeep.purge(tx)

    await ledger.at(1000 + 86400, purge)
    assert await ledger.states() == ["done"]


@pytest.mark.parametrize("step", [86400, -86400])
def test_a_step_in_the_clock_is_believed_once_it_has_lasted(monkeypatch, step):
    elapsed = 0
    monkeypatch.setattr(clock, "elapsed", lambda: elapsed)
    steady, offsets = clock.Clock(), []
    for elapsed, stepped in ((0, 0), (10, step), (40, 0), (50, step), (649, step), (650, step), (660, step)):
        offsets.append(steady.read(1e9 + elapsed + stepped, elapsed).now - 1e9 - elapsed)
    assert offsets == [0, 0, 0, 0, 0, step, step]


def test_a_slow_answer_from_the_store_is_not_taken_for_a_step(monkeypatch):
    elapsed = 0
    monkeypatch.setattr(clock, "elapsed", lambda: elapsed)
    steady = clock.Clock()
    for asked, elapsed in ((0, 0), (1, 30), (31, 31)):  # noqa: B007
        assert steady.read(1e9 + asked, asked).step == 0
