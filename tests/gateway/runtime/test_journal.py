"""A handler that waits behaves as if it had never stopped. If it cannot, it is interrupted, and starts nothing."""

import asyncio
import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from http import HTTPStatus
from types import SimpleNamespace

import aiohttp
import pydantic
import pytest

from gateway import File, NotDone, NotStarted
from gateway.model.documents import Step
from gateway.testing import Chat


def raising(error):
    def fail():
        raise error

    return fail


async def states(chat):
    return [message["state"] for message in await chat.messages()]


async def test_an_inner_not_done_makes_the_outer_action_unknown():
    async def handler(message, run):
        async def pay_and_mail():
            paid.append(40)
            await run.once("mail", raising(NotDone("no server")))

        await run.once("pay", pay_and_mail, retries=2)

    paid = []
    async with Chat(handler) as chat:
        await chat.say("go")
        assert (paid, await chat.actions()) == ([40], [("pay", "unknown"), ("mail", "failed")])


@pytest.mark.parametrize(("answer", "tries"), [("No", 1), ("Yes", 2)])
async def test_an_idempotent_actions_error_is_replayed(answer, tries):
    def charge():
        calls.append(1)
        if len(calls) == 1:
            raise ConnectionError("reset")

    async def handler(message, run):
        try:
            await run.once("charge", charge, idempotent=True)
        except ConnectionError as error:
            if await run.approve(f"{error}. Try again?"):
                await run.once("charge", charge, idempotent=True)
        return "over"

    calls = []
    async with Chat(handler) as chat:
        await chat.say("pay")
        assert (await chat.tap(answer), len(calls)) == (["over"], tries)


class Declined(NotDone):
    def __init__(self, code):
        super().__init__(f"declined with {code}")
        self.status, self.response, self.why, self.amount = code, object(), HTTPStatus(code), Decimal("19.99")


@pytest.mark.parametrize(
    "error",
    [
        Declined(402),
        KeyError("order"),
        FileNotFoundError(2, "No such file", "a.txt"),
        json.JSONDecodeError("bad", "{", 1),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid"),
        aiohttp.ClientResponseError(aiohttp.RequestInfo("http://shop", "GET", {}), (), status=503, message="busy"),
        ExceptionGroup("two", [ValueError("a"), TimeoutError()]),
        ValueError("half an emoji \ud83d"),
    ],
    ids=lambda error: type(error).__name__,
)
async def test_an_error_comes_back_with_its_class_its_text_and_its_plain_attributes(error):
    async def handler(message, run):
        try:
            await run.read(raising(error))
        except type(error) as caught:
            plain = [getattr(caught, name, None) for name in ("status", "errno", "filename", "pos", "why", "amount")]
            seen.append((str(caught).encode(errors="replace"), plain, repr(getattr(caught, "exceptions", ""))))
        await run.sleep("1h")

    seen = []
    async with Chat(handler) as chat:
        await chat.say("go")
        await chat.restart()
        await chat.wait("1h")
        assert (seen[1], await states(chat)) == (seen[0], ["done"])


@pytest.mark.parametrize("reads", [False, True])
async def test_a_long_sleep_is_not_taken_for_a_short_one(reads):
    async def handler(message, run):
        while not (await run.read(lambda: bool(shipped)) if reads else shipped):
            await run.sleep("1h")
        await run.sleep("14d")
        await run.once("pay", partial(paid.append, 1))

    shipped, paid = [], []
    async with Chat(handler) as chat:
        await chat.say("go")
        shipped.append(True)
        await chat.wait("1h")
        if not reads:
            (message,) = await chat.messages()
            assert all(words in message["reason"] for words in ("of 3,600 s", "of 1,209,600 s", "run.read"))
            await chat.retry()
        await chat.wait("13d")
        assert paid == []
        await chat.wait("1d")
        assert (paid, await states(chat)) == ([1], ["done"])


