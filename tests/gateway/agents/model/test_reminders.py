"""Reminders, which need neither an MCP server nor, when they fire, a model."""

from datetime import UTC, datetime

import pytest

from gateway.admin.erasure import Person
from gateway.ledger.inbox import reminders
from gateway.ledger.tx import origin_of
from gateway.model.documents import Body, Operator, Request, StoredReply
from gateway.store import rewind
from gateway.support.errors import Refused, Retry
from gateway.testing import Chat

NOW = datetime(2027, 3, 26, 12, tzinfo=UTC).timestamp()
TEA = ("remind", {"text": "Make tea", "time": "2027-03-26T15:00"})
WHEN = "2027-03-26 15:00 (Europe/Berlin, UTC+01:00)"
DUE = f"Your reminder for {WHEN}:\n\nMake tea"


@pytest.fixture
def bot(tmp_path):
    def bot(*script, backlog=100):
        (path := tmp_path / "config.yaml").write_text(
            "timezone: Europe/Berlin\nagent: {type: openai, reminders: true}\nchannels: {web: {main: {}}}\n"
            f"limits: {{backlog: {backlog}}}"
        )
        chat = Chat.from_config(path, model=script)
        chat._clock.now = NOW
        return chat

    return bot


def offered(chat):
    return [tool["function"]["name"] for tool in chat.model_requests[-1]["tools"]]


async def test_a_reminder_is_confirmed_sent_once_and_in_the_history(bot):
    async with bot(TEA, TEA, "", "Enjoy.") as chat:
        assert set(await chat.say("Remind me at 3")) == {f"I will remind you on {WHEN}:\n\nMake tea"}
        assert "Friday 2027-03-26T13:00 in Europe/Berlin" in str(chat.model_requests[0]["tools"])
        await chat.say("/new")
        assert await chat.say("/stop") == ["There is nothing to stop."]
        await chat.restart()
        assert [await chat.wait(seconds) for seconds in (7000, 86400, 86400)] == [[], [DUE], []]
        await chat.say("Thanks")
        assert DUE in [message["content"] for message in chat.model_requests[-1]["messages"]]


async def test_a_late_reminder_says_so_and_mentions_its_person_in_a_group(bot):
    async with bot(TEA, "") as chat:
        await chat.say("Remind me at 3", chat="web/main:chat:team")
        chat._clock.now += 86400
        (shown,) = await chat.restart()
    assert (shown, shown.to, shown.mentions) == (
        f"{DUE}\n\n(Sorry, this reminder is late.)",
        "web/main:chat:team",
        ["ada"],
    )


async def test_a_reminder_is_in_the_language_of_the_message_that_set_it(bot):
    async with bot(TEA, "") as chat:
        assert "我会在" in (await chat.say("三点提醒我泡茶"))[0]
        chat._clock.now += 86400
        (shown,) = await chat.restart()
    assert "您设在" in shown and "晚了" in shown and "reminder" not in shown


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"time": "2027-03-28T02:30"}, "Sunday 2027-03-28 03:30 (Europe/Berlin, UTC+02:00)"),
        ({"time": "2027-03-27T15:00Z"}, "16:00 (Europe/Berlin"),
        ({"time": "2027-03-27 15:00", "timezone": "Asia/Shanghai"}, "15:00 (Asia/Shanghai, UTC+08:00)"),
        ({"time": "2027-03-26T12:30"}, "must be in the future"),
        ({"time": "9999-01-01T00:00"}, "within two years"),
        ({"time": "2027-03-27"}, "must be a date and a time"),
        ({"time": None}, "must be a date and a time"),
        ({"timezone": "../x"}, "must be a name"),
        ({"text": " "}, "`text` must have"),
    ],
)
async def test_the_model_is_told_which_time_was_set_or_why_none(bot, given, told):
    async with bot(("remind", TEA[1] | given), "Well.") as chat:
        shown = await chat.say("go")
        assert told in chat.model_requests[-1]["messages"][-1]["content"] and len(shown) == 2 - ("must" in told) - (
            "two" in told
        )


async def test_only_its_own_person_withdraws_a_reminder_and_the_others_stay(bot):
    def withdraw_tea(chat):
        (line,) = [
            line for line in chat.model_requests[-1]["tools"][0]["function"]["description"].split("\n") if "tea" in line
        ]
        return "withdraw_request", {"request": line.partition(":")[0]}

    script, team = [[TEA, ("remind", TEA[1] | {"text": "Call Bo"})], ""], "web/main:chat:team"
    async with bot() as chat:
        chat._model._script = lambda messages: script.pop(0)
        await chat.say("two reminders", chat=team)
        call = withdraw_tea(chat)
        for sender, where in ("bo", team), ("ada", None):
            script += [call, "No."]
            assert await chat.say("cancel it", sender=sender, chat=where) == ["No."] and offered(chat) == ["remind"]
        script += [call, ""]
        assert await chat.say("cancel it", chat=team) == [f"The reminder has been withdrawn.\n\n{DUE}"]
        assert ["Call Bo" in text for text in await chat.wait("2h")] == [True]


async def test_an_operators_cancel_says_which_reminder_will_not_come(bot):
    async with bot(TEA, "") as chat:
        await chat.say("go")
        await chat._operations.change_message("cancel", (await chat.messages())[-1]["id"])
        assert await chat.wait("1d") == [f"An operator has cancelled your message.\n\n{DUE}"]


