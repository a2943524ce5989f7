"""A message that ends early tells its sender what was done, and does not go on against their will."""

import pytest

from gateway.testing import Chat
from tests.support.model import FAILED

DONE, IN_DOUBT = "These steps were done:", "I cannot tell whether these steps were done:"


class Shop:
    def __init__(self, **options):
        self.paid, self.times_out, self.options = [], True, options

    def pay(self):
        if self.times_out:
            raise TimeoutError
        self.paid.append(40)

    async def __call__(self, message, run):
        if message.text != "pay":
            return "Noted."
        await run.once("reserve", lambda: None)
        await run.once("pay", self.pay, **self.options)
        return "Paid."


async def test_a_failure_names_what_was_done_and_a_later_doubt_is_told_too():
    async def handler(message, run):
        await run.once("reserve", lambda: None)
        assert run.entry > 1
        await run.once("pay", Shop().pay)

    async with Chat(handler) as chat:
        assert await chat.say("go") == [f"{FAILED}\n\n{DONE}\n\nreserve"]
        (notice,) = await chat.retry()
        assert notice.endswith(f"{DONE}\n\nreserve\n\n{IN_DOUBT}\n\npay")


async def test_stop_reaches_a_message_that_waits_for_an_operator():
    async with Chat(shop := Shop(), commands=True) as chat:
        await chat.say("pay")
        (notice,) = await chat.say("/stop")
        assert notice.startswith("Stopped.") and notice.endswith(f"reserve\n\n{IN_DOUBT}\n\npay")
        shop.times_out = False
        assert (await chat.resolve("pay", done=False), shop.paid) == ([], [])
        assert (await chat.messages())[0]["state"] == "cancelled"


@pytest.mark.every_store
@pytest.mark.parametrize(("writer", "state"), [("ada", "interrupted"), ("bo", "done")])
async def test_resolving_only_records_the_fact_if_the_sender_has_written_since(world, writer, state):
    chat = await world(shop := Shop())
    await chat.say("pay", group=True)
    shop.times_out = False
    await chat.say("pay", sender=writer, group=True)
    (action,) = (await chat.messages())[0]["blocked_on"]
    said = await chat.operations.change_action("not-done", action)
    await chat.work()
    assert (len(shop.paid), (await chat.states())[0]) == (1 + (writer == "bo"), state)
    assert ("has written since" in said["outcome"]) == (writer == "ada")


async def test_a_second_request_that_was_carried_out_still_counts_once_it_is_recalled():
    async with Chat(shop := Shop()) as chat:
        await chat.say("pay")
        shop.times_out = False
        await chat.say("pay", id="again")
        await chat.say("", recalls="again")
        assert (await chat.resolve("pay", done=False), shop.paid) == ([], [40])


async def test_a_request_that_was_edited_after_it_stopped_does_not_go_on_by_itself():
    async with Chat(shop := Shop()) as chat:
        await chat.say("pay", id="first")
        shop.times_out = False
        await chat.say("do not pay", edits="first")
        assert (await chat.resolve("pay", done=False), shop.paid) == ([], [])


@pytest.mark.parametrize(
    ("answer", "told", "outcome"),
    [
        ("which booking?", "expired", "unanswered"),
        ("sí", "expired", "unanswered"),
        ("no", "refused", "refused"),
        ("no, too dear", "refused", "refused"),
        ("yes", "approved", "approved"),
    ],
)
async def test_only_a_no_refuses(world, answer, told, outcome):
    async def handler(message, run):
        if message.text != "go":
            return None
        decision = await run.decide("Keep your booking?")
        return " ".join(name for name in ("approved", "refused", "expired") if getattr(decision, name))

    chat = await world(handler)
    await chat.say("go")
    assert (await chat.say(answer), await chat.audit()) == ([told], [("approval", outcome)])


@pytest.mark.parametrize("error", [TimeoutError, None])
async def test_after_a_restore_a_retry_asks_again_though_the_message_had_ended_before(world, error):
    async def handler(message, run):
        if await run.approve("Pay?"):
            assert mended or error
            await run.once("pay", shop.pay)

    shop, mended, chat = Shop(), [], await world(handler)
    await chat.say("go")
    await chat.say("yes")
    await chat.restore()
    for action in (await chat.messages())[0]["blocked_on"]:
        await chat.operations.change_action("not-done", action)
    shop.times_out = mended.append(True)
    assert ([text[:4] for text in await chat.retry()], shop.paid) == (["Pay?"], [])
