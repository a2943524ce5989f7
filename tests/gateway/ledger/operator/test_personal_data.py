"""A person's id and words are in no log line, and in no byte of the store after `erase` or `history`."""

import pytest
import structlog

from gateway import Never, NotDone
from gateway.admin.erasure import Person
from gateway.ledger.operator import upkeep
from gateway.model.documents import Operator, StoreOrigin, conversation_id
from gateway.store.base import START
from gateway.support.jsonio import encode
from tests.support.shop import code
from tests.support.world import World

ADA, BOSS, DAY = "15550100111", "15550100222", 86400


async def handler(message, run):
    async def charge():
        raise NotDone(message.text)

    if message.text.startswith("pay"):
        await run.once("charge", charge, key="order-7", scope="global")
    if message.text.startswith("refund"):
        await run.ask("Why?", by=[BOSS, "cfo"], key=message.text)
    if message.text == "direct":
        await run.approve("Refund?", to=f"chat/main:user:+{BOSS}")
    return f"start {await run.fresh_start(own=True)}"


async def stored(world):
    assert await world.store.scrub() == ""
    return b"".join(file.read_bytes() for file in world.store.path.parent.glob("gateway.db*")).decode("latin-1")


async def erase(world, id):
    person = await Person.find(world.store, id)
    await person.stop_runs(world.store, Operator("op"))
    await person.erase(world.store, Operator("op"))


async def wait(world, days):
    world.clock.now += days * DAY
    await world.store.write(upkeep.purge)


@pytest.mark.parametrize("ending", ["erase", "history"])
async def test_a_fresh_start_outlasts_its_senders_id(tmp_path, ending):
    async with World(tmp_path, handler) as world:
        world.store.rules.accounts["chat/main"].commands = {"/new": "new"}
        await world.say("/new", sender=ADA)
        start = await world.say("hi", sender=ADA)
        assert start != ["start 0"] and ADA in await stored(world)
        await (erase(world, ADA) if ending == "erase" else wait(world, 8))
        assert ADA not in await stored(world)
        assert [await world.say("hi", sender=sender) for sender in (ADA, "bo")] == [start, ["start 0"]]


async def test_a_fresh_start_of_format_2_loses_its_senders_id_and_still_holds(tmp_path):
    async def store_as_format_2(tx):
        old = {"id": conversation_id("chat|a|s", ""), "fresh_starts": {ADA: [7]}}
        tx.sql("INSERT INTO conversations (id, doc) VALUES (?, ?)", (old["id"], encode(old)))
        tx.put(StoreOrigin(migration=(0, START)))

    async with World(tmp_path, handler) as world:
        await world.store.transact(store_as_format_2)
    async with World(tmp_path, handler) as world:
        assert ADA not in await stored(world)
        assert await world.say("hi", sender=ADA) == ["start 7"]


async def test_erasing_takes_a_persons_words_from_errors_and_from_the_keys_of_questions(tmp_path):
    async with World(tmp_path, handler) as world:
        for text in ("pay SECRET", "refund SECRET"):
            await world.say(text, sender=ADA, group=True)
        await erase(world, ADA)
        left = await stored(world)
        assert ["SECRET" in left, ADA in left, "order-7" in left] == [False, False, True]


@pytest.mark.parametrize("answerer", [BOSS, "cfo"])
async def test_erasing_an_approver_takes_them_from_someone_elses_message(tmp_path, answerer):
    async with World(tmp_path, handler) as world:
        asked = await world.say("refund", sender=ADA, group=True)
        await world.say(f"#{code(asked[-1])} SECRET", sender=answerer, group=True)
        assert await world.states() == ["done", "done"]
        await erase(world, BOSS)
        left = await stored(world)
        assert [BOSS in left, "SECRET" in left, ADA in left] == [False, answerer != BOSS, True]


async def test_a_turned_away_sender_is_not_kept_for_longer_because_another_came(tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.ledger.inbox.strangers.BUCKETS", 1)
    async with World(tmp_path, handler, account={"allow_from": ["bo"]}) as world:
        for sender in (ADA, BOSS):
            await world.say("hi", sender=sender)
            await wait(world, 4)
        left = await stored(world)
        assert [ADA in left, BOSS in left] == [False, True]
        await wait(world, 4)
        assert BOSS not in await stored(world)


async def test_an_approver_is_in_the_timeline_and_in_no_reason_or_log_line(tmp_path):
    async with World(tmp_path, handler) as world:
        with structlog.testing.capture_logs() as lines:
            await world.say("direct", sender=ADA)
            (waiting,) = await world.messages()
            world.refuse = lambda text: Never(f"+{BOSS} is not a user") if "Refund" in text else None
            await world.say("direct", sender="bo")
        assert "is not a user" in str(lines) and BOSS not in str([lines, waiting])
        assert f"for {BOSS} to answer" in str(await world.operations.show(waiting["id"]))
