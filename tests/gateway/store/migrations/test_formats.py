"""What a released gateway stored opens, whole, in this one. The files are never edited or made again."""

import asyncio
from typing import get_args

import pytest

from gateway.config.schema import StoreSettings
from gateway.ledger.tx import Rules
from gateway.model.documents import NEW_IN_FORMAT_4, Document, LastWord
from gateway.store.base import TABLES
from gateway.store.factory import make_store
from tests.support import child, crashes
from tests.support.releases import AGENT, leave_halfway, migrate_with_kills, restore
from tests.support.shop import AGAIN, code, openings


async def approve_by_its_code(server, web):
    """No question stands alone across an upgrade."""
    again = (await (await server.post(web.message("yes", chat="b", wait=30))).json())["replies"]
    await server.deliver(web.message(f"yes {code(again[-1])}", chat="b"))


@pytest.mark.stores_in_turn(but="postgres")
@pytest.mark.parametrize("killed_at", [None, 1, 3, 9])
@pytest.mark.exhaustive(after=1)
async def test_format_1_even_if_its_migration_is_killed(configure, fakes, killed_at):
    server, web = configure(), fakes.web
    restore(server, 1)
    if killed_at is not None:
        one_by_one = [
            (child.patch, f"gateway.store.{name}", "BATCH", 1) for name in ("migrations.format1", "redis.migrate")
        ]
        await server.start(*one_by_one, (crashes.die_at_write, killed_at))
        assert not (server.alive or server.events("listening"))
    assert await server.states() == ["done", "waiting", "interrupted", "running", "queued"]
    assert [message["key"] for message in await server.messages("--text", "CH_４２ páy")] == ["web|main|a|paid"]
    assert [(row["outcome"], row["result"]) for row in await server.audit()] == [("done", '"ch_42"'), ("unknown", "")]
    await server.start()
    await server.deliver(web.message("pay global 42", id="paid", chat="a"))
    await server.deliver(web.message("pay global 42", chat="a"))
    for _ in range(2):  # the reply before the question held the time, and now reads otherwise, so it is asked anew
        await approve_by_its_code(server, web)
        await server.quiet()
    assert (await server.cli("actions", "resolve", "web|main|c|unsure", "--done")).code == 0
    await server.reaches("done", "done", "done", "interrupted", *["done"] * 6)
    await server.quiet()
    assert sorted(server.effects) == ["next", "went now"]
    assert await web.replies(server, "a") == ["paid ch_42"] * 2
    assert (await web.replies(server, "b"))[-1] == "approved now"
    assert (await web.replies(server, "d"))[1] == "re: 你好"


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("killed_at", [None, 0, 1, 7, 13])
async def test_format_2_even_if_its_migration_is_killed(configure, fakes, request, killed_at):
    server, web = configure(), fakes.web
    restore(server, 2, request)
    if killed_at is not None:
        await server.start((crashes.die_at_write, killed_at))
        assert not (server.alive or server.events("listening"))
    await check_format_2(server, web)


@pytest.mark.exhaustive
@pytest.mark.every_store
async def test_format_2_even_if_its_migration_is_killed_at_every_write(configure, fakes, request):
    restore(server := configure(), 2, request)
    assert await migrate_with_kills(server) > 20
    await check_format_2(server, fakes.web)


@pytest.mark.stores_in_turn
@pytest.mark.parametrize(
    "stage", [1, 3, 5, *(pytest.param(stage, marks=pytest.mark.exhaustive) for stage in (0, 2, 4, 7, 8))]
)
async def test_format_2_whose_migration_the_last_release_left_halfway(configure, fakes, request, releases, stage):
    restore(server := configure(), 2, request)
    await leave_halfway(releases[3], server, stage)
    await server.start((crashes.die_at_write, 1))
    await check_format_2(server, fakes.web)


