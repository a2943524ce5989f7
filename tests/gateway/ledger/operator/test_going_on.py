"""Neither resolving an action nor a bulk retry repeats what was done meanwhile, or goes against the sender's will."""

from contextlib import suppress
from functools import partial

import pytest

from gateway import Never, NotDone, NotStarted
from gateway.admin.search import Query
from gateway.ledger.inbox import call_outcomes, runs
from gateway.model.documents import Action, run_lane
from gateway.model.queries import Filter
from gateway.support.errors import Fenced
from tests.support.world import ACCOUNT

DAY = 86400


class Shop:
    """Pays what a message says. While `trouble` is set, the payment awaits it first."""

    def __init__(self, trouble=None):
        self.paid, self.trouble = [], trouble

    async def pay(self, what):
        if self.trouble:
            await self.trouble()
        self.paid.append(what)

    async def __call__(self, message, run):
        await run.once("pay", partial(self.pay, message.text))


async def times_out():
    raise TimeoutError


async def resolve(chat, name, verdict="not-done"):
    (action,) = [one async for one in chat.operations.effects(Filter(state="unknown")) if one.name == name]
    await chat.operations.change_action(verdict, action.id)
    await chat.work()


async def retry_all(chat, *include):
    chosen = await chat.operations.eligible("retry", Query(Filter()), include)
    await chat.operations.change_all("retry", chosen["ids"])
    await chat.work()


@pytest.mark.parametrize("meanwhile", ["it is purged", "the clock was set back"])
@pytest.mark.every_store
async def test_a_second_request_counts_whatever_time_has_done(world, meanwhile):
    chat = await world(shop := Shop(times_out))
    await chat.say("40")
    shop.trouble = None
    chat.clock.now -= 60 * (meanwhile == "the clock was set back")
    await chat.say("40")
    if meanwhile == "it is purged":
        await chat.purge(after=100 * DAY)
    await resolve(chat, "pay")
    assert shop.paid == ["40"]


@pytest.mark.parametrize("first", ["declined", "in doubt"])
@pytest.mark.parametrize(("writer", "paid"), [("ada", ["again"]), ("bo", ["again", "first"])])
@pytest.mark.stores_in_turn
async def test_a_bulk_retry_leaves_out_a_request_that_its_sender_may_have_repeated(world, first, writer, paid):
    async def declines():
        raise NotDone("the bank is closed")

    chat = await world(shop := Shop(declines if first == "declined" else times_out))
    await chat.say("first", group=True)
    shop.trouble = None
    await chat.say("again", sender=writer, group=True)
    if first == "in doubt":
        await resolve(chat, "pay")
    await retry_all(chat)
    assert shop.paid == paid
    await retry_all(chat, "overtaken")
    assert shop.paid == ["again", "first"]


async def test_a_business_key_that_is_done_does_not_let_both_requests_take_the_next_step(world):
    async def handler(message, run):
        await run.once("reserve", times_out, key="order 1", scope="global")
        await shop(message, run)

    shop, chat = Shop(), await world(handler)
    await chat.say("40")
    await chat.say("40")
    await resolve(chat, "reserve", "done")
    assert (shop.paid, await chat.states()) == (["40"], ["interrupted", "done"])


async def test_a_message_that_was_stopped_during_an_action_stays_stopped_if_that_ends_in_doubt(world):
    async def stopped_meanwhile():
        await chat.deliver(chat.type("/stop"))
        raise TimeoutError

    chat = await world(shop := Shop(stopped_meanwhile), agent={"commands": True})
    told = await chat.say("40")
    shop.trouble = None
    await resolve(chat, "pay")
    await retry_all(chat)
    assert (shop.paid, (await chat.states())[0]) == ([], "cancelled")
    assert told[-1].endswith("I cannot tell whether these steps were done:\n\npay")


@pytest.mark.parametrize("then", ["a timeout", "a restore"])
async def test_an_operator_is_not_told_that_a_stopped_message_waits_for_its_unknown_action(world, then):
    async def stopped_meanwhile():
        await chat.deliver(chat.type("/stop"))
        if then == "a restore":
            await chat.restore()
        raise TimeoutError

    chat = await world(Shop(stopped_meanwhile), agent={"commands": True})
    await chat.deliver(chat.type("40"))
    with suppress(Fenced):
        await chat.work()
    (action,) = [one async for one in chat.operations.effects(Filter(state="unknown")) if isinstance(one, Action)]
    view = await chat.operations.change_action("dismiss", action.id)
    assert (view["outcome"], (await chat.messages())[0]["blocked_on"]) == ("Dismissed.", [])


async def test_a_bulk_retry_leaves_out_what_had_failed_before_a_restore(world):
    chat = await world(lambda message, run: 1 / 0)
    await chat.say("40")
    await chat.restore()  # it may have been retried since the backup
    chat.handler = shop = Shop()
    await retry_all(chat)
    assert shop.paid == []
    await retry_all(chat, "restored")
    assert shop.paid == ["40"]


