"""Who is told when a hand-over ends early: by an operator's cancel, an erasure, crashes or a restore."""

import pytest

from gateway.ledger.operator import erasure, upkeep
from gateway.model.documents import Operator, Profile, StoredReply
from gateway.runtime.relay import Relay
from gateway.store.base import TABLES
from tests.gateway.runtime.test_desk import BACK, CALLED, DESK, open_shop  # noqa: F401
from tests.support.desk import passed_on

ENDED = "A hand-over has ended early. The bot has that conversation again."
IN_GROUP = {"session_key": "club", "group": True, "route": {"to": "club", "thread": ""}}


@pytest.fixture
async def chat(world):
    async def answer(message, run):
        return "bot"

    return await world(answer, account={"desk": {"to": "chat/main:chat:desk", "by": ["bo"]}})


def shown_to(chat, place):
    return [shown.text for shown in chat.shown if shown.to == place]


async def cancel(chat):
    (relay,) = await chat.messages(state="waiting")
    await chat.operations.change_message("cancel", relay["id"])


async def stored(store):
    return str([item for kind in TABLES if kind is not Profile async for item in store.every(kind)])


@pytest.mark.every_store
async def test_the_desk_is_told_whose_hand_over_was_cancelled_and_an_erasure_removes_that_name(chat):
    await chat.say("/human", sender="zelda", sender_name="Zelda Z")
    await cancel(chat)
    await chat.work()
    assert shown_to(chat, "desk")[1:] == [f"{ENDED}\n\n**Handed over:** `Zelda Z` `chat/main:user:zelda`"]
    assert shown_to(chat, "zelda") == [CALLED, BACK]
    await chat.erase("zelda")
    await chat.work()
    assert "zelda" not in (await stored(chat.store)).lower() and len(shown_to(chat, "desk")) == 2


@pytest.mark.every_store
async def test_erasing_the_member_who_called_a_person_is_told_to_the_group_and_the_desk_without_a_name(chat):
    await chat.say("/human", sender="zelda", sender_name="Zelda Z", **IN_GROUP)
    await chat.say("me too", sender="eve", **IN_GROUP)
    for _ in "ab":  # nothing is sent until the erasure is over
        await chat.erase("zelda")
    await chat.work()
    assert (shown_to(chat, "club"), shown_to(chat, "desk")[2:]) == ([CALLED, BACK], [ENDED])
    assert "zelda" not in (await stored(chat.store)).lower()
    assert await chat.say("hello", sender="eve", **IN_GROUP) == ["bot"]


async def test_the_desk_is_told_of_an_erasure_that_finds_the_hand_over_at_work(chat, monkeypatch):
    async def stopped_meanwhile(relay):
        await chat.store.write(erasure.stop, relay._lease.item.id, Operator("op"))
        await work(relay)

    await chat.say("/human", sender="zelda")
    work = Relay.work
    monkeypatch.setattr(Relay, "work", stopped_meanwhile)
    await chat.say("my lamp", sender="zelda")
    assert shown_to(chat, "desk")[2:] == [ENDED]


@pytest.mark.every_store
async def test_the_desk_is_told_of_a_hand_over_that_three_crashes_have_ended(chat, monkeypatch):
    async def crashes(relay):
        await chat.store.write(upkeep.give_up, relay._lease.item)

    await chat.say("/human", sender="zelda")
    monkeypatch.setattr(Relay, "work", crashes)
    await chat.say("my lamp", sender="zelda")
    assert shown_to(chat, "desk")[1:] == [f"{ENDED}\n\n**Handed over:** `chat/main:user:zelda`"]
    assert shown_to(chat, "zelda")[-1] == BACK


async def test_a_desk_that_has_not_heard_of_a_hand_over_is_not_told_of_its_end(chat):
    await chat.deliver(chat.type("/human"))
    await cancel(chat)
    await chat.work()
    assert chat.texts == [CALLED, BACK]


async def test_a_restore_says_nothing_at_the_desk_and_leaves_nothing_to_be_said(chat):
    await chat.say("/human")
    await chat.restore()
    await chat.work()
    assert len(shown_to(chat, "desk")) == 1
    assert [reply.state async for reply in chat.store.every(StoredReply) if reply.kind == "desk"] == ["done"]


async def test_an_erasure_is_told_in_the_desks_thread_and_no_route_keeps_a_members_id(open_shop, fakes):  # noqa: F811
    shop = await open_shop(dingtalk={"desk": DESK})
    await shop.deliver(fakes.dingtalk.message("/human", chat="club", sender="zelda", group=True))
    assert (await shop.server.cli("erase", "--sender", "zelda", "--yes")).code == 0
    await passed_on(shop.server)
    card, ended = shop.desk.shown
    assert (ended, ended.thread, fakes.dingtalk.shown) == (ENDED, card.id, [CALLED, BACK])
    async with shop.server._reader() as reader:
        assert "zelda" not in (await stored(reader._store)).lower()
