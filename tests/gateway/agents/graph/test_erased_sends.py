"""A send that was copied into someone else's thread goes when its author or its addressee is erased."""

import asyncio
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, TypedDict

import psycopg
import pytest
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Overwrite, Send
from pydantic import BaseModel

from gateway.agents.graph import rows
from gateway.agents.graph.sends import ERASED, as_turns, erase_copies
from gateway.ledger.inbox.conversations import NO_MESSAGE, Sent
from gateway.ledger.operator import erasure
from gateway.model.documents import Body, GraphThread, StoredReply
from tests.support import newsroom, releases
from tests.support.crashes import die_after_rewrites
from tests.support.process import command
from tests.support.waiting import until

TEAM, GONE = "web/main:chat:team", "(this message was erased.)"


def agent(name="graph"):
    return {"type": "langgraph", "graph": f"{newsroom.__file__}:{name}"}


class Team:
    """Ada and Cy send news to a group, where Bo talks to the bot."""

    def __init__(self, server, web):
        self.server, self.web = server, web

    async def tell(self, sender, news):
        await self.server.deliver(self.web.message(f"tell {TEAM} {news}", chat=sender, wait=30))
        await until(lambda: self._shows(news))

    async def _shows(self, text):
        return text in await self.web.replies(self.server, "team")

    async def say(self, text, **more):
        await self.server.deliver(self.web.message(text, chat="team", sender="bo", group=True, wait=30, **more))
        return (await self.web.replies(self.server, "team"))[-1]

    async def approve(self):
        question = (await self.web.replies(self.server, "team"))[-1]
        await self.say("Yes", choice=question.buttons["Yes"])
        await self.server.quiet()
        return (await self.web.replies(self.server, "team"))[-1]

    async def erase(self, id="ada"):
        result = await self.server.cli("erase", "--sender", id, "--yes")
        assert "Erased" in result.out and "thread" not in result.err, result.err

    def checkpoints(self):
        """Every byte that the checkpointer holds."""
        if "postgres" in (config := self.server.config):
            schema = config["postgres"]["schema"]
            with psycopg.connect(config["store"]) as db:
                query = f"SELECT blob FROM {schema}.checkpoint_blobs UNION SELECT blob FROM {schema}.checkpoint_writes"
                return b"".join(blob or b"" for (blob,) in db.execute(query))
        if (own := self.server.folder / "own.db").exists():
            with closing(sqlite3.connect(own)) as db:
                query = "SELECT checkpoint FROM checkpoints UNION SELECT value FROM writes"
                return b"".join(blob for (blob,) in db.execute(query))
        return b"".join(file.read_bytes() for file in self.server.folder.glob("gateway-checkpoints.db*"))


@pytest.fixture
def team_with(serve, fakes):
    async def team_with(name="graph"):
        team = Team(await serve(agent=agent(name)), fakes.web)
        await team.tell("ada", "SECRET")
        await team.tell("cy", "lunch")
        await team.say("hi")
        assert b"SECRET" in team.checkpoints()
        return team

    return team_with


@pytest.mark.every_store
async def test_it_goes_from_every_checkpoint_and_a_waiting_turn_carries_on(team_with, new_store):
    team = await team_with("with_own_file" if "redis" in new_store() else "graph")
    await team.say("ask")
    await team.erase()
    assert b"SECRET" not in team.checkpoints()
    assert await team.approve() == f"held: {GONE}, lunch, hi, ask"
    assert await team.say("more") == f"held: {GONE}, lunch, hi, ask, more"


async def test_it_goes_with_its_addressee(team_with):
    team = await team_with()
    await team.server.send("web/main:user:team", "PRIVATE", "key", wait=30)
    await team.say("so")
    await team.erase("team")
    assert b"PRIVATE" not in team.checkpoints()
    assert await team.say("more") == f"held: secret, lunch, hi, {GONE}, so, more"


async def test_it_goes_though_the_graph_is_no_longer_configured(team_with):
    team = await team_with()
    team.server.config["agent"] = {"type": "echo"}
    team.server.save()
    await team.erase()
    assert b"SECRET" not in team.checkpoints()


async def test_its_author_is_known_after_the_store_has_deleted_the_send(team_with):
    team = await team_with()
    await team.server.quiet()
    async with team.server._reader() as reader:
        for kind in (StoredReply, Body):
            for item in [item async for item in reader._store.every(kind)]:
                await reader._store.write(erasure.delete, kind, item.id)
    await team.erase()
    assert b"SECRET" not in team.checkpoints()
    assert await team.say("more") == f"held: {GONE}, lunch, hi, more"


