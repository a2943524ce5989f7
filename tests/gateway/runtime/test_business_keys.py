"""The result of a business key belongs to the sender who first got it."""

import pytest

from gateway import AlreadyDone
from gateway.model.documents import Action, Step

ALREADY_DONE = "This has already been done, so I have not done it again. Someone will look into it."
ADA, BO = ({"sender": name, "session_key": name} for name in ("ada", "bo"))


class Shop:
    def __init__(self, receipt="receipt of Ada", **options):
        self.calls, self.receipt, self.options = 0, receipt, {"key": "A1", "scope": "global", **options}

    def charge(self):
        self.calls += 1
        return self.receipt

    async def __call__(self, message, run):
        if message.text == "look":
            return str((await run.look_up("charge", **self.options))[:2])
        try:
            receipt = await run.once("charge", self.charge, **self.options)
        except AlreadyDone:
            if message.text != "catch":
                raise
            receipt = "withheld"
        if message.text != "pay":
            await run.sleep("1h")
        return str(receipt)


@pytest.mark.every_store
async def test_only_the_first_sender_gets_the_result_and_nobody_once_they_are_erased(world):
    chat = await world(shop := Shop())
    assert [await chat.say("pay", **ADA) for _ in range(2)] == [["receipt of Ada"]] * 2
    assert [await chat.say(text, **BO) for text in ("pay", "look")] == [[ALREADY_DONE], ["('done', None)"]]
    assert [message["sender"] for message in await chat.messages(needs_person=True)] == ["bo"]
    await chat.erase("ada")
    shop.options["shared"] = True
    assert ([await chat.say("pay", **who) for who in (ADA, BO)], shop.calls) == ([[ALREADY_DONE]] * 2, 1)
    assert "receipt" not in str([action async for action in chat.store.every(Action)])


@pytest.mark.parametrize(("shop", "told"), [(Shop(shared=True), "receipt of Ada"), (Shop(None), "None")])
async def test_a_result_that_is_shared_or_empty_is_given_to_anyone(world, shop, told):
    chat = await world(shop)
    assert ([await chat.say("pay", **who) for who in (ADA, BO)], shop.calls) == ([[told]] * 2, 1)


@pytest.mark.parametrize(
    ("second", "told"),
    [
        ({"sender": "ada", "session_key": "elsewhere"}, "receipt of Ada"),
        ({"sender": "ada2", "sender_aliases": ["ada"]}, "receipt of Ada"),
        ({"sender": "bo"}, ALREADY_DONE),
        ({"sender": "ada", "account_id": "other"}, ALREADY_DONE),
    ],
)
async def test_a_sender_is_known_by_any_of_their_ids_within_their_account(world, second, told):
    chat = await world(Shop())
    await chat.say("pay", group=True)
    assert await chat.say("pay", group=True, **second) == [told]


async def test_a_result_is_erased_after_its_message_is_gone(world):
    chat = await world(Shop(), history="1h")
    await chat.say("pay", **ADA)
    await chat.purge(after=30 * 86400)
    assert await chat.messages() == []
    await chat.erase("ada")
    assert [(action.state, action.result) async for action in chat.store.every(Action)] == [("done", None)]


async def test_already_done_is_replayed_though_the_key_has_been_freed(world):
    chat = await world(shop := Shop())
    await chat.say("pay", **ADA)
    await chat.say("catch", **BO)
    await chat.operations.change_action("remove", "A1")
    chat.clock.now += 3600
    await chat.work()
    assert (chat.texts[-1], shop.calls) == ("withheld", 1)


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("copied", ["result", "history", "state", "inside a read"])
async def test_what_another_message_has_read_of_an_erased_person_goes_too(world, copied):
    async def handler(message, run):
        if message.sender == "ada":
            await run.state.set("last", message.text)
            return await run.once("note", lambda: message.text, key=1, scope="global")
        await {
            "result": lambda: run.once("note", int, key=1, scope="global", shared=True),
            "history": run.history,
            "inside a read": lambda: run.read(run.history),
            "state": lambda: run.state.get("last"),
        }[copied]()
        return await run.sleep("1h")

    async def steps():
        return str([step async for step in chat.store.every(Step)])

    chat = await world(handler)
    await chat.say("SECRET", group=True)
    await chat.say("wait", sender="bo", group=True)
    assert "SECRET" in await steps()
    await chat.erase("ada")
    chat.clock.now += 3600
    await chat.work()
    assert ("SECRET" in await steps(), (await chat.states())[1]) == (False, "interrupted")
