"""Mentions notify where they can, once, and are names elsewhere."""

import pytest

from gateway import Gateway
from gateway.model.documents import Body, StoredReply
from gateway.model.queries import Filter
from gateway.testing import Chat

HANDLER = """
async def handle(message, run):
    if message.text == "ask":
        await run.approve("Pay @eve?", by=["bo"])
    elif message.text.startswith("ask "):
        await run.approve("Pay?", by=["bo"], to=message.text[4:])
    else:
        await run.preview("So far")
        await run.reply(message.text * (3000 if message.text == "**long**." else 1), mention=["bo", "bo"])
        await run.reply("End")
"""


@pytest.fixture
async def server(serve, tmp_path):
    (tmp_path / "mentioning.py").write_text(HANDLER)
    agent = {"type": "python", "handler": f"{tmp_path}/mentioning.py:handle"}
    return await serve(agent=agent, account={"buttons": True}, feishu={"preview": True})


@pytest.mark.parametrize("name", ["feishu", "dingtalk"])
async def test_every_way_of_sending_notifies_once(server, fakes, name):
    fake, group = getattr(fakes, name), f"{name}/main:chat:oc_ops"
    texts = ['@eve <at user_id="eve"></at>', "**long**.", "ask", f"ask {group}"]
    for number, text in enumerate(texts):
        await server.deliver(fake.message(text, group=True, chat=f"chat{number}"))
        await server.quiet()
        assert fake.notified == ["bo"] * (number + 1)
    await server.send(group, "Red", "k", wait=10, mention=["cy"])
    assert fake.notified[len(texts) :] == ["cy"]


async def test_a_key_stands_for_its_mentions_and_an_adapter_without_them_shows_names(server, fakes):
    to = fakes.whatsapp.address()
    await server.deliver(fakes.whatsapp.message("Hi"))
    assert await fakes.whatsapp.sees(2) == ["@bo\n\nHi", "End"]
    for people, status in ((["bo", "cy"], 202), (["cy", "bo"], 202), (["bo"], 422), ([], 422), (["all"], 400)):
        assert (await server.send(to, "Red", "k", mention=people)).status == status


async def test_a_later_entry_does_not_mention_again():
    async def handle(message, run):
        await run.reply("Look", mention=["bo", "cy"] if run.entry == 1 else ["cy", "bo"])
        return "Yes" if await run.approve("Go?") else "No"

    async with Chat(handle) as chat:
        await chat.say("hi", chat="test/main:chat:ops")
        await chat.tap("Yes")
        assert [shown.mentions for shown in chat.replies] == [["bo", "cy"], ["ada"], []]


async def test_an_id_is_neither_markup_nor_everyone():
    async def handle(message, run):
        await run.reply("Look", mention=[message.text])

    async with Chat(handle) as chat:
        for id in ("all", "@ALL", "@_all", "x@everyone", 'a"></at>', "a b", "a\n", "dtmd://x", "test/main:user:bo"):
            assert not any(shown.mentions for shown in await chat.say(id))
            assert (await chat.messages())[-1]["state"] == "failed"


async def test_erasure_removes_one_persons_mentions_from_the_store(server):
    await server.cli("send", "feishu/main:chat:oc_ops", "Red", "--key", "k", "--mention=ou_bo", "--mention=ou_cy")
    await server.cli("erase", "--sender", "ou_bo", "--yes")
    gateway = Gateway.from_file(server.path)
    async with gateway.store_opened():
        (reply,) = await gateway.store.page(StoredReply, Filter(), 10)
        body = await gateway.store.view(lambda tx: tx.need(Body, reply.record_id))
    assert (reply.text, [person.id for person in reply.mentions], body.send.mentions) == ("Red", ["ou_cy"], ["ou_cy"])
