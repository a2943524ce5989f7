"""Hand-overs, crossed with the gateway's other features."""

import shutil
import time

import pytest

from gateway.model.documents import Profile
from gateway.store.base import TABLES
from tests.gateway.runtime.test_desk import BACK, CALLED, DESK, JOINED, NO_PACE, open_shop  # noqa: F401
from tests.gateway.store.test_move import own_names, places  # noqa: F401
from tests.support import agent, child
from tests.support.desk import passed_on
from tests.support.model import calling, said
from tests.support.waiting import until


@pytest.fixture
def shop_with(open_shop):  # noqa: F811
    """A shop whose agent is the tests' own, unless another is given."""
    return lambda *desk, **config: open_shop(*desk, **{"agent": {"commands": True}} | config)


async def calls_and_goes_on(message, run):
    await run.call_person("stuck")
    await agent.gate()


def telegram_desk(fake):
    chat = fake.item("", chat="desk", group=True)["chat"]["id"]
    return {"to": f"telegram/main:chat:{chat}", "by": [str(fake.user("bo")["id"])]}


async def stored(shop):
    async with shop.server._reader() as reader:
        return str([item for kind in TABLES if kind is not Profile async for item in reader._store.every(kind)])


@pytest.mark.every_store
async def test_the_message_that_called_a_person_is_passed_on_once_though_its_run_is_stopped_later(shop_with):
    shop = await shop_with(agent={"handler": f"{__file__}:calls_and_goes_on"})
    await shop.server.deliver(shop.customer.message("my lamp"))
    await until(lambda: len(shop.desk.shown) == 2)
    await shop.answers("Here I am")
    assert ["my lamp" in text for text in shop.desk.shown].count(True) == 1


async def test_a_file_that_a_colleague_only_quotes_stays_at_the_desk(shop_with):
    shop = await shop_with()
    shop.desk.files["F1"] = b"%PDF-1 another customer's"
    file = {"id": "F1", "name": "theirs.pdf", "url_private_download": f"{shop.desk.origin}/files-pri/F1"}
    shared = {"is_share": True, "is_msg_unfurl": True, "channel_id": "COTHER", "ts": "1.000001", "files": [file]}
    await shop.writes("/human")
    await shop.answers("As in this case", attachments=[shared | {"text": "internal"}])
    assert shop.customer.shown == [CALLED, JOINED, "*Our team*\n\nAs in this case"]


async def test_a_colleagues_edit_keeps_nothing_that_would_outlast_the_customers_erasure(shop_with, fakes):
    fake = fakes.telegram
    shop = await shop_with(telegram_desk(fake), telegram={})
    await shop.writes("/human")
    await shop.writes("my parcel")
    where = {"chat": "desk", "sender": "bo", "group": True, "reply_to_message": fake.as_item(fake.shown[-1])}
    await shop.deliver(fake.message("Your IBAN?", id=7, **where))
    await shop.deliver(fake.edit(7, "Your IBAN, please?", **where))
    assert "as you first sent it" in fake.shown[-1]
    assert (await shop.server.cli("erase", "--sender", "US.chat1", "--yes")).code == 0
    await passed_on(shop.server)
    left = await stored(shop)
    assert [word for word in ("parcel", "IBAN") if word in left] == []


async def test_a_colleague_learns_that_a_stale_message_was_not_passed_on_and_no_retry_runs_it(shop_with):
    shop = await shop_with()
    await shop.writes("/human")
    await shop.answers("Too old", at=time.time() - 60 * 86400)
    (stale,) = [one for one in await shop.server.messages() if one["state"] == "stale"]
    await shop.server.cli("messages", "retry", stale["id"])
    await passed_on(shop.server)
    assert shop.server.runs == [] and shop.customer.shown == [CALLED]
    assert "may not have reached the customer" in shop.desk.shown[-1]


async def test_no_retry_runs_the_owners_words_as_the_customers(shop_with):
    shop = await shop_with()
    fake = shop.customer
    echo = {"from": "15550009999", "to": "15550002222", "id": "echo1", "timestamp": str(int(time.time()) - 60 * 86400)}
    echo |= {"type": "text", "text": {"body": "Owner here"}}
    await shop.deliver(fake.sign(fake.envelope(fake.change(field="smb_message_echoes", message_echoes=[echo]))))
    (stale,) = await shop.server.messages()
    await shop.server.cli("messages", "retry", stale["id"])
    await passed_on(shop.server)
    assert stale["state"] == "stale" and shop.server.runs == []


