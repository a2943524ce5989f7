"""One suite for every store, through aiocache's interface and the ledger."""

import asyncio
import math
import time
from functools import partial

import pytest
from aiocache.base import BaseCache

from gateway import Message
from gateway.admin.operations import Operations
from gateway.config.schema import StoreSettings
from gateway.ledger.inbox import runs, waiting
from gateway.ledger.journal import steps
from gateway.ledger.operator import upkeep
from gateway.ledger.outbox import sending
from gateway.ledger.tx import Rules
from gateway.model.documents import (
    TIMERS,
    WATCH,
    Action,
    Conversation,
    Profile,
    Record,
    Step,
    StoredReply,
    run_lane,
    send_lane,
)
from gateway.model.queries import Filter
from gateway.runtime.upkeep import handle_due
from gateway.store.cache import StoreCache
from gateway.store.factory import make_store
from gateway.support.errors import Fenced, Refused
from tests.support.upkeep import watch

pytestmark = pytest.mark.every_store


@pytest.fixture
async def open_store(new_store, tmp_path):
    settings, stores = StoreSettings(**new_store()), []

    async def open_store(on_crash="hold", **rules):
        stores.append(
            make_store(settings, tmp_path, Rules(accounts={"p/main": Profile(id="p/main", on_crash=on_crash)}, **rules))
        )
        await stores[-1].open(serve=False)
        return stores[-1]

    yield open_store
    for store in stores:
        await store.close()


@pytest.fixture
async def store(open_store):
    return await open_store()


def message(id, session="s", channel="p/main"):
    return Message(provider="p", account_id="a", session_key=session, id=id, text="hi", channel=channel)


async def add(store, *fields, ttl=60):
    item = message(*fields)
    return await StoreCache(store).add(item.key, item, ttl=ttl)


async def claim(store, limit=100):
    return [record for record, _ in (await store.write(runs.claim, run_lane("p/main"), limit))[0]]


async def finish(store, claimed, *parts):
    async def succeed(tx):
        await runs.succeed(tx, await runs.require_lease(tx, claimed), [*parts])

    await store.transact(succeed)


async def test_it_is_an_aiocache_backend_whose_add_queues(store):
    key = message("1").key
    cache = StoreCache(store)
    assert isinstance(cache, BaseCache)
    assert (await cache.exists(key), await add(store, "1"), await cache.get(key)) == (False, True, message("1"))
    with pytest.raises(ValueError, match="already exists"):
        await add(store, "1")
    with pytest.raises(Refused):
        await cache.delete(key)
    (claimed,) = await claim(store)
    await finish(store, claimed)
    assert (await cache.delete(key), await cache.get(key), await add(store, "1")) == (1, None, True)


async def test_racing_processes_admit_each_key_once_and_claim_each_message_once(open_store):
    stores = [await open_store() for _ in range(3)]
    results = await asyncio.gather(
        *(add(s, str(n), f"s{n % 5}") for n in range(20) for s in stores), return_exceptions=True
    )
    assert sorted(type(result).__name__ for result in results) == ["ValueError"] * 40 + ["bool"] * 20
    seen = []
    while batch := [record for found in await asyncio.gather(*map(claim, stores)) for record in found]:
        assert len({record.session for record in batch}) == len(batch) == 5
        seen += batch
        await asyncio.gather(*(finish(stores[n % 3], record) for n, record in enumerate(batch)))
    assert (len({record.key for record in seen}), {record.duplicates for record in seen}) == (20, {2})
    assert (await stores[0].summary()).backlog == 0


async def test_a_message_queued_as_its_session_finishes_is_not_stranded(open_store):
    one, other = await open_store(), await open_store()
    await add(one, "first")
    for number in range(40):
        (claimed,) = await claim(one)
        await asyncio.gather(finish(one, claimed), add(other, str(number)))
    assert len(await claim(one)) == 1


@pytest.mark.parametrize("error", [KeyError, Refused])
async def test_a_transaction_that_raises_leaves_nothing_behind_and_fails_nobody_else(store, error):
    async def faulty(tx):
        tx.put(Conversation("half"))
        tx.backlog_change += 1
        raise error

    results = await asyncio.gather(add(store, "1"), store.transact(faulty), add(store, "2"), return_exceptions=True)
    assert [type(result) for result in results] == [bool, error, bool]
    assert (await store.view(lambda tx: tx.get(Conversation, "half")), (await store.summary()).backlog) == (None, 2)


async def test_timers_end_in_batches_and_once_and_no_takeover_waits_behind_them(open_store):
    async def sleep(tx, claimed):
        record = await runs.require_lease(tx, claimed)
        await steps.save(tx, record, [Step(id=f"nap{record.id}", record_id=record.id, kind="sleep", strand="")])
        await waiting.sleep(tx, record, waiting.Sleep(), f"nap{record.id}")

    async def count(state):
        return len(await store.page(Record, Filter(state=state), 500))

    store, other = await open_store(), await open_store()
    await asyncio.gather(*(add(store, "1", f"s{number}") for number in range(upkeep.BATCH + 21)))
    *sleepers, crashed = await claim(store, 500)
    await asyncio.gather(*(store.transact(partial(sleep, claimed=one), one.session) for one in sleepers))
    await store.write(upkeep.give_up, crashed)
    await handle_due(store, WATCH)
    assert (await count("interrupted"), await count("waiting")) == (1, upkeep.BATCH + 20)
    await handle_due(store, TIMERS)
    assert await count("waiting") == 20
    await asyncio.gather(handle_due(store, TIMERS), handle_due(other, TIMERS))
    woken = await store.page(Record, Filter(state="queued"), 500)
    assert [len(record.timeline) for record in woken] == [len(woken[0].timeline)] * (upkeep.BATCH + 20)


