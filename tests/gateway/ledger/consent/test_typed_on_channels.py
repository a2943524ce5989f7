"""Typed answers, through real processes and each platform's own format."""

import asyncio
import time

import pytest

from tests.support.process import STOPPABLE
from tests.support.shop import AGAIN, code, openings
from tests.support.waiting import until


async def read_the_question(server):
    await server.quiet()
    await asyncio.sleep(2.1)


@pytest.mark.stores_in_turn
async def test_a_question_holds_no_worker_survives_a_crash_and_repeats_nothing(serve, channel):
    server = await serve(agent={"concurrency": 1})
    await server.deliver(channel.message("approve now"))
    await server.deliver(channel.message("silent", chat="chat2"))
    await server.reaches("waiting", "done")
    await server.quiet()
    await server.crash()
    await read_the_question(server)
    answer = await server.deliver(channel.message("Yes!"))
    await server.deliver(answer)
    await server.reaches("done", "done", "done")
    await server.quiet()
    assert (await channel.replies(server))[1:] == ["Go now?", "approved now"]
    assert (server.effects, "Yes!" in server.runs) == (["went now"], False)


async def test_in_a_group_only_the_asked_sender_answers_and_others_carry_on(serve, fakes):
    server, fake = await serve(), fakes.feishu
    await server.deliver(fake.message("approve now", group=True))
    assert (await fake.sees(2))[1] == '<at user_id="ou_ada"></at>\n\nGo now?\n\nMention me in your answer.'
    await server.deliver(fake.message("yes", group=True, sender="eve"))
    await server.reaches("waiting", "done")
    await server.deliver(fake.message("yes", group=True))
    assert openings((await fake.sees(6))[2:]) == ["re: yes", AGAIN, "checking", "Go now?"]
    await server.deliver(fake.message(f"yes {code(fake.shown[5])}", group=True))
    assert (await fake.sees(7))[6] == "approved now"


async def test_a_yes_from_before_the_question_does_not_answer_it(serve, fakes):
    server, fake = await serve(), fakes.feishu
    await server.deliver(fake.message("late"))
    await server.deliver(fake.message("yes"))  # arrives before the question
    delayed = fake.message("yes", at=time.time() - 5)  # is typed before it, and arrives after
    server.open_gate()
    await fake.sees(2)
    await server.deliver(delayed)
    await server.reaches("waiting", "done", "done")
    assert openings(await fake.sees(3)) == ["Late?", "re: yes", "Late?"]


async def test_a_question_that_has_not_left_cannot_be_answered(serve, fakes):
    server = await serve()
    server.open_gate()
    fakes.whatsapp.script.append((429, {}, {"Retry-After": "600"}))
    await server.deliver(fakes.whatsapp.message("late"))
    await until(lambda: server.events("reply_postponed"))
    await server.deliver(fakes.whatsapp.message("yes"))
    await server.reaches("waiting", "done")
    assert server.runs == ["late", "yes"]


async def test_what_comes_while_the_question_is_being_sent_answers_nothing(serve, fakes):
    server, fake = await serve(), fakes.whatsapp
    fake.script.append(outcome := asyncio.Future())
    await server.deliver(fake.message("price"))
    await until(lambda: fake.sends)
    for text in ("yes", "no"):
        await server.deliver(fake.message(text))
    outcome.set_result(None)
    assert openings(await fake.sees(3)) == ["Pay 10?", "Pay 10?", "re: no"]


async def test_a_question_that_failed_can_be_answered_once_it_is_known_to_have_arrived(serve, fakes):
    server, fake = await serve(), fakes.whatsapp
    await server.deliver(fake.message("price"))
    await read_the_question(server)
    for delivery in (fake.status("failed"), fake.status("delivered"), fake.message("yes")):
        await server.deliver(delivery)
    assert await fake.sees(2) == ["Pay 10?", "paid 10"]


async def test_a_question_that_expired_unsent_is_not_sent_later(configure, fakes):
    server, fake = await configure(agent={"question_timeout": 1}).start(STOPPABLE), fakes.whatsapp
    fake.script.append((429, {}, {"Retry-After": "600"}))
    with server.clock_stopped():
        await server.deliver(fake.message("price"))
        await until(lambda: server.events("reply_postponed"))
    assert await fake.sees(1) == ["not paid"]
    (question,) = await server.actions("--needs-person")
    assert "this question is closed" in (await server.cli("actions", "resolve", question["id"], "--not-done")).err


@pytest.mark.every_store
async def test_a_sender_has_one_open_question_and_each_answer_settles_one(serve, fakes):
    server, fake = await serve(answers={"named_only": True}), fakes.feishu
    for text in ("block", "go A", "go B", "go C"):
        await server.deliver(fake.message(text))
    server.open_gate()
    for name, answer in (("A", "yes"), ("B", "no"), ("C", "yes")):
        await server.quiet()
        question = [text for text in fake.shown if text.startswith("Go")][-1]
        assert question.startswith(f"Go {name}?")
        await server.deliver(fake.message(f"{answer} {code(question)}"))
    await server.reaches(*["done"] * 7)
    assert server.effects == ["went A", "went C"]


async def test_the_same_question_twice_needs_two_answers(serve, fakes):
    server, fake = await serve(), fakes.dingtalk
    for text in ("twice", "Ada", "Bo"):
        last = await server.deliver(fake.message(text))
        await server.quiet()
    assert fake.shown == ["Name?", "Name?", "Ada+Bo"]
    assert fake.sends[-1]["path"].endswith(last.id), "the first reply URL may have expired by now"


@pytest.mark.every_store
async def test_an_unanswered_question_expires_as_a_refusal(configure, fakes):
    server = await configure(agent={"question_timeout": 1}).start(STOPPABLE)
    with server.clock_stopped():
        await server.deliver(fakes.feishu.message("approve now"))
        await fakes.feishu.sees(2)
    assert (await fakes.feishu.sees(3))[2] == "refused now"
    await server.deliver(fakes.feishu.message("yes"))
    assert ((await fakes.feishu.sees(4))[3], server.effects) == ("re: yes", [])


async def test_a_yes_in_another_feishu_topic_leaves_the_question_open(serve, fakes):
    server, fake = await serve(), fakes.feishu
    await server.deliver(fake.message("price", group=True, thread_id="omt_a"))
    await read_the_question(server)
    for count, (text, topic) in enumerate([("好的", "omt_b"), ("好的", "omt_a")], 2):
        await server.deliver(fake.message(text, group=True, thread_id=topic))
        await fake.sees(count)
    assert fake.shown[1:] == ["re: 好的", "paid 10"]


async def test_a_whatsapp_quote_says_which_question_a_yes_is_for(serve, fakes):
    server, fake = await serve(), fakes.whatsapp
    quotes = [{"context": {"id": f"wamid.OUT{number}="}} for number in (0, 2)]
    for count, (text, quote) in enumerate(zip(["go A", "no", "go B", "yes", "yes"], [{}] * 3 + quotes, strict=True), 1):
        await server.deliver(fake.message(text, **quote))
        await fake.sees(count)
        await server.quiet()
    assert openings(fake.shown[2:]) == ["Go B?", "That question is closed.", "approved B"]
