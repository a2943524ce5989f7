"""Recalls and edits."""

import asyncio
import itertools

import pytest

from gateway.support.errors import Refused
from tests.support.waiting import until

pytestmark = pytest.mark.every_store


async def handle(message, run):
    return str(await run.approve("Pay?")) if message.text == "pay" else f"re: {message.text}"


@pytest.fixture
async def chat(world):
    return await world(handle)


async def test_in_any_order_the_latest_edit_runs_and_a_recalled_message_does_not(chat):
    for recalled, order in itertools.product([False, True], itertools.permutations(range(3))):
        original = chat.type("old")
        chat.clock.now += 1
        first = chat.type("first", edits=original.id)
        chat.clock.now += 1
        last = chat.type("", recalls=original.id) if recalled else chat.type("last", edits=original.id)
        for index in order * 2:
            await chat.deliver((original, first, last)[index])
        await chat.work()
        assert (await chat.operations.show(original.key))["state"] == ("cancelled" if recalled else "done")
    assert (chat.texts, len(await chat.messages())) == (["re: last"] * 6, 36)


async def test_what_has_run_is_not_undone_or_run_again(chat):
    await chat.say("hi")
    assert await chat.say("changed", edits="in0") == await chat.say("", recalls="in0") == []
    assert await chat.states() == ["done"] * 3


async def test_a_recall_closes_its_question_and_lets_the_next_be_asked(chat):
    for _ in range(2):
        await chat.deliver(chat.type("pay"))
    await chat.work()
    assert await chat.say("", recalls="in0") == ["Pay?"]
    assert await chat.say("yes", quoted_id="out0") == ["re: yes"]
    assert await chat.say("yes", quoted_id="out1") == ["True"]
    assert (await chat.states())[:2] == ["cancelled", "done"]


async def test_a_message_recalled_while_it_runs_asks_nothing(world):
    async def slow(message, run):
        await chat.deliver(chat.type("", recalls=message.id))
        return await handle(message, run)

    chat = await world(slow)
    assert (await chat.say("pay"), await chat.states()) == ([], ["cancelled", "done"])


async def test_a_yes_that_is_recalled_before_it_is_acted_on_does_not_count(chat):
    await chat.say("pay")
    yes = await chat.deliver(chat.type("yes"))
    assert await chat.say("", recalls=yes.id) == ["Pay?"]


async def test_nobody_changes_anothers_message_and_a_lone_edit_never_runs(chat):
    early = chat.type("mine too")
    for message in (chat.type("forged", sender="eve", edits=early.id), early, chat.type("mine")):
        await chat.deliver(message)
    assert await chat.say("forged", sender="eve", edits=message.id) == ["re: mine too", "re: mine"]
    assert await chat.say("lone", edits="lost") == []
    with pytest.raises(Refused):
        await chat.operations.change_message("retry", "lost")


@pytest.mark.every_store(but="redis")  # there, no two messages of a session share a commit
async def test_one_that_comes_together_with_its_message_is_in_time(chat):
    chat.gateway.start()
    for change in ("recalls", "edits"):
        original = chat.type("old")
        await asyncio.gather(chat.deliver(original), chat.deliver(chat.type("new", **{change: original.id})))
    await until(lambda: chat.texts)
    await chat.gateway.stop()
    assert chat.texts == ["re: new"]