@pytest.mark.every_store
async def test_state_is_set_once_at_the_wait_and_read_afresh_after_it(world):
    async def handler(message, run):
        if message.text == "cancel":
            was = await run.state.get("trial")
            await run.state.set("trial", False)
            return f"was {was}"
        await run.state.set("trial", True)
        for _ in range(2):
            await run.sleep("1d")
        return "charged" if await run.state.get("trial") else "not charged"

    chat = await world(handler)
    await chat.say("start")
    await chat.say("cancel")
    for _ in range(2):
        chat.clock.now += 86400
        await chat.work()
    assert (chat.texts, [step async for step in chat.store.every(Step)]) == (["was True", "not charged"], [])


async def test_what_was_read_before_a_wait_stays_what_it_was():
    async def handler(message, run):
        if message.text != "cancel":
            await run.state.set("order", message.text)
            await run.once("pick", lambda: None, key=message.text, scope="global")
            return "picked"
        order, history = await run.state.get("order"), await run.history()
        picked = await run.look_up("pick", key="B", scope="global")
        await run.sleep("1h")
        return f"{order} {len(history)} {picked.state}, now {await run.state.get('order')} {len(await run.history())}"

    async with Chat(handler) as chat:
        for text in ("A", "cancel", "B"):
            await chat.say(text)
        assert await chat.wait("1h") == ["A 2 None, now B 4"]


async def test_a_renamed_action_is_not_done_again_on_the_same_yes(world):
    async def handler(message, run):
        if await run.approve("Pay?"):
            await run.once(names[0], partial(paid.append, 1), idempotent=True)
            await run.sleep("1h")

    names, paid, chat = ["charge"], [], await world(handler)
    await chat.say("go")
    await chat.say("yes")
    names[0] = "collect"
    chat.clock.now += 3600
    await chat.work()
    assert "These steps were done:\n\ncharge" in chat.texts[-1]
    assert "the action 'charge', but the handler came to the action 'collect'" in (await chat.messages())[0]["reason"]
    assert ((await chat.retry())[0][:4], paid) == ("Pay?", [1])
    assert await chat.audit() == [("approval", "approved"), ("charge", "done"), ("retry", "done")]


async def test_a_retry_goes_on_as_before_once_the_old_code_is_back():
    async def handler(message, run):
        if await run.approve("Pay?"):
            await run.once(names[0], lambda: None)
            await run.sleep("1h")
        return "over"

    names = ["charge"]
    async with Chat(handler) as chat:
        await chat.say("go")
        await chat.tap("Yes")
        names[0] = "collect"
        await chat.wait("1h")
        names[0] = "charge"
        assert await chat.retry() == ["over"]


async def test_a_question_is_not_asked_anew_once_its_answer_has_been_acted_on(world):
    async def handler(message, run):
        invoice = unpaid[0]
        if await run.approve(f"Pay {invoice}?"):
            await run.once("pay", partial(unpaid.remove, invoice))
            await run.sleep("1h")
            return f"{invoice} is paid"
        return None

    unpaid, chat = ["A", "B"], await world(handler)
    await chat.say("go")
    await chat.say("yes")
    chat.clock.now += 3600
    await chat.work()
    assert ([text[:6] for text in chat.texts], (await chat.states())[0]) == (["Pay A?", "I was "], "interrupted")
    assert await chat.audit() == [("approval", "approved"), ("pay", "done")]


async def test_a_changed_send_is_held_until_its_question_is_asked_anew():
    async def handler(message, run):
        await run.reply(f"I am asking for {prices[0]}.")
        return str(await run.approve(f"Pay {prices[0]}?", to="test/main:user:boss"))

    prices = [5]
    async with Chat(handler) as chat:
        await chat.say("go")
        prices[0] = 900
        assert {"I am asking for 900.", "Pay 900?"} <= {text.split("\n")[0] for text in await chat.tap("Yes")}
        assert (await chat.tap("Yes")).count("True") == 1
        assert sum(text.startswith("I am asking") for text in chat.replies) == 2