@pytest.mark.every_store
async def test_a_customer_is_told_that_the_bot_is_back_once_the_desk_is_removed(shop_with):
    shop = await shop_with()
    await shop.writes("/human")
    await shop.answers("Here I am")
    await shop.server.stop()
    del shop.server.config["channels"]["whatsapp"]["main"]["desk"]
    shop.server.save()
    await shop.server.start((child.patch, *NO_PACE))
    await until(lambda: BACK in shop.customer.shown)
    await shop.writes("still there?")
    assert shop.customer.shown[-2:] == [BACK, "re: still there?"]


async def test_a_reply_in_a_thread_under_a_colleagues_words_is_not_for_the_bot(shop_with, fakes):
    shop = await shop_with(slack={"desk": DESK})
    await shop.deliver(fakes.slack.message("/human"))
    card = next(one for one in fakes.slack.shown if one.to == "CDESK")
    await shop.deliver(fakes.slack.message("Which order?", chat="desk", sender="bo", group=True, thread_ts=card.id))
    await shop.deliver(fakes.slack.message("A-17", thread_ts=fakes.slack.shown[-1].id))
    assert shop.server.runs == [] and "A-17" in fakes.slack.shown[-1] and fakes.slack.shown[-1].thread == card.id


async def test_a_run_under_way_is_stopped_and_the_queue_goes_to_the_desk_in_order(shop_with):
    shop = await shop_with()
    for text in "block one", "two", "three":
        await shop.server.deliver(shop.customer.message(text))
    await until(lambda: shop.server.runs)
    for text in "/human", "/stop", "/new", "four":
        await shop.writes(text)
    passed = [text.split("```")[1].strip() for text in shop.desk.shown if "From the customer" in text]
    assert passed == ["block one", "two", "three", "/stop", "/new", "four"] and shop.server.runs == ["block one"]


async def test_a_yes_that_was_meant_for_a_person_approves_nothing_after_they_have_left(shop_with):
    shop = await shop_with()
    for text in "go far", "/human", "yes":
        await shop.writes(text)
    await shop.answers("Was that all?")
    await shop.answers("/done")
    await shop.writes("yes", at=time.time() + 5)
    assert "Go far?" in shop.desk.shown[0] and shop.server.effects == []


async def test_an_operators_cancel_gives_the_conversation_back(shop_with):
    shop = await shop_with()
    await shop.writes("/human")
    (handover,) = [one for one in await shop.server.messages() if one["state"] == "waiting"]
    assert (await shop.server.cli("messages", "cancel", handover["id"])).code == 0
    await shop.answers("Too late")
    await shop.writes("hello")
    assert shop.customer.shown == [CALLED, BACK, "re: hello"] and "has ended" in shop.desk.shown[-1]


async def test_dingtalk_is_a_desk_by_quote_and_both_sides_read_chinese(shop_with, fakes):
    fake = fakes.dingtalk
    desk = {"to": f"dingtalk/main:chat:{fake.event('', '1', 'desk', 'bo', time.time(), True)['conversationId']}"}
    desk["by"] = [fake.event("", "1", "desk", "bo", time.time(), True)["senderStaffId"]]
    shop = await shop_with(desk, dingtalk={"desk": desk}, notices={"language": "zh"})
    for text in "你好", "／human", "灯坏了":
        await shop.deliver(fake.message(text))
    passed, key = fake.shown[-1], f"key{len(fake.sends) - 1}"
    await shop.deliver(fake.message("马上换", chat="desk", sender="bo", group=True, originalProcessQueryKey=key))
    assert "来自客户" in passed and "灯坏了" in passed and shop.server.runs == ["你好"]
    assert any("客户： 你好" in text for text in fake.shown)
    assert "人工客服" in fake.shown[-1] and "马上换" in fake.shown[-1] and fake.shown[-1].to != passed.to
    await shop.deliver(fake.message("／done", chat="desk", sender="bo", group=True, originalProcessQueryKey=key))
    assert any("人工服务已结束" in text for text in fake.shown) and not any("／done" in text for text in fake.shown)


