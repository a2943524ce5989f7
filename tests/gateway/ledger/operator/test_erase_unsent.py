"""What was still to be sent to a person does not leave once they are erased."""

from contextlib import suppress

import pytest

from gateway import File, Receipt
from gateway.admin.erasure import Person
from gateway.ledger.inbox import reminders
from gateway.model.documents import Operator, StoredReply
from gateway.support.errors import Fenced
from tests.support.world import Platform

DAY = 86400


@pytest.fixture
def templates(monkeypatch):
    """Gives the platform a window and a template. It knows the number 1555 as US.1."""

    async def invite(self, reply):
        return Receipt(status="sent", platform_id="template", recipient_ids=["US.1"])

    for name, value in {"window": DAY, "invites": True, "invite": invite}.items():
        monkeypatch.setattr(Platform, name, value)


async def silent(message, run):
    return None


@pytest.mark.every_store
async def test_a_file_that_is_being_uploaded_is_not_sent(world, monkeypatch):
    async def upload(self, file, route):
        await chat.erase("bo")
        return "the file"

    monkeypatch.setattr(Platform, "upload", upload)
    chat = await world(silent)
    await chat.gateway.sends.admit("k", "chat/main:user:bo", "", [File("results.txt", b"positive")])
    with suppress(Fenced):
        await chat.work()
    (reply,) = [one async for one in chat.store.every(StoredReply)]
    assert (chat.texts, reply.outbox, reply.needs_person) == ([], "", False)


@pytest.mark.parametrize(("sent_to", "erased"), [("1555", "US.1"), ("US.1", "1555")])
@pytest.mark.every_store
async def test_a_send_is_erased_under_an_id_that_only_the_platform_has_linked(world, templates, sent_to, erased):
    chat = await world(silent)
    for id in dict.fromkeys(["1555", sent_to]):
        await chat.gateway.sends.admit(id, f"chat/main:user:{id}", "news")
        await chat.work()
    await chat.erase(erased)
    assert [one.text async for one in chat.store.every(StoredReply) if not one.erased] == []


async def test_a_number_that_has_changed_hands_is_not_erased_with_its_former_owner(world, templates):
    chat = await world(silent)
    for id in "US.1", "US.2":
        await chat.say("hi", sender=id, session_key=id, by_sender=True, sender_aliases=["1555"])
    await chat.purge(after=60 * DAY)
    assert [(await Person.find(chat.store, id)).ids for id in ("US.1", "1555")] == [{"US.1"}, {"US.2", "1555"}]


async def test_what_was_stored_while_the_operator_read_the_prompt_is_erased_too(world):
    async def handler(message, run):
        if message.text == "remind me":
            due = reminders.Reminder(chat.clock.now + 600, "Tea", None, ["Tea"], [])
            await chat.store.write(lambda tx: reminders.add(tx, run._lease.item, message=message, reminder=due))

    chat = await world(handler)
    await chat.say("hi")
    person = await Person.find(chat.store, "ada")
    await chat.say("remind me")
    await person.stop_runs(chat.store, Operator("op"))
    await person.erase(chat.store, Operator("op"))
    chat.clock.now += 600
    await chat.work()
    assert chat.texts == []