async def test_a_claim_that_was_taken_over_can_write_nothing(open_store):
    store = await open_store(on_crash="resume")
    await add(store, "1")
    (old,) = await claim(store)
    await store.write(upkeep.give_up, old)
    await store.write(watch)
    (new,) = await claim(store)
    for late in (finish(store, old, "late"), store.write(upkeep.renew, old)):
        with pytest.raises(Fenced):
            await late
    await finish(store, new, "a", "b")
    for text in "ab":
        ((reply, _),), _ = await store.write(sending.claim, send_lane("p/main"), 10)
        assert reply.text == text
        await store.write(sending.record_outcome, reply, "done")
    assert await store.write(sending.claim, send_lane("p/main"), 10) == ([], math.inf)


async def test_history_goes_in_small_batches(open_store):
    store = await open_store(history=0.001)
    await asyncio.gather(*(add(store, "1", str(n), ttl=0.001) for n in range(upkeep.BATCH + 5)))
    for record in await claim(store, 1000):
        await finish(store, record)
    await asyncio.sleep(0.01)
    assert (await store.write(upkeep.purge), len(await store.page(Record, Filter(), 1000))) == (True, 5)
    assert (await store.write(upkeep.purge), await store.page(Record, Filter(), 1000)) == (False, [])


async def test_lists_filter_and_page(store):
    await add(store, "1", "s")
    await finish(store, *await claim(store), "reply")
    await asyncio.sleep(0.01)
    middle = int(time.time() * 1e6)
    for fields in (("2", "s"), ("1", "s2", "p/other"), ("21", "s3", "pq/main")):
        await add(store, *fields)

    async def keys(**where):
        return [view["key"][4:] async for view in Operations(store, "op").messages(Filter(**where))]

    assert await keys() == ["s3|21", "s2|1", "s|2", "s|1"]
    assert await keys(state="done") == await keys(before=middle) == ["s|1"]
    assert await keys(state="queued", channel="p") == ["s2|1", "s|2"]
    assert await keys(channel="p/other") == await keys(message_id="1", since=middle) == ["s2|1"]
    assert await keys(session="p|a|s") == ["s|2", "s|1"]
    assert await keys(needs_person=True) == []
    assert [len(await store.page(StoredReply, Filter(channel=name), 9)) for name in ("p", "p/main", "pq")] == [1, 1, 0]
    assert sum(tally.count for tally in await store.tallies(24) if tally.channel == "p/main") == 2


async def test_an_action_that_another_message_takes_over_is_found_with_that_one(store):
    async def put(tx, record_id):
        tx.put(Action(id="a", seq=1, record_id=record_id, message_key="p|a|s|m", channel="p/main", name="pay"))

    for record_id in (1, 2):
        await store.write(put, record_id)
    assert [len(await store.view(partial(lambda id, tx: tx.owned_by(Action, id), id))) for id in (1, 2)] == [0, 1]


async def test_a_sessions_records_are_found_in_order_whatever_their_state(store):
    await add(store, "1")
    await finish(store, *await claim(store))
    for fields in (("2", "s"), ("3", "other"), ("4", "s")):
        await add(store, *fields)

    async def ids(*limit, session="s", **order):
        found = await store.view(lambda tx: tx.find(Record, "session", f"p|a|{session}", *limit, **order))
        return "".join(record.key[-1] for record in found)

    assert [await ids(), await ids(2), await ids(2, newest=True), await ids(session="none")] == ["124", "12", "42", ""]


async def test_steps_are_found_with_their_message_and_go_when_it_is_done(store):
    await add(store, "1", "s")
    await add(store, "1", "other")
    ours, theirs = await claim(store)

    async def save(tx, claimed, *names, deleted=(), state="begun"):
        made = [Step(id=name, record_id=claimed.id, kind="read", state=state) for name in names]
        await steps.save(tx, await runs.require_lease(tx, claimed), made, deleted)
        return await states(tx, claimed)

    async def states(tx, *records):
        return {step.id: step.state for step in await tx.owned_by(Step, *(record.id for record in records))}

    async def save_and_succeed(tx):
        await save(tx, ours, "b", "d")
        await runs.succeed(tx, await runs.require_lease(tx, ours), [])

    await store.write(save, theirs, "x")
    assert await store.write(save, ours, "a", "b") == {"a": "begun", "b": "begun"}
    assert await store.write(save, ours, "b", "c", deleted=["a"], state="done") == {"b": "done", "c": "done"}
    assert await store.view(lambda tx: states(tx, ours, theirs)) == {"b": "done", "c": "done", "x": "begun"}
    await store.transact(save_and_succeed)
    assert [step.id async for step in store.every(Step)] == ["x"]
    assert await store.view(lambda tx: states(tx, ours, theirs)) == {"x": "begun"}
