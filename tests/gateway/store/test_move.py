"""`gateway store move`."""

import itertools
import uuid

import pytest

from tests.support import child
from tests.support.process import command


@pytest.fixture
def places(shared_postgres, shared_redis, tmp_path):
    return {"sqlite": str(tmp_path / "moved.db"), "postgres": shared_postgres.url, "redis": shared_redis.url}


def own_names():
    name = f"t{uuid.uuid4().hex}"
    return {"postgres": {"schema": name}, "redis": {"prefix": name}}


@pytest.mark.parametrize(
    ("here", "there"), [("sqlite", "postgres"), ("redis", "postgres"), ("postgres", "sqlite"), ("sqlite", "redis")]
)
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
    for delivery in (*sent, web.message("pay global 7", wait=30), web.message("yes", chat="go")):
        await server.deliver(delivery)
    await server.quiet()
    assert (server.effects, len((await web.replies(server, "fi"))[1].data)) == (["charge 7", "went on"], 600000)


async def test_a_move_that_is_killed_at_any_write_goes_on_with_a_waiting_graph(serve, fakes, places, tmp_path):
    agent = {"type": "langgraph", "graph": "tests.support.graph:graph"}
    server = await serve(agent=agent, **own_names())
    for text in ("a", "guide"):
        await server.deliver(fakes.web.message(text, wait=30))
    await server.stop()
    for point in itertools.count():
        setup = [(child.die_at_write, point, tmp_path / "killed")]
        result = await command(
            tmp_path, "store", "move", places["postgres"], "-c", server.path, env=server.env, setup=setup
        )
        if result.code >= 0:
            break
    assert (point > 10, "Moved 1 graph threads" in result.out or "already" in result.err) == (True, True)
    server.config["store"] = places["postgres"]
    await server.start()
    await server.deliver(fakes.web.message("yes"))
    await server.quiet()
    assert (server.effects, await server.states()) == (["transferred"], ["done"] * 3)
