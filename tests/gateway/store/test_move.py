"""`gateway store move`."""

import asyncio
import itertools
import uuid

import pytest

from gateway.config.schema import StoreSettings
from gateway.ledger.tx import Rules
from gateway.model.documents import FORMAT, Record
from gateway.store.base import ARRIVING, LEFT
from gateway.store.factory import make_store
from gateway.store.move import move
from gateway.support.errors import Refused
from tests.support import crashes
from tests.support.process import command
from tests.support.releases import AGENT
from tests.support.waiting import until


@pytest.fixture
def places(shared_postgres, shared_redis, tmp_path):
    return {"sqlite": str(tmp_path / "moved.db"), "postgres": shared_postgres.url, "redis": shared_redis.url}


def own_names():
    name = f"t{uuid.uuid4().hex}"
    return {"postgres": {"schema": name}, "redis": {"prefix": name}}


@pytest.mark.parametrize(
    ("here", "there"), [("sqlite", "postgres"), ("redis", "postgres"), ("postgres", "sqlite"), ("sqlite", "redis")]
)
@pytest.mark.exhaustive(after=1)
async def test_everything_arrives_and_only_the_target_serves(serve, fakes, places, here, there):
    server, web = await serve(store=places[here], **own_names()), fakes.web
    server.open_gate()
    sent = [
        web.message(text, chat=text[:2], wait=30) for text in ("pay global 7", "file a.bin 600000", "raise", "go on")
    ]
    for delivery in sent:
        await server.deliver(delivery)
    assert "stop" in (await server.cli("store", "move", places[there])).err
    before = await server.messages(), await server.actions(), (await server.admin("/api/overview"))["tallies"]
    await server.stop()
    assert "Moved 4 records" in (await server.cli("store", "move", places[there])).out
    assert "already" in (await server.cli("store", "move", places[there])).err
    assert "moved elsewhere" in (await server.cli("store", "move", server.folder / "third.db")).err
    assert "it has been moved" in (await server.cli("serve")).err

    server.config["store"] = places[there]
    await server.start()
    overview = await server.admin("/api/overview")
    assert (await server.messages(), await server.actions(), overview["tallies"]) == before
    assert overview["summary"]["backlog"] == 1
    for delivery in (*sent, web.message("pay global 7", wait=30)):
        await server.deliver(delivery)
    await web.approve(server, "go")
    await server.quiet()
    assert (server.effects, len((await web.replies(server, "fi"))[1].data)) == (["charge 7", "went on"], 600000)


@pytest.mark.parametrize(("here", "there"), [("sqlite", "redis"), ("redis", "postgres"), ("postgres", "sqlite")])
async def test_a_waiting_message_takes_its_journal_along(serve, fakes, places, here, there):
    """Without it, the failed payment would be tried again before the No."""
    agent = {"type": "python", "handler": f"{AGENT}:handle"}
    server = await serve(agent=agent, store=places[here], **own_names())
    await server.deliver(fakes.web.message("try it", wait=30))
    await server.stop()
    assert (await server.cli("store", "move", places[there])).code == 0
    server.config["store"] = places[there]
    server.open_gate("upgraded")
    await server.start()
    await server.deliver(fakes.web.tap((await fakes.web.replies(server))[-1], "No"))
    await server.quiet()
    assert (server.effects, (await fakes.web.replies(server))[-1]) == (["it: fail"], "not paid")


@pytest.mark.exhaustive
async def test_a_move_that_is_killed_at_any_write_goes_on_with_a_waiting_graph(serve, fakes, places, tmp_path):
    agent = {"type": "langgraph", "graph": "tests.support.graph:graph"}
    server = await serve(agent=agent, **own_names())
    for text in ("a", "guide"):
        await server.deliver(fakes.web.message(text, wait=30))
    await server.stop()
    for point in itertools.count():
        setup = [(crashes.die_at_write, point)]
        result = await command(
            tmp_path, "store", "move", places["postgres"], "-c", server.path, env=server.env, setup=setup
        )
        if result.code >= 0:
            break
    assert (point > 10, "of 1 graph threads" in result.out or "already" in result.err) == (True, True)
    server.config["store"] = places["postgres"]
    await server.start()
    await fakes.web.approve(server)
    await server.quiet()
    assert (server.effects, await server.states()) == (["transferred"], ["done"] * 3)


async def test_of_two_moves_at_once_only_one_target_serves_and_it_ends_the_leases(serve, fakes, places, tmp_path):
    server = await serve(store=places["sqlite"])
    await server.deliver(fakes.web.message("block"))
    await until(lambda: server.runs)
    await server.kill()
    stores = [make_store(StoreSettings(store=name), tmp_path, Rules()) for name in ("moved.db", "a.db", "b.db")]
    source, first, second = stores
    for store in stores:
        store.is_moving = True
        await store.open(serve=True)
    with pytest.raises(Refused, match="another move"):
        await move(source, first, lambda: move(source, second, lambda: asyncio.sleep(0)))
    assert [await store.stored_format() for store in stores] == [LEFT, ARRIVING, FORMAT]
    assert [(record.state, record.due) async for record in second.every(Record)] == [("running", 0)]
    await asyncio.gather(*(store.close() for store in stores))


async def test_a_store_behind_a_link_is_restored_there_and_moves_with_its_threads(serve, fakes, places, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "gateway.db").symlink_to(tmp_path / "disk/real.db")
    server = await serve(agent={"type": "langgraph", "graph": "tests.support.graph:graph"})
    await server.deliver(fakes.web.message("a", wait=30))
    await server.stop()
    for words in (("backup", tmp_path / "copy.db"), ("restore", tmp_path / "copy.db"), ("move", places["sqlite"])):
        assert (await server.cli("store", *words)).code == 0
    assert (tmp_path / "gateway.db").is_symlink()
    server.config["store"] = places["sqlite"]
    await server.start()
    await server.deliver(fakes.web.message("b", wait=30))
    assert await fakes.web.replies(server) == ["a", "a+b"]


async def test_a_backup_is_no_target_and_a_store_that_was_left_is_no_backup(serve, fakes, places, tmp_path):
    server, copy = await serve(), tmp_path / "copy.db"
    await server.deliver(fakes.web.message("block"))
    await server.cli("store", "backup", copy)
    await server.kill()
    assert "not empty" in (await server.cli("store", "move", copy)).err
    assert (await server.cli("store", "backup", copy)).code == 0  # it overwrites only a backup
    assert (await server.cli("store", "move", places["sqlite"])).code == 0
    for words in (("backup", copy), ("restore", tmp_path / "gateway.db")):
        assert "sealed" in (await server.cli("store", *words)).err