async def check_format_2(server, web):
    stores = [make_store(StoreSettings(**server.store), server.folder, Rules()) for _ in range(2)]
    for store in stores:
        await store.open(serve=False)
    await asyncio.gather(*(store.upgrade() for store in stores[: 1 if server.store["store"] == "gateway.db" else 2]))
    assert [word.open_questions async for word in store.every(LastWord)] == [1]
    kinds = {kind.__name__ for kind in TABLES if [item async for item in store.every(kind)]}
    for store in stores:
        await store.close()
    new_since = {"UsedCredential", "Streak", "Listener", "Outage", *(kind.__name__ for kind in NEW_IN_FORMAT_4)}
    assert kinds == {kind.__name__ for kind in get_args(Document)} - new_since
    states = ["done", "done", "done", "done", "waiting", "interrupted", "running", "queued"]
    assert await server.states() == states
    assert [message["key"] for message in await server.messages("--text", "你好")] == ["web|main|d|next"]
    assert [message["key"] for message in await server.messages("--text", "CH_４２ páy")] == ["web|main|a|paid"]
    assert [(row["outcome"], row["result"]) for row in await server.audit()] == [("done", '"ch_42"'), ("unknown", "")]

    await server.start()
    await server.deliver(web.message("pay global 42", id="paid", chat="a"))
    for text, chat in (("pay global 42", "a"), ("remember more", "e")):
        await server.deliver(web.message(text, chat=chat))
    await approve_by_its_code(server, web)
    assert (await server.cli("actions", "resolve", "web|main|c|unsure", "--done")).code == 0
    await server.reaches(*["done"] * 6, "interrupted", *["done"] * 5)
    await server.quiet()
    assert sorted(server.effects) == ["next", "went now"]
    assert await web.replies(server, "a") == ["paid ch_42"] * 2
    assert openings(await web.replies(server, "b")) == [
        "checking",
        "Go now?",
        AGAIN,
        "checking",
        "Go now?",
        "approved now",
    ]
    assert (await web.replies(server, "d"))[1] == "re: 你好"
    remembered = await web.replies(server, "e")
    assert (remembered[1].data, remembered[-1]) == (b"this", "after 2")


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("is_killed", [False, True])
async def test_format_3_even_if_its_migration_is_killed_at_every_write(configure, fakes, request, is_killed):
    """It was stored by a gateway that was killed with a message in every state, and holds every kind of document."""
    server, web = configure(agent={"type": "python", "handler": f"{AGENT}:frozen"}, history="3650d"), fakes.web
    server.env["XDG_STATE_HOME"] = str(server.folder)  # another test's copy has left marks under the same identity
    restore(server, 3, request)
    if is_killed:
        assert await migrate_with_kills(server) > 8
    store = make_store(StoreSettings(**server.store), server.folder, Rules())
    await store.open(serve=False)
    await store.upgrade()
    empty = [kind.__name__ for kind in TABLES if not [item async for item in store.every(kind)]]
    await store.close()
    assert empty == sorted(kind.__name__ for kind in NEW_IN_FORMAT_4)
    assert await server.states() == [*["done"] * 7, "waiting", "interrupted", "failed", "waiting", "running", "queued"]
    trail = [(row["kind"], row["name"], row["outcome"]) for row in (await server.cli("audit", "--json")).rows]
    assert {("action", "charge", "done"), ("action", "risky", "unknown"), ("change", "dismiss", "done")} < {*trail}
    assert [outcome for kind, _, outcome in trail if kind == "decision"] == ["approved"]

    await server.start()
    await server.deliver(web.message("pay global 42", id="paid", chat="a"))
    await server.deliver(web.message("pay global 42", chat="a"))
    await web.approve(server, "b")
    assert (await server.cli("actions", "resolve", "web|main|c|unsure", "--done")).code == 0
    await server.reaches(*["done"] * 9, "failed", "done", "interrupted", *["done"] * 3)
    await server.quiet()
    assert sorted(server.effects) == ["after", "next", "went now"]
    assert await web.replies(server, "a") == ["paid ch_42"] * 2
    assert [(await web.replies(server, chat))[-1] for chat in "bnd"] == ["approved now", "awake", "re: 你好"]
    assert (await web.replies(server, "e"))[1].data == b"this"
    assert not server.events("store_rewound")


@pytest.mark.every_store
async def test_a_backup_from_before_the_upgrade_is_noticed_when_it_is_put_back(configure, fakes, request):
    server = configure()
    for _ in range(2):
        for file in server.folder.glob("gateway.db*"):
            file.unlink()
        if schema := server.config.get("postgres", {}).get("schema"):
            request.getfixturevalue("shared_postgres").sql(f"DROP SCHEMA IF EXISTS {schema} CASCADE")
        if prefix := server.config.get("redis", {}).get("prefix"):
            request.getfixturevalue("shared_redis").replace(prefix, {})
        restore(server, 2, request)
        await server.start()
        await server.deliver(fakes.web.message("hi", wait=30))
        await server.quiet()
        await server.stop()
    assert (len(server.events("store_rewound")), server.runs.count("你好")) == (1, 1)