async def test_a_bulk_resend_leaves_out_a_reply_that_had_failed_before_a_restore(world):
    chat = await world(lambda message, run: run.reply(message.text))
    chat.refuse = lambda text: Never("refused")
    await chat.say("before")
    await chat.restore()  # it may have been resent since the backup
    await chat.say("after")
    chat.refuse = lambda text: None
    found = await chat.operations.eligible_replies("resend", Filter())
    (refusal,) = (await chat.operations.change_all("resend", found["ids"], replies=True))["refused"]
    await chat.work()
    assert chat.texts == ["after"] and "before a restore" in refusal


@pytest.mark.parametrize(("change", "paid"), [("recalls", []), ("edits", ["4"])])
async def test_a_recall_or_an_edit_counts_though_it_dates_from_before_a_restore(world, change, paid):
    chat = await world(shop := Shop())
    request = await chat.deliver(chat.type("40"))
    amendment = chat.type("4", **{change: request.id})
    chat.clock.now += 5
    await chat.restore()
    await chat.deliver(amendment)
    await retry_all(chat, "restored")
    assert shop.paid == paid


@pytest.mark.parametrize("ended", ["stale", "unreachable"])
async def test_a_retry_goes_by_the_edit_of_a_message_that_never_started(world, ended):
    async def unreachable(message, run):
        raise NotStarted

    chat = await world(unreachable)
    request = chat.type("40")
    if ended == "stale":
        chat.clock.now += 1
        await chat.restore()
    await chat.deliver(request)
    await chat.work()
    chat.clock.now += 3600
    await chat.work()
    assert await chat.states() == ["stale" if ended == "stale" else "failed"]
    chat.handler = shop = Shop()
    await chat.say("4", edits=request.id)
    await chat.retry()
    assert shop.paid == ["4"]


@pytest.mark.parametrize("is_put_off_first", [False, True])
@pytest.mark.parametrize("ending", ["an error", "a crash", "an unknown action"])
async def test_whoever_edits_a_message_that_ended_early_is_told_that_its_earlier_text_stands(
    world, is_put_off_first, ending
):
    async def unreachable(message, run):
        raise NotStarted

    chat = await world(unreachable, agent={"on_crash": "hold"})
    await chat.deliver(chat.type("40"))
    if is_put_off_first:
        await chat.work()
    chat.clock.now += 1
    chat.handler = Shop(times_out) if ending == "an unknown action" else lambda message, run: 1 / 0
    if ending == "a crash":
        await chat.store.write(runs.claim, run_lane(ACCOUNT), 1)
        await chat.store.attach()  # as after a crash
    await chat.work()
    assert await chat.states() == ["failed" if ending == "an error" else "interrupted"]
    (notice,) = await chat.say("4", edits="in0")
    assert "going by its earlier text" in notice


@pytest.mark.parametrize(("is_recalled", "paid"), [(False, ["40"]), (True, [])])
@pytest.mark.every_store
async def test_of_a_message_and_its_stale_copy_only_the_first_is_retried_or_recalled(world, is_recalled, paid):
    chat = await world(lambda message, run: 1 / 0)
    request = await chat.deliver(chat.type("40"))
    await chat.work()
    chat.clock.now += 1000
    await chat.restore()
    await chat.deliver(request)
    assert await chat.states() == ["failed", "stale"]
    if is_recalled:
        await chat.say("", recalls=request.id)
    chat.handler = shop = Shop()
    await retry_all(chat, "stale", "restored")
    assert shop.paid == paid


@pytest.mark.parametrize("how", ["recall", "stop"])
@pytest.mark.every_store
async def test_a_sender_whose_id_has_changed_can_still_stop_their_message(world, how):
    async def handler(message, run):
        await run.sleep(60)
        await shop(message, run)

    shop, chat = Shop(), await world(handler, agent={"commands": True})
    await chat.say("40", sender="phone", session_key="phone", by_sender=True)
    renamed = {"sender": "uid", "session_key": "uid", "sender_aliases": ["phone"], "by_sender": True}
    await chat.say("/stop", recalls="in0" * (how == "recall"), **renamed)
    chat.clock.now += 60
    await chat.work()
    assert shop.paid == []


async def test_a_served_call_that_is_cancelled_in_doubt_keeps_its_key_and_stays_unknown_once_erased(world):
    async def cancelled_meanwhile():
        await chat.operations.change_message("cancel", call.key)
        raise TimeoutError

    chat = await world(shop := Shop(cancelled_meanwhile))
    chat.store.rules.accounts[ACCOUNT].serves_tools = True
    call = await chat.deliver(chat.type("40", sent_at=None))
    await chat.work()
    await chat.erase("ada")
    shop.trouble = None
    await chat.purge(after=100 * DAY)
    await chat.deliver(call)
    await chat.work()
    outcome = await chat.store.view(partial(call_outcomes.under_key, key=call.key))
    assert (shop.paid, outcome.state) == ([], "unknown")