@pytest.mark.parametrize("result", [None, object()], ids=["stored", "not JSON"])
async def test_a_retry_never_goes_back_to_a_failure_that_another_action_has_made_up_for(result):
    async def handler(message, run):
        try:
            await run.once("card", lambda: tries.append("card") or raising(NotDone())())
        except NotDone:
            await run.once("bank", lambda: tries.append("bank") or result)
        assert run.entry > 1

    tries = []
    async with Chat(handler) as chat:
        await chat.say("go")
        await chat.retry()
        assert (tries, await states(chat)) == (["card", "bank"], ["failed" if result else "done"])


async def test_a_handler_that_has_not_started_reads_afresh():
    async def handler(message, run):
        await run.sleep("1m")
        if not await run.read(lambda: bool(up)):
            raise NotStarted("the shop is down")
        return "open"

    up = []
    async with Chat(handler) as chat:
        await chat.say("go")
        await chat.wait("1m")
        up.append(True)
        assert await chat.wait("1m") == ["open"]


async def slowly(value, seconds):
    await asyncio.sleep(seconds)
    if isinstance(value, Exception):
        raise value
    return value


async def in_order_of_completion(run):
    reads = [asyncio.create_task(run.read(partial(slowly, n, (3 - n) / 50))) for n in range(3)]
    return [await read for read in asyncio.as_completed(reads)]


async def by_workers(run):
    async def worker():
        while items:
            item = items.pop()
            done.append(await run.once("work", partial(slowly, item, item % 3 / 40), key=item, scope="message"))

    items, done = [*range(7)], []
    await asyncio.gather(worker(), worker())
    return done


async def after_a_pause_that_varies(run):
    async def one(number):
        await asyncio.sleep((number + run.entry) % 3 / 50)
        return await run.read(lambda: f"{number} on entry {run.entry}")

    return await asyncio.gather(*map(one, range(3)))


async def in_a_group_that_fails(run):
    async def steady():
        for number in range(2):
            seen.append(await run.read(partial(slowly, number, 0.01)))
        await run.read(hang)

    async def hang():
        is_hanging.set()
        await asyncio.Future()

    async def fail():
        await is_hanging.wait()
        raise ValueError

    seen, is_hanging = [], asyncio.Event()
    with suppress(ExceptionGroup):
        async with asyncio.TaskGroup() as group:
            group.create_task(run.read(fail))
            group.create_task(steady())
    return seen


async def in_a_group_that_fails_just_before(outcome, run):
    """Both reads end in one round of the event loop."""

    async def end(value):
        await both.wait()
        if isinstance(value, Exception):
            raise value
        return value

    async def read(value):
        seen.append(await run.read(partial(end, value)))

    seen, both = [], asyncio.Event()
    asyncio.get_running_loop().call_later(0.05, both.set)
    try:
        async with asyncio.TaskGroup() as group:
            for value in (ValueError(), outcome):
                group.create_task(read(value))
    except ExceptionGroup as errors:
        return seen, len(errors.exceptions)


async def with_a_timeout(run):
    try:
        return await asyncio.wait_for(run.read(partial(slowly, "late", 60 * (run.entry == 1))), 0.05)
    except TimeoutError:
        return "too slow"


async def from_threads(run):
    def work(name):
        return run.once_sync(name, lambda: run.entry), run.read_sync(lambda: f"{name} {run.entry}")

    return await asyncio.gather(*(asyncio.to_thread(work, name) for name in "abc"))


async def beside_a_librarys_task(run):
    if run.entry == 1:
        await asyncio.create_task(asyncio.sleep(0))
    return await asyncio.gather(run.read(lambda: "a"), run.read(lambda: "b"))


@pytest.mark.parametrize(
    "work",
    [
        in_order_of_completion,
        by_workers,
        after_a_pause_that_varies,
        in_a_group_that_fails,
        partial(in_a_group_that_fails_just_before, "a value"),
        partial(in_a_group_that_fails_just_before, KeyError()),
        with_a_timeout,
        from_threads,
        beside_a_librarys_task,
    ],
)
async def test_tasks_get_their_own_outcomes_in_the_order_of_the_first_entry(work):
    async def handler(message, run):
        results.append(await work(run))
        await run.sleep("1h")

    results = []
    async with Chat(handler) as chat:
        await chat.say("go")
        await chat.wait("1h")
        assert (results[1:], await states(chat)) == (results[:1], ["done"])