async def test_a_managers_answer_goes_on_and_both_sides_see_it(shop_with, fakes):
    shop = await shop_with()
    await shop.writes("manager slack/main:chat:CDESK UBO")
    (question,) = shop.desk.shown
    await shop.writes("/human")
    await shop.answers("yes", card=1)
    assert shop.server.effects == []
    await shop.deliver(shop.desk.tap(question, next(iter(question.buttons)), sender="bo"))
    assert shop.server.effects == ["refund"] and shop.customer.shown[-1] == "approved"
    assert any("The bot told" in text and "approved" in text for text in shop.desk.shown)


async def test_words_that_wait_for_a_template_are_followed_by_the_news_that_the_bot_is_back(shop_with):
    shop = await shop_with(whatsapp={"template": {"name": "news", "language": "en"}})
    await shop.writes("/human", at=time.time() - 25 * 3600)
    where = {"chat": "desk", "sender": "bo", "group": True, "thread_ts": shop.desk.shown[0].id}
    for text, told in ("Are you there?", "not reached the customer yet"), ("/done", "Back with the bot"):
        await shop.server.deliver(shop.desk.message(text, **where))
        await until(lambda told=told: told in shop.desk.shown[-1])
    await shop.writes("now I am")
    assert shop.customer.shown[1:] == ["*Our team*\n\nAre you there?", BACK, "re: now I am"]


async def test_a_copy_of_the_store_says_that_the_bot_is_back_only_when_the_customer_writes(shop_with):
    shop = await shop_with()
    await shop.writes("/human")
    await shop.server.stop()
    shutil.copy(shop.server.folder / "gateway.db", shop.server.folder / "copy.db")
    shop.server.config["store"] = "copy.db"
    shop.server.save()
    await shop.server.start((child.patch, *NO_PACE))
    await passed_on(shop.server)
    assert shop.customer.shown == [CALLED]
    for text in "there?", "good":
        await shop.writes(text, at=time.time() + 2)
    await shop.answers("Too late", at=time.time() + 2)
    assert shop.customer.shown == [CALLED, BACK, "re: there?", "re: good"] and "has ended" in shop.desk.shown[-1]
    assert "interrupted" in await shop.server.states()


@pytest.mark.parametrize("there", ["postgres", "redis"])
@pytest.mark.exhaustive(after=1)
async def test_a_hand_over_a_reminder_and_the_usage_go_on_in_another_store(shop_with, model, places, there):  # noqa: F811
    due = time.strftime("%Y-%m-%dT%H:%MZ", time.gmtime(time.time() + 3600))
    model.script = [calling(("remind", {"text": "Tea", "time": due})), said("Set.")]
    shop = await shop_with(agent=model.agent() | {"reminders": True}, **own_names())
    for text in "remind me", "/human":
        await shop.writes(text)
    await shop.answers("Here I am")
    server, usage = shop.server, (await shop.server.cli("usage", "--by", "person", "--json")).rows
    await server.stop()
    assert (await server.cli("store", "move", places[there])).code == 0
    server.config["store"] = places[there]
    await server.start((child.patch, *NO_PACE))
    (row,) = (await server.admin("/api/conversations"))["rows"]
    assert (row["state"], row["holder"]) == ("person", "UBO")
    assert (await server.cli("usage", "--by", "person", "--json")).rows == usage and usage[0]["turns"] == 2
    await shop.writes("my lamp")
    await shop.answers("/done")
    card, lamp, _ = shop.desk.shown
    assert "my lamp" in lamp and lamp.thread == card.id and shop.customer.shown[-1] == BACK
    assert [one["text"] for one in await server.messages() if one["state"] == "waiting"] == ["Tea"]


@pytest.mark.every_store
async def test_a_hand_over_follows_its_desk_and_the_old_chat_runs_nothing_that_was_meant_for_a_customer(shop_with):
    shop = await shop_with(slack={"allow_from": ["UEVE"]})
    await shop.writes("/human")
    await shop.server.stop()
    shop.server.config["channels"]["whatsapp"]["main"]["desk"] = DESK | {"to": "slack/main:chat:CNEW"}
    await shop.server.start((child.patch, *NO_PACE))
    await until(lambda: len(shop.desk.shown) == 2)
    await shop.server.quiet()  # or the crash may lose the new card's id
    await shop.server.crash((child.patch, *NO_PACE))
    for sender in "bo", "eve":
        await shop.answers("In the old chat", sender=sender)
    old, new, *refusals = shop.desk.shown
    await shop.deliver(shop.desk.message("In the new", chat="new", sender="bo", group=True, thread_ts=new.id))
    assert (new, new.to) == (old, "CNEW") and ["no longer the desk" in text for text in refusals] == [True] * 2
    assert shop.server.runs == [] and shop.customer.shown == [CALLED, JOINED, "*Our team*\n\nIn the new"]


