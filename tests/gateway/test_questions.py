"""`run.ask` and `run.approve`."""

import asyncio
import time

import pytest

from tests.support.waiting import until

pytestmark = pytest.mark.every_store


async def test_a_question_holds_no_worker_survives_a_crash_and_repeats_nothing(serve, channel):
    server = await serve(agent={"concurrency": 1})
    await server.deliver(channel.message("approve now"))
    await server.deliver(channel.message("silent", chat="chat2"))
    await server.reaches("waiting", "done")
    await server.quiet()
    await server.crash()
    answer = await server.deliver(channel.message("Yes!"))
    await server.deliver(answer)
    await server.reaches("done", "done", "done")
    await server.quiet()
    assert (await channel.replies(server))[1:] == ["Go now?", "approved now"]
    assert (server.effects, "Yes!" in server.runs) == (["went now"], False)


async def test_other_text_counts_as_no_and_then_runs_as_a_message(serve, fakes):
    server = await serve()
    await server.deliver(fakes.feishu.message("approve now"))
    await fakes.feishu.sees(2)
    await server.deliver(fakes.feishu.message("what time is it"))
    assert (await fakes.feishu.sees(4))[2:] == ["refused now", "re: what time is it"]
    assert server.effects == []


async def test_in_a_group_only_the_asked_sender_answers_and_others_carry_on(serve, fakes):
    server, fake = await serve(), fakes.feishu
    await server.deliver(fake.message("approve now", group=True))
    assert (await fake.sees(2))[1] == "Go now?\n\nMention me in your answer."
    await server.deliver(fake.message("yes", group=True, sender="eve"))
    await server.reaches("waiting", "done")
    await server.deliver(fake.message("yes", group=True))
    assert (await fake.sees(4))[2:] == ["re: yes", "approved now"]


async def test_a_yes_from_before_the_question_does_not_answer_it(serve, fakes):
    server, fake = await serve(), fakes.feishu
    await server.deliver(fake.message("late"))
    await server.deliver(fake.message("yes"))  # arrives before the question
    delayed = fake.message("yes", at=time.time() - 5)  # is typed before it, and arrives after
    server.open_gate()
    await fake.sees(2)
    await server.deliver(delayed)
    await server.reaches("waiting", "done", "done")
    assert await fake.sees(3) == ["Late?", "re: yes", "re: yes"]


async def test_a_question_that_has_not_left_cannot_be_answered(serve, fakes):
    server = await serve()
    server.open_gate()
    fakes.whatsapp.script.append((429, {}, {"Retry-After": "600"}))
    await server.deliver(fakes.whatsapp.message("late"))
    await until(lambda: server.events("reply_postponed"))
    await server.deliver(fakes.whatsapp.message("yes"))
    await server.reaches("waiting", "done")
    assert server.runs == ["late", "yes"]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [(None, ["Pay 10?", "paid 10", "re: no"]), ((429, {}), ["Pay 10?", "re: yes", "re: no"])],
    ids=["it left", "it did not"],
)
async def test_a_message_that_comes_during_the_sending_answers_only_if_the_question_left(
    serve, fakes, answer, expected
):
    server, fake = await serve(), fakes.whatsapp
    fake.script.append(outcome := asyncio.Future())
    await server.deliver(fake.message("price"))
    await until(lambda: fake.sends)
    for text in ("yes", "no"):
        await server.deliver(fake.message(text))
    outcome.set_result(answer)
    assert await fake.sees(3) == expected


async def test_a_question_that_failed_can_be_answered_once_it_is_known_to_have_arrived(serve, fakes):
    server, fake = await serve(), fakes.whatsapp
    await server.deliver(fake.message("price"))
    await server.quiet()
    for delivery in (fake.status("failed"), fake.status("delivered"), fake.message("yes")):
        await server.deliver(delivery)
    assert await fake.sees(2) == ["Pay 10?", "paid 10"]


async def test_a_question_that_expired_unsent_is_not_sent_later(serve, fakes):
    server, fake = await serve(agent={"question_timeout": 1}), fakes.whatsapp
    fake.script.append((429, {}, {"Retry-After": "600"}))
    await server.deliver(fake.message("price"))
    assert await fake.sees(1) == ["not paid"]
    (question,) = await server.actions("--needs-person")
    assert "this question is closed" in (await server.cli("actions", "resolve", question["id"], "--not-done")).err


async def test_a_sender_has_one_open_question_and_each_answer_settles_one(serve, fakes):
    server, fake = await serve(), fakes.feishu
    for text in ("block", "go A", "go B", "go C"):
        await server.deliver(fake.message(text))
    server.open_gate()
    for name, answer in (("A", "yes"), ("B", "no"), ("C", "yes")):
        await server.quiet()
        assert [text for text in fake.shown if text.startswith("Go")][-1] == f"Go {name}?"
        await server.deliver(fake.message(answer))
    await server.reaches(*["done"] * 7)
    assert server.effects == ["went A", "went C"]


async def test_the_same_question_twice_needs_two_answers(serve, fakes):
    server, fake = await serve(), fakes.dingtalk
    for count, text in enumerate(("twice", "Ada", "Bo"), 1):
        last = await server.deliver(fake.message(text))
        await fake.sees(count)
    assert fake.shown == ["Name?", "Name?", "Ada+Bo"]
    assert fake.sends[-1]["path"].endswith(last.id), "the first reply URL may have expired by now"


async def test_an_answer_is_bound_to_the_text_of_its_question(serve, fakes):
    server, fake = await serve(), fakes.feishu
    await server.deliver(fake.message("price"))
    await fake.sees(1)
    server.open_gate()
    await server.deliver(fake.message("yes"))
    assert await fake.sees(2) == ["Pay 10?", "Pay 900?"]
    await server.deliver(fake.message("no"))
    assert (await fake.sees(3))[2] == "not paid"


async def test_an_unanswered_question_expires_as_a_refusal(serve, fakes):
    server = await serve(agent={"question_timeout": 1})
    await server.deliver(fakes.feishu.message("approve now"))
    assert (await fakes.feishu.sees(3))[2] == "refused now"
    await server.deliver(fakes.feishu.message("yes"))
    assert ((await fakes.feishu.sees(4))[3], server.effects) == ("re: yes", [])


async def test_a_yes_in_another_feishu_topic_leaves_the_question_open(serve, fakes):
    server, fake = await serve(), fakes.feishu
    for count, (text, topic) in enumerate([("price", "omt_a"), ("好的", "omt_b"), ("好的", "omt_a")], 1):
        await server.deliver(fake.message(text, group=True, thread_id=topic))
        await fake.sees(count)
    assert fake.shown[1:] == ["re: 好的", "paid 10"]


async def test_a_whatsapp_quote_says_which_question_a_yes_is_for(serve, fakes):
    server, fake = await serve(), fakes.whatsapp
    quotes = [{"context": {"id": f"wamid.OUT{number}="}} for number in (0, 2)]
    for count, (text, quote) in enumerate(zip(["go A", "no", "go B", "yes", "yes"], [{}] * 3 + quotes, strict=True), 1):
        await server.deliver(fake.message(text, **quote))
        await fake.sees(count)
    assert fake.shown[2:] == ["Go B?", "re: yes", "approved B"]