async def test_a_new_task_starts_nothing_while_steps_are_left_to_meet(monkeypatch):
    async def handler(message, run):
        await asyncio.gather(*(run.once("pay", partial(paid.append, i), key=i, scope="message") for i in invoices))
        await run.sleep("1h")

    monkeypatch.setattr("gateway.runtime.task_order.TASK_PATIENCE", 0.3)
    invoices, paid = ["A"], []
    async with Chat(handler) as chat:
        await chat.say("go")
        invoices.append("B")
        await chat.wait("1h")
        assert (paid, await states(chat)) == (["A"], ["interrupted"])


@pytest.mark.parametrize("on_crash", ["hold", "resume"])
async def test_a_message_that_neither_waits_nor_acts_stores_no_step(world, monkeypatch, on_crash):
    async def handler(message, run):
        await run.reply("One moment.")
        await run.state.set("n", await run.read(lambda: 1) + len(await run.history()))
        return "Done."

    monkeypatch.setattr("gateway.ledger.journal.steps.save", None)
    chat = await world(handler, agent={"on_crash": on_crash})
    assert await chat.say("hi") == ["One moment.", "Done."]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda run: run.read(5), "takes the function"),
        (lambda run: run.read(lambda order: 1), "with no arguments"),
        (lambda run: run.read(object), "not JSON"),
        (lambda run: run.read(lambda: run.sleep(1)), "cannot sleep inside"),
        (lambda run: run.read(lambda: run.approve("Pay?")), "ask first"),
    ],
)
async def test_a_mistake_in_a_read_says_what_is_wrong(call, error):
    async with Chat(lambda message, run: call(run)) as chat:
        await chat.say("go")
        assert error in (await chat.messages())[0]["reason"]


@pytest.mark.parametrize("wait", [lambda run: run.sleep("1h"), lambda run: run.approve("Go on?")])
async def test_a_wait_lets_another_tasks_action_finish(wait):
    async def handler(message, run):
        async def outer():
            await asyncio.sleep(0.1)
            await run.once("inner", lambda: None)

        await asyncio.gather(run.once("outer", outer), wait(run))

    async with Chat(handler) as chat:
        await chat.say("go")
        assert (await chat.actions(), await states(chat)) == ([("outer", "done"), ("inner", "done")], ["waiting"])


async def test_a_replayed_error_keeps_the_plain_facts_of_its_response_and_names_what_it_has_lost():
    async def handler(message, run):
        try:
            await run.read(raising(error))
        except OSError as caught:
            await run.reply(f"HTTP {caught.response.status_code}")
            await run.sleep("1h")
            await run.reply("awake")
            return caught.response.json()

    error = OSError("refused")
    error.response = SimpleNamespace(status_code=503, json=dict)
    async with Chat(handler) as chat:
        assert [await chat.say("go"), (await chat.wait("1h"))[0]] == [["HTTP 503"], "awake"]
        assert "used response.json of a replayed error" in (await chat.messages())[0]["reason"]


async def test_a_read_may_give_a_file():
    async def handler(message, run):
        sheet = await run.read(lambda: File("a.csv", f"entry {run.entry}".encode()))
        await run.sleep("1h")
        return sheet.data.decode()

    async with Chat(handler) as chat:
        assert [await chat.say("go"), await chat.wait("1h")] == [[], ["entry 1"]]


class Order(pydantic.BaseModel):
    amount: int


async def swapped_reads(run):
    def price():
        return 500

    def fee():
        return 5

    for read in (price, fee)[:: 1 if run.entry == 1 else -1]:
        await run.read(read)


async def workers_that_swap_their_items(run):
    async def worker(number):
        await asyncio.sleep((number + run.entry) % 2 / 50)
        item = items.pop()
        await run.read(lambda: item)

    items = ["A", "B"]
    await asyncio.gather(worker(0), worker(1))