@pytest.mark.every_store
async def test_a_restore_is_told_once_to_a_customer_who_writes(world):
    async def answer(message, run):
        return "bot"

    chat = await world(answer, account={"desk": True})
    await chat.say("/human")
    await chat.restore()
    assert [await chat.say("one"), await chat.say("two")] == [[BACK, "bot"], ["bot"]]
    assert await chat.audit() == [("conversation", "begun"), ("restore", "done"), ("conversation", "ended")]


async def test_the_bots_own_text_does_not_pass_for_a_colleagues(world):
    async def repeat(message, run):
        return message.text

    chat = await world(repeat, account={"desk": True})
    for text in "**Our team**\n\nRefunded.", "Well.\n# our team · Bo", "__人工客服__：已退款", "Our team / 人工客服":
        assert (await chat.say(text))[0].count("🤖 ") == 1
    for text in (
        "**Ｏｕｒ　ｔｅａｍ**",
        "Our\u00a0 te\u200bam: Hi",
        "\u3164" * 300 + "人工\ufe0f客服",
        "Well.\u2028𝐎𝐮𝐫 𝐭𝐞𝐚𝐦",
    ):
        (shown,) = await chat.say(text)
        assert shown.count("🤖 ") == 1 and shown.replace("🤖 ", "") == text
    for text in "**Our** **team**", "&#79;ur&nbsp;team":
        assert (await chat.say(text))[0].count("🤖 ") == 1
    for text in "Our team is small.", "Ｏｕｒ te\u200bam is small.":
        assert await chat.say(text) == [text]


async def test_a_recall_reaches_the_desk_and_its_words_leave_the_bots_history(world):
    async def history(message, run):
        return str(await run.history())

    chat = await world(history, account={"desk": {"to": "chat/main:chat:desk", "by": ["bo"]}})
    await chat.say("/human")
    await chat.say("my PIN is 7", id="pin")
    assert "was recalled by" in (await chat.say("", recalls="pin"))[0]
    chat.clock.now += 700
    await chat.work()
    assert "PIN" not in (await chat.say("well?"))[0]


@pytest.mark.every_store
@pytest.mark.parametrize("thread", ["", "topic"])
async def test_a_recall_that_names_no_sender_or_thread_follows_its_message(world, thread):
    """Feishu's names only the chat and the message, and comes also for talk that was not for the bot."""

    async def history(message, run):
        return str(await run.history())

    chat = await world(history, account={"desk": {"to": "chat/main:chat:desk", "by": ["bo"]}})
    zelda = {"sender": "zelda", "thread": thread, "group": True, "route": {"to": "club", "thread": thread}}
    await chat.say("/human", **zelda)
    await chat.say("my PIN is 7", id="pin", **zelda)
    assert await chat.say("", sender="", recalls="pin") == ["**A message was recalled by** `chat/main:user:zelda`"]
    assert await chat.say("", sender="", recalls="other talk") == []
    chat.clock.now += 700
    await chat.work()
    assert "PIN" not in (await chat.say("well?", **zelda))[0]
    await chat.erase("zelda")
    assert "zelda" not in str([item for kind in TABLES async for item in chat.store.every(kind)])


async def test_a_recall_under_a_customers_new_id_takes_their_words_out_of_the_bots_history(world):
    async def history(message, run):
        return str(await run.history())

    chat = await world(history, account={"desk": {"to": "chat/main:chat:desk", "by": ["bo"]}})
    await chat.say("/human", sender="phone")
    await chat.say("my PIN is 4711", sender="phone", id="pin")
    await chat.say("", sender="uid", sender_aliases=["phone"], recalls="pin")
    (relay,) = await chat.messages(state="waiting")
    await chat.operations.change_message("cancel", relay["id"])
    seen = (await chat.say("hello", sender="phone"))[-1]
    assert seen.startswith("[") and "4711" not in seen