@pytest.mark.every_store(but="redis")
async def test_a_running_turn_does_not_write_it_back(team_with, tmp_path):
    team = await team_with()
    slow = asyncio.create_task(team.say("slow"))
    await until((tmp_path / "began").exists)
    erasing = asyncio.create_task(team.erase())
    await asyncio.wait([erasing], timeout=2)
    team.server.open_gate()
    await asyncio.gather(slow, erasing)
    assert b"SECRET" not in team.checkpoints()
    assert await team.say("more") == f"held: {GONE}, lunch, hi, slow, more"


@pytest.mark.stores_in_turn(but="redis")
@pytest.mark.parametrize("rewritten", [0, 1, 5])
async def test_a_kill_loses_nothing_and_a_second_run_finishes(team_with, tmp_path, rewritten):
    team = await team_with()
    await team.say("ask")
    arguments = ("erase", "-c", team.server.path, "--sender", "ada", "--yes")
    killed = await command(tmp_path, *arguments, env=team.server.env, setup=[(die_after_rewrites, rewritten)])
    assert (killed.code, b"SECRET" in team.checkpoints()) == (-signal.SIGKILL, True)
    assert (await team.approve()).endswith(", lunch, hi, ask")
    await team.erase()
    assert b"SECRET" not in team.checkpoints()
    assert await team.say("more") == f"held: {GONE}, lunch, hi, ask, more"


async def test_a_checkpointer_that_cannot_be_rewritten_is_reported_and_left_whole(team_with):
    team = await team_with("with_unknown_saver")
    result = await team.server.cli("erase", "--sender", "ada", "--yes")
    assert (result.code, "web|main|team|bo" in result.err) == (1, True)
    assert await team.say("more") == "held: secret, lunch, hi, more"


@pytest.mark.every_store(but="redis")
async def test_it_goes_from_a_thread_in_which_the_last_release_joined_it_with_others(configure, fakes, tmp_path):
    try:
        releases.unpack_release(3, tmp_path / "release")
    except subprocess.CalledProcessError:
        pytest.skip("this clone does not hold the earlier releases")
    team = Team(server := configure(agent=agent()), fakes.web)
    serve = [sys.executable, "-m", "gateway", "serve", "-c", server.path]
    with server.log_path.open("a") as log:
        old = subprocess.Popen(serve, cwd=tmp_path / "release", env=os.environ | server.env, stderr=log)
    try:
        await until(lambda: server.events("listening"))
        for sender, news in (("cy", "lunch"), ("ada", "SECRET\n\nSECRET too"), ("di", "tea")):
            await team.tell(sender, news)
        assert await team.say("hi") == "held: lunch\n\nsecret\n\nsecret too\n\ntea, hi"
    finally:
        old.terminate()
        old.wait()
    await server.start()
    await team.say("ask")
    await team.erase()
    assert b"SECRET" not in team.checkpoints()
    assert await team.approve() == "held: lunch\n\ntea, hi, ask"
    await team.erase("cy")
    assert await team.say("more") == "held: tea, hi, ask, more"


class AsDeltas(TypedDict):
    messages: Annotated[
        list, DeltaChannel(lambda old, writes: [*old, *(one for new in writes for one in new)], snapshot_frequency=1)
    ]


class AsModel(BaseModel):
    messages: Annotated[list, add_messages]


@dataclass
class AsDataclass:
    messages: Annotated[list, add_messages]


@pytest.mark.parametrize("write", [list, Overwrite])
@pytest.mark.parametrize("state", [MessagesState, AsDeltas, AsModel, AsDataclass])
async def test_it_goes_from_a_state_of_any_shape(world, state, write):
    store, thread = (await world(None)).store, GraphThread("chat|a|team|bo", "", sends={"kept": None})
    config = {"configurable": {"thread_id": thread.id}}
    builder = StateGraph(state).add_node("last", lambda state: {}).add_node("first", lambda state: {})
    builder.add_edge(START, "first").add_conditional_edges("first", lambda state: Send("last", state))
    async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
        graph, sent = builder.compile(saver), as_turns([Sent(1, "erased", "SECRET"), Sent(2, "kept", "lunch")])
        await graph.ainvoke({"messages": write(sent)}, config)
        assert await erase_copies(store, saver, [thread]) == ""
        assert b"SECRET" not in b"".join(row.value[1] for row in await rows.read(saver, thread.id))
        held = (await graph.aget_state(config)).values["messages"]
    assert [message.text for message in held] == [NO_MESSAGE, ERASED, NO_MESSAGE, "lunch"]