async def an_error_that_cannot_be_rebuilt(run):
    with suppress(Exception):
        await run.read(lambda: Order())


async def a_timeout_that_is_gone(run):
    with suppress(TimeoutError):
        await asyncio.wait_for(run.read(partial(slowly, 1, 60)), 0.01 if run.entry == 1 else None)


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (swapped_reads, "came at another place"),
        (workers_that_swap_their_items, "another task's"),
        (an_error_that_cannot_be_rebuilt, "ValidationError cannot be raised again"),
        (a_timeout_that_is_gone, "cancelled run.read, and this one has not"),
    ],
)
async def test_a_replay_that_would_go_wrong_unseen_is_interrupted(monkeypatch, work, cause):
    async def handler(message, run):
        await work(run)
        await run.sleep("1h")
        await run.once("pay", lambda: None)

    monkeypatch.setattr("gateway.runtime.task_order.TASK_PATIENCE", 0.3)
    async with Chat(handler) as chat:
        await chat.say("go")
        await chat.wait("1h")
        assert (cause in (await chat.messages())[0]["reason"], await chat.actions()) == (True, [])


async def test_a_pool_of_threads_cannot_read():
    async def handler(message, run):
        await asyncio.get_running_loop().run_in_executor(None, run.read_sync, int)

    async with Chat(handler) as chat:
        await chat.say("go")
        assert "pool of threads" in (await chat.messages())[0]["reason"]


async def test_a_reply_from_a_timer_task_does_not_cost_the_first_yes():
    async def handler(message, run):
        async def tick():
            await asyncio.sleep(0.05)
            await run.reply("Still working.")
            has_replied.set()

        has_replied = asyncio.Event()
        ticker = asyncio.create_task(tick())
        await run.read(has_replied.wait)
        ticker.cancel()
        return str(await run.approve("Go on?"))

    async with Chat(handler) as chat:
        assert [await chat.say("go"), await chat.tap("Yes")] == [["Still working.", "Go on?"], ["True"]]


async def test_a_not_done_from_a_thread_or_an_earlier_task_does_not_speak_for_the_outer_action():
    async def handler(message, run):
        mail = asyncio.create_task(run.once("mail", raising(NotDone())))
        await run.once("pay", lambda: mail, retries=2)

    async with Chat(handler) as chat:
        await chat.say("go")
        assert sorted(await chat.actions()) == [("mail", "failed"), ("pay", "unknown")]


async def test_a_retry_tries_again_what_failed_beside_another_tasks_action():
    async def handler(message, run):
        mail = raising(NotDone()) if run.entry == 1 else int
        await asyncio.gather(run.once("mail", mail), run.once("book", partial(slowly, 1, 0.05)))
        return "ok"

    async with Chat(handler) as chat:
        await chat.say("go")
        assert await chat.retry() == ["ok"]


@pytest.mark.parametrize("until", [False, True])
async def test_a_retry_on_another_path_sets_no_state_again_and_skips_only_a_sleep_that_is_over(until):
    async def handler(message, run):
        if message.text == "cancel":
            return await run.state.set("trial", False)
        await run.reply("Welcome" + "!" * (run.entry > 1))
        await run.state.set("trial", True)
        await (run.sleep(until=datetime.now(UTC) + timedelta(14)) if until and run.entry > 1 else run.sleep("1h"))
        return f"trial: {await run.state.get('trial')}"

    async with Chat(handler) as chat:
        await chat.say("start")
        await chat.say("cancel")
        await chat.wait("1h")
        assert await chat.retry() == ["Welcome!", "trial: False"][: 2 - until]


async def test_a_retry_does_not_overwrite_state_that_has_changed_since():
    async def handler(message, run):
        await run.state.set("credit", credit := await run.state.get("credit", 0) + 10)
        await run.once("pay", lambda: None)
        assert message.text != "fail" or run.entry > 1
        return str(credit)

    async with Chat(handler) as chat:
        for text in ("fail", "more", "more"):
            await chat.say(text)
        assert await chat.retry() == ["30"]
