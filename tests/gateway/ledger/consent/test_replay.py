"""What a handler shows before a question must be the same on every entry."""

import asyncio
from functools import partial

import pytest

from gateway import Receipt, Unknown
from gateway.runtime.arguments import QuestionOptions
from gateway.runtime.remote import RemoteRun
from tests.support.shop import name, openings


async def interrupted(chat):
    """The reason."""
    (message,) = await chat.messages(state="interrupted")
    assert "run.read" in message["reason"]
    return message["reason"]


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("text", ["bill", "keyed", "child", "impatient"])
async def test_a_yes_covers_the_replies_shown_with_it(chat, shop, text):
    await chat.say(text)
    shop.prices["A"] = 900
    assert await name(chat) == ["A is 900", "Pay it?"]
    shop.prices["A"] = 5
    assert await name(chat) == ["A is 5", "Pay it?"]
    assert await name(chat) == ["paid"]


@pytest.mark.parametrize(("text", "cause"), [("pay", "its text"), ("keyed", "a reply before it"), ("child", "a reply")])
async def test_a_question_that_keeps_changing_is_interrupted_after_two_repeats(chat, shop, text, cause):
    await chat.say(text)
    for _ in range(3):
        shop.prices["A"] += 1
        await name(chat)
    assert cause in await interrupted(chat)
    assert sum(text.startswith("Pay") for text in chat.texts) == 3
    assert (await chat.retry())[-1].startswith("Pay")
    assert await name(chat) == ["paid"]


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("text", ["address", "audited"])
async def test_an_earlier_question_that_has_changed_interrupts_at_once(chat, shop, text):
    for said in (text, "yes"):
        await chat.say(said)
    shop.prices["A"] = 900
    await chat.say("home")
    assert "900" in await interrupted(chat)
    assert ([text[-3:] for text in openings(await chat.retry())], shop.paid) == (["900", "it?"], [])


@pytest.mark.parametrize("now", [["5"], ["900", "A"], ["A", "5", "5"]])
async def test_replies_that_go_come_twice_or_change_places_are_a_change(world, now):
    lines = ["A", "5"]

    async def handler(message, run):
        for line in lines:
            await run.reply(line)
        return str(await run.approve("Pay it?"))

    chat = await world(handler)
    await chat.say("pay")
    lines[:] = now
    assert (await name(chat))[-len(now) - 1 :] == [*now, "Pay it?"]


async def test_a_reply_from_inside_an_action_is_not_missed_on_the_next_entry(world):
    async def handler(message, run):
        await run.once("look", lambda: run.reply("Let me check."), idempotent=True)
        return str(await run.approve("Pay it?"))

    chat = await world(handler)
    assert [await chat.say(text) for text in ("pay", "yes")] == [["Let me check.", "Pay it?"], ["True"]]


async def test_a_list_that_shrinks_does_not_hand_one_invoices_yes_to_the_next(chat, shop):
    await chat.say("all")
    for answer in ("yes", "no"):
        await name(chat, answer)
    assert (shop.paid, "the reply 'A', but the handler came to the reply 'B'" in await interrupted(chat)) == (
        ["A"],
        True,
    )
    assert openings(await chat.retry()) == ["B", "Pay it?"]
    await name(chat)
    assert (shop.paid, (await chat.states())[0]) == (["A", "B"], "done")


async def test_an_answer_that_the_handler_no_longer_comes_to_does_not_vanish(chat, shop):
    await chat.say("all")
    shop.prices.clear()
    await name(chat)
    assert "the question 'Pay it?', but the handler ended" in await interrupted(chat)


@pytest.mark.parametrize("text", ["mail", "draft"])
async def test_an_action_renamed_before_a_question_is_not_run_again(chat, shop, text):
    await chat.say(text)
    shop.mail = "send_mail"
    await chat.say("yes")
    assert (shop.paid, (await chat.states())[0]) == (["mail"] * (text == "mail"), "interrupted")


async def test_questions_from_sibling_tasks_each_follow_their_own_reply(chat, shop):
    assert (await chat.say("together"))[-2:] == ["A", "Pay it?"]
    assert await name(chat, "no") == ["B", "Pay it?"]
    await name(chat)
    assert (shop.paid, (await chat.states())[0]) == (["B"], "done")


@pytest.mark.parametrize(("text", "questions", "end"), [("crowd", 6, "6"), ("both", 2, "Pay 5000?")])
async def test_sound_handlers_are_asked_each_question_once(chat, text, questions, end):
    await chat.say(text)
    for _ in range(questions):
        await name(chat)
    said = openings(chat.texts)
    assert (sum(text.endswith("?") for text in said), said[-1], (await chat.states())[0]) == (questions, end, "done")


async def test_a_reply_with_new_text_is_sent_on_a_retry(chat, shop):
    await chat.say("issue")
    shop.paid.append("card")
    assert await chat.retry() == ["issued"]


async def test_an_earlier_yes_to_a_child_task_lets_the_handler_start_no_new_action(world):
    async def handler(message, run):
        for item in [item for item in "AB" if item not in paid]:
            await run.reply(item)
            if all(await asyncio.gather(run.approve("Pay it?"))):
                await run.once("pay", partial(paid.append, item), key=item, scope="global")

    paid, chat = [], await world(handler)
    await chat.say("go")
    await name(chat)
    await name(chat, "no")
    assert paid == ["A"] and "the reply 'B'" in await interrupted(chat)


async def test_a_reply_from_inside_an_action_is_shown_again_with_a_question_that_is_asked_anew(world):
    async def handler(message, run):
        async def quote():
            await run.reply("It is 900")

        await run.once("quote", quote)
        return str(await run.approve("Pay it?"))

    chat, faults = await world(handler), [Unknown("cut")]
    chat.refuse = lambda text: faults.pop() if faults else None
    await chat.say("go")
    chat.clock.now += 60
    await chat.work()
    assert [await name(chat), await name(chat)] == [["It is 900", "Pay it?"], ["True"]]


async def test_a_yes_falls_if_a_reply_that_it_covered_is_then_reported_undelivered(chat):
    await chat.say("bill")
    await chat.deliver(chat.type("yes", quoted_id=chat.shown[1].id))
    await chat.deliver(Receipt(status="failed", platform_id=chat.shown[0].id))
    await chat.work()
    assert "turned out undelivered" in (await chat.messages(state="interrupted"))[0]["reason"]


async def test_a_reply_before_a_hand_over_is_covered_by_a_question_over_http(world, shop):
    async def handler(message, run):
        await run.reply(f"It is {shop.prices['A']}", key="price")
        tokens.append((run.record_id, await run.hand_over(600)))
        run.leave_pending()

    async def ask():
        remote = await RemoteRun.load(chat.store, chat.gateway.served, *tokens[-1])
        answer = await remote.on_question("Pay it?", True, QuestionOptions("q"))
        await chat.work()
        return answer

    tokens, chat = [], await world(handler)
    await chat.say("go")
    await ask()
    shop.prices["A"] = 900
    await name(chat)
    assert (await ask(), openings(chat.texts[-2:])) == ({"waiting": True}, ["It is 900", "Pay it?"])
