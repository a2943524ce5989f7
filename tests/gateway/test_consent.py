"""Which message answers a question, and what a yes covers."""

import asyncio

import pytest

from gateway import Attachment, Never, Unknown
from gateway.model.answers import Vocabulary
from gateway.model.migrated import loose_digest
from gateway.model.queries import Filter

YES = "yes|YES!| Ok. |ｙｅｓ|y~|yes please|Yes, go ahead|OK, thanks!|Thanks, yes|👍|👍🏽|是"
YES += "|好的！|「同意」|允许|通过|没问题|好的谢谢|可以啊"
NO = "no|No...|no thanks|不|不要。|取消|👎|不同意"
NEITHER = "sure?|ok???|确定？|可以？|可以吗|是吧|好不好|是不是|好了|请确认|please confirm"
NEITHER += "|yes, but only 5|not ok|ok no|yes 👎|y e s"
NEITHER += "|yeah right|~~yes~~|~yes~|okay-ish|thanks|please||?|yes 2|yesterday|ok⁉"


@pytest.mark.parametrize(("texts", "expected"), [(YES, True), (NO, False), (NEITHER, None)], ids=["yes", "no", "other"])
def test_a_yes_is_a_yes_word_with_nothing_but_politeness_around_it(texts, expected):
    vocabulary = Vocabulary()
    assert [text for text in texts.split("|") if vocabulary.verdict(text) is not expected] == []


class Shop:
    """A handler whose invoices a test can change."""

    def __init__(self):
        self.prices, self.paid, self.mail = {"A": 5, "B": 7}, [], "mail"
        self.entries = 0

    async def __call__(self, message, run):
        script = getattr(self, f"do_{message.text}", None)
        return await script(run) if script else f"re: {message.text}"

    def pay(self, run, name):
        return run.once("pay", lambda: self.paid.append(name), key=name, scope="global")

    async def do_pay(self, run):
        return "paid" if await run.approve(f"Pay {self.prices['A']}?") else "not paid"

    async def do_bill(self, run, key=None):
        await run.reply(f"A is {self.prices['A']}", key=key)
        return "paid" if await run.approve("Pay it?") else "not paid"

    async def do_keyed(self, run):
        return await self.do_bill(run, "price")

    async def do_child(self, run):
        return await asyncio.create_task(self.do_bill(run))

    async def do_all(self, run):
        for name in [name for name in self.prices if name not in self.paid]:
            await run.reply(name)
            if await run.approve("Pay it?"):
                await self.pay(run, name)

    async def do_impatient(self, run):
        await run.reply(f"A is {self.prices['A']}")
        return "paid" if await asyncio.wait_for(run.approve("Pay it?"), 60) else "not paid"

    async def do_counting(self, run):
        for name in self.prices:
            await run.reply(f"{len(self.paid)} paid so far", key=name)
            if await run.approve(f"Pay {name}?"):
                await self.pay(run, name)

    async def do_together(self, run):
        async def one(name):
            await run.reply(name)
            if await run.approve("Pay it?"):
                await self.pay(run, name)

        await asyncio.gather(*map(one, self.prices))

    async def do_crowd(self, run):
        async def one(number):
            self.entries += not number
            for _ in range((number + self.entries) % 6 * 3):
                await asyncio.sleep(0)
            return await run.approve(f"Pay {number}?")

        return str(sum(await asyncio.gather(*map(one, range(6)))))

    async def do_twice(self, run):
        await run.reply(f"{len(self.paid)} paid")
        if await run.approve("Pay A?") and await run.approve("Really?"):
            await self.pay(run, "A")
            return str(await run.approve("Receipt?") and await run.once("receipt", lambda: "sent"))
        return "not paid"

    async def do_mail(self, run):
        await run.once(self.mail, lambda: self.paid.append("mail"))
        return str(await run.approve("Go on?"))

    async def do_draft(self, run):
        await run.once(self.mail, lambda: None, idempotent=True)
        return str(await run.approve("Go on?"))

    async def do_address(self, run):
        await run.reply(f"A is {self.prices['A']}")
        return f"{await run.approve('Pay it?')} {await run.ask('Where to?')}"

    async def do_name(self, run):
        answer = await run.ask("Name?")
        return f"{answer}|{answer.by}|{answer.expired}"

    async def do_issue(self, run):
        await run.reply("issued" if self.paid else "DECLINED")
        assert self.paid


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def chat(world, shop):
    return await world(shop)


async def test_the_words_can_be_extended(world, shop):
    chat = await world(shop, answers={"yes": ["sí", "d'accord"], "no": "nein"})
    for text, outcome in (("Sí!", "paid"), ("d’accord, thanks", "paid"), ("nein", "not paid")):
        await chat.say("pay")
        assert await chat.say(text) == [outcome]


@pytest.mark.every_store
async def test_a_question_mark_refuses_and_the_text_runs(chat):
    await chat.say("pay")
    assert await chat.say("sure?") == ["not paid", "re: sure?"]