async def test_a_person_has_a_limited_number(bot, monkeypatch):
    monkeypatch.setattr(reminders, "MAX_REMINDERS", 1)
    async with bot(TEA, "", ("remind", TEA[1] | {"text": "More"}), "No.", TEA, "") as chat:
        await chat.say("one")
        assert await chat.say("two") == ["No."] and "1 reminders already" in str(chat.model_requests[-1])
        assert len(await chat.say("mine", sender="bo")) == 1


async def test_a_reminder_outlasts_its_message_and_is_erased_with_its_person(bot):
    async with bot(("remind", TEA[1] | {"time": "2027-06-01T15:00"}), "") as chat:
        await chat.say("go")
        store, person = chat._gateway.store, await Person.find(chat._gateway.store, "ada")
        await person.stop_runs(store, Operator("op"))
        await person.erase(store, Operator("op"))
        assert await chat.wait("100d") == []
        assert [item for kind in (Body, StoredReply) async for item in store.every(kind) if "tea" in str(item)] == []


async def test_after_a_restore_a_reminder_waits_for_an_operator(bot):
    async with bot(TEA, "") as chat:
        await chat.say("go")
        store = chat._gateway.store
        await rewind.hold_unfinished(store, await store.view(origin_of), chat._clock.now)
        assert [await chat.wait("1h"), await chat.retry(), await chat.wait("1h")] == [[], [], [DUE]]


@pytest.mark.parametrize("text", ["Make tea", "Time to make tea"])
async def test_a_retry_does_not_double_a_reminder_that_its_person_has_set_again(bot, text):
    async with bot(TEA, "", ("remind", TEA[1] | {"text": text}), "") as chat:
        await chat.say("go")
        store = chat._gateway.store
        await rewind.hold_unfinished(store, await store.view(origin_of), chat._clock.now)
        await chat.wait("1m")
        assert (await chat.say("again"))[0].endswith(f"please set it again.\n\n{DUE}")
        with pytest.raises(Refused, match="has set this reminder again"):
            await chat.retry()
        assert await chat.wait("2h") == [DUE.replace("Make tea", text)]


async def test_a_retry_sets_each_of_two_reminders_for_one_time_again(bot):
    async with bot([TEA, ("remind", TEA[1] | {"text": "Call Bo"})], "") as chat:
        await chat.say("go")
        store = chat._gateway.store
        await rewind.hold_unfinished(store, await store.view(origin_of), chat._clock.now)
        for _ in range(2):
            await chat.retry()
        assert len(await chat.wait("2h")) == 2


async def test_a_person_finds_the_reminders_that_they_set_under_another_id(world):
    async def remind(message, run):
        listed.append(len(await chat.store.view(lambda tx: reminders.of_sender(tx, message))))
        due = reminders.Reminder(at, "Tea", Request("1", "remind", "", "", ""), ["Tea"], [])
        await chat.store.write(lambda tx: reminders.add(tx, run._lease.item, message=message, reminder=due))

    chat, listed = await world(remind), []
    at = chat.clock.now + 600
    await chat.say("go", sender="1555", session_key="1555", by_sender=True)
    await chat.say("again", sender="US.1", session_key="US.1", by_sender=True, sender_aliases=["1555"])
    assert listed == [0, 1]


async def test_after_a_restore_a_person_is_told_once_and_only_in_the_reminders_own_chat(bot):
    async with bot(TEA, "", "A", "B", "C") as chat:
        await chat.say("go")
        store = chat._gateway.store
        await rewind.hold_unfinished(store, await store.view(origin_of), chat._clock.now)
        await chat.wait("1m")
        assert await chat.say("elsewhere", chat="web/main:chat:team") == ["A"]
        held, answer = await chat.say("hello")
        assert ("on hold" in held, answer, await chat.say("more")) == (True, "B", ["C"])


@pytest.mark.every_store
@pytest.mark.parametrize("text", ["Tea", "Tea " * 500])
async def test_a_reminder_that_the_platform_has_delayed_says_once_that_it_is_late(world, text):
    async def remind(message, run):
        due = reminders.Reminder(chat.clock.now + 600, text, None, [text], [])
        await chat.store.write(lambda tx: reminders.add(tx, run._lease.item, message=message, reminder=due))

    chat = await world(remind)
    await chat.say("go")
    for is_down in True, True, True, False:
        chat.clock.now, chat.refuse = chat.clock.now + 600, lambda text, is_down=is_down: is_down and Retry("down")
        await chat.work()
    assert "\n\n".join(chat.texts) == f"{text}\n\n(Sorry, this reminder is late.)"


async def test_reminders_leave_room_in_the_backlog_for_a_message(bot):
    async with bot([("remind", TEA[1] | {"text": text}) for text in "abcde"], "", "Hello.", backlog=3) as chat:
        assert len(await chat.say("five")) == 2 and "no room" in str(chat.model_requests[-1])
        assert await chat.say("hi", sender="bo") == ["Hello."]


async def test_no_crash_sets_a_reminder_twice_or_confirms_one_that_is_not_set(bot):
    async with bot() as chat:
        chat._model._script = lambda messages: "" if messages[-1]["role"] == "tool" else TEA
        confirmed_before_the_crash = []
        for point in range(20):
            confirmed_before_the_crash = await chat.say("go", sender=f"user{point}", crash_at=point)
            await chat.restart()
            await chat.wait("20s")
        fired = [text.to for text in await chat.wait("2h")]
    assert confirmed_before_the_crash, "the sweep must pass the last write"
    assert sorted(fired) == sorted(f"web/main:user:user{number}" for number in range(20))