@pytest.mark.parametrize("elsewhere", [{"sender": "eve"}, {"thread": "other"}, {"seen": 0}, {"quoted_id": "in0"}])
async def test_a_yes_by_another_elsewhere_unseen_or_to_something_else_leaves_it_open(chat, elsewhere):
    await chat.say("pay")
    assert (await chat.say("yes", **elsewhere), (await chat.states())[0]) == (["re: yes"], "waiting")


@pytest.mark.every_store
async def test_a_yes_that_quotes_an_older_question_does_not_answer_the_open_one(chat, shop):
    for text in ("pay", "no"):
        await chat.say(text)
    shop.prices["A"] = 5000
    await chat.say("pay")
    assert await chat.say("yes", quoted_id="out0") == ["re: yes"]
    assert await chat.say("yes", quoted_id="out2") == ["paid"]


async def test_a_quote_without_an_id_is_known_by_its_text_unless_that_came_twice(chat):
    chat.gives_ids = False
    await chat.say("pay")
    assert await chat.say("yes", quoted_id="x", quoted="Pay 5?") == ["paid"]
    await chat.say("pay")
    assert await chat.say("yes", quoted_id="x", quoted="Pay 5?") == ["Pay 5?"]
    assert await chat.say("yes") == ["paid"]


@pytest.mark.every_store
@pytest.mark.parametrize(("text", "again"), [("bill", ["A is 5", "Pay it?"]), ("name", ["Name?"])])
async def test_an_answer_after_other_talk_by_the_bot_gets_the_question_again_however_often(chat, text, again):
    for message in (chat.type(text), chat.type("hi")):
        await chat.deliver(message)
    await chat.work()
    assert await chat.say("yes") == again
    for _ in range(4):
        assert await chat.say("yes", quoted_id="unheard of") == again
    assert await chat.say("yes") == ["paid" if text == "bill" else "yes|ada|False"]


async def test_what_the_bot_says_to_others_does_not_come_between(chat):
    await chat.say("pay")
    await chat.say("hi", sender="eve")
    assert await chat.say("yes") == ["paid"]


@pytest.mark.every_store
@pytest.mark.parametrize("skew", [-200, -10, 0, 10, 200])
@pytest.mark.parametrize("date", [float, int])
async def test_written_after_does_not_depend_on_the_clocks_agreeing(chat, skew, date):
    def typed(text):
        return chat.type(text, sent_at=date(chat.clock.now - skew))

    request, early = typed("pay"), typed("yes")
    await chat.deliver(request)
    chat.clock.now += 3
    await chat.work()
    for message in (early, typed("yes")):
        await chat.deliver(message)
        if message is early:
            assert await chat.states() == ["waiting", "queued"]
    await chat.work()
    assert sorted(chat.texts) == ["Pay 5?", "paid", "re: yes"]


async def test_an_answer_counts_after_our_clock_is_set_back(chat):
    await chat.say("pay")
    chat.clock.now -= 3600
    chat.skew = -3600
    await chat.deliver(chat.type("yes"))
    assert (await chat.states())[0] == "queued"


async def test_an_answer_with_a_file_also_runs(chat):
    await chat.say("pay")
    assert await chat.say("yes", attachments=[Attachment("image", "ref")]) == ["paid", "re: yes"]


async def test_an_expired_question_says_so(chat):
    await chat.say("name")
    chat.clock.now += 24 * 3600
    await chat.work()
    assert chat.texts[-1] == "||True"


@pytest.mark.every_store
@pytest.mark.parametrize("text", ["bill", "keyed", "child", "impatient"])
async def test_a_yes_covers_the_replies_shown_with_it(chat, shop, text):
    await chat.say(text)
    shop.prices["A"] = 900
    assert await chat.say("yes") == ["A is 900", "Pay it?"]
    shop.prices["A"] = 5
    assert await chat.say("yes") == ["A is 5", "Pay it?"]
    assert await chat.say("yes") == ["paid"]


@pytest.mark.parametrize(("text", "cause"), [("pay", "its text"), ("keyed", "a reply before it"), ("child", "a reply")])
async def test_a_question_that_keeps_changing_is_interrupted_after_two_repeats(chat, shop, text, cause):
    for said in (text, "yes", "yes", "yes"):
        shop.prices["A"] += 1
        await chat.say(said)
    message = (await chat.messages())[0]
    assert (message["state"], sum(text.startswith("Pay") for text in chat.texts)) == ("interrupted", 3)
    assert cause in message["reason"] and "run.once" in message["reason"]
    assert (await chat.retry())[-1].startswith("Pay")
    assert await chat.say("yes") == ["paid"]


async def test_an_earlier_yes_that_was_not_acted_on_is_checked_too(chat, shop):
    for text in ("address", "yes"):
        await chat.say(text)
    shop.prices["A"] = 900
    assert await chat.say("home") == ["A is 900", "Pay it?"]


@pytest.mark.every_store
async def test_a_list_that_shrinks_does_not_hand_one_invoices_yes_to_the_next(chat, shop):
    for text in ("all", "yes", "no"):
        await chat.say(text)
    assert (shop.paid, (await chat.states())[0]) == (["A"], "interrupted")
    assert await chat.retry() == ["B", "Pay it?"]
    await chat.say("yes")
    assert (shop.paid, (await chat.states())[0]) == (["A", "B"], "done")


@pytest.mark.parametrize(("text", "state"), [("mail", "interrupted"), ("draft", "done")])
async def test_an_action_renamed_before_a_question_is_not_run_again_unless_it_is_idempotent(chat, shop, text, state):
    await chat.say(text)
    shop.mail = "send_mail"
    await chat.say("yes")
    assert (shop.paid, (await chat.states())[0]) == (["mail"] * (text == "mail"), state)


async def test_a_sound_loop_is_asked_once_for_each_item_though_earlier_replies_change(chat, shop):
    for text in ("counting", "yes", "yes"):
        await chat.say(text)
    assert (chat.texts, shop.paid) == (["0 paid so far", "Pay A?", "1 paid so far", "Pay B?"], ["A", "B"])


async def test_questions_from_sibling_tasks_each_follow_their_own_reply(chat, shop):
    assert (await chat.say("together"))[-2:] == ["A", "Pay it?"]
    assert await chat.say("no") == ["B", "Pay it?"]
    await chat.say("yes")
    assert (shop.paid, (await chat.states())[0]) == (["B"], "done")


@pytest.mark.parametrize(("text", "questions", "end"), [("crowd", 6, "6"), ("twice", 3, "sent")])
async def test_sound_handlers_are_asked_each_question_once(chat, text, questions, end):
    for said in (text, *["yes"] * questions):
        await chat.say(said)
    assert (sum(text.endswith("?") for text in chat.texts), chat.texts[-1]) == (questions, end)


async def test_a_yes_that_an_earlier_no_has_displaced_does_not_vanish(chat, shop):
    for text in ("all", "no"):
        await chat.say(text)
    del shop.prices["A"]
    await chat.say("yes")
    assert ((await chat.states())[0], await chat.retry()) == ("interrupted", ["B", "Pay it?"])


@pytest.mark.parametrize(("text", "then"), [("ok thanks", ["Pay 5?"]), ("yes", ["paid"])])
async def test_only_an_explicit_yes_answers_a_question_that_may_not_have_arrived(chat, text, then):
    chat.refuse = lambda text: Unknown("HTTP 502")
    await chat.say("pay")
    chat.refuse = lambda text: None
    assert await chat.say(text) == then


async def test_a_reply_that_an_operator_sends_again_comes_between(chat):
    chat.refuse = lambda text: Never("refused") if text == "re: lunch" else None
    for text in ("lunch", "pay"):
        await chat.say(text)
    chat.refuse, chat.clock.now = lambda text: None, chat.clock.now + 2
    (reply,) = [effect async for effect in chat.operations.effects(Filter(state="failed"))]
    await chat.operations.change_action("not-done", reply.id)
    await chat.work()
    assert await chat.say("yes") == ["Pay 5?"]


def test_a_reply_of_format_1_may_differ_only_in_times_and_generated_ids():
    def same(one, other):
        return loose_digest([one]) == loose_digest([other])

    assert same("at 2026-12-30 09:00:01.5, 1798694568.46", "at 2026-12-31 10:30:00.25, 1798699999.1")
    assert not (same("$10.00", "$1000") or same("to 1234567890", "to 9999999999") or same("-5", "5"))


async def test_a_reply_with_new_text_is_sent_on_a_retry(chat, shop):
    await chat.say("issue")
    shop.paid.append("card")
    assert await chat.retry() == ["issued"]


@pytest.mark.every_store
@pytest.mark.parametrize("refused", ["A is 5", "Pay it?"])
async def test_a_question_whose_text_is_refused_is_undelivered_at_once(chat, refused):
    chat.refuse = lambda text: Never("refused") if text == refused else None
    assert [text for text in await chat.say("bill") if text != "A is 5"][1:] == ["not paid"]  # after a notice


async def test_a_yes_to_text_that_may_not_have_arrived_waits_for_an_operator(chat):
    chat.refuse = lambda text: Unknown("HTTP 502") if text == "A is 5" else None
    await chat.say("bill")
    await chat.say("yes")
    assert "may not have arrived" in (await chat.messages(state="interrupted"))[0]["reason"]
    chat.refuse = lambda text: None
    assert await chat.retry() == ["A is 5", "Pay it?"]


async def test_a_repeated_yes_does_not_answer_a_next_question_that_may_not_have_arrived(chat, shop):
    for text in ("pay", "yes", "pay"):
        await chat.say(text)
    shop.prices["A"], chat.refuse = 900, lambda text: Unknown("HTTP 502")
    assert await chat.say("yes") == []
    chat.refuse = lambda text: None
    assert await chat.say("yes") == ["Pay 900?"]


async def test_the_timeline_shows_who_answered_with_what_and_what_they_were_shown(chat):
    for text in ("bill", "OK, thanks"):
        await chat.say(text)
    (event,) = [event for event in (await chat.operations.show("in0"))["timeline"] if event["event"] == "answered"]
    assert (
        event["detail"]
        == "by ada with “OK, thanks”, which approved, having been shown “A is 5 / Pay it?” (chat|a|s|in1)"
    )
