"""Erasing someone whose id is short takes nothing that only looks like theirs."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from gateway.admin.erasure import Person
from gateway.agents.graph.upkeep import ThreadIndex
from gateway.model.documents import Contact, GraphThread, Operator, Pace, Stranger, Strangers
from gateway.support.errors import Refused

pytestmark = pytest.mark.stores_in_turn
DUE, RUN = 2**40, "ab" * 16


@pytest.fixture
async def chat(world):
    async def handle(message, run):
        return "ok"

    return await world(handle)


async def put(chat, *documents):
    async def write(tx):
        for document in documents:
            tx.put(document)

    await chat.store.transact(write)


async def ids(chat, kind):
    return {document.id async for document in chat.store.every(kind)}


async def erase(chat, id, provider=""):
    await (await Person.find(chat.store, id, provider)).erase(chat.store, Operator("op"))


@pytest.mark.parametrize("id", ["42", "4 2"])
async def test_only_their_own_rate_limits_go(chat, id):
    theirs = [f"chat|@main|user:{id} 60", f"chat|@main|user:{id} invitation 60", "chat|@main|chat:s 60"]
    others = ["chat/main 42", "0a42" * 8, "chat/shop42 1", f"other|@main|user:{id} 60"]
    others += [f"chat|@main|{name} 60" for name in (f"chat:{id}", f"user:1{id}", f"user:{id} b")]
    await chat.say("hi", sender=id)
    await put(chat, *(Pace(name, due=DUE) for name in theirs + others))
    await erase(chat, id)
    assert await ids(chat, Pace) == {*others}


async def test_a_group_with_the_same_id_keeps_its_window(chat):
    theirs, group = ["chat|@main|user:42", "chat|@main|chat:420"], "chat|@main|chat:42"
    await put(chat, Contact(group, ids=[group], due=DUE), *(Contact(id, ids=theirs, due=DUE) for id in theirs))
    await erase(chat, "42")
    assert await ids(chat, Contact) == {group}


@pytest.mark.parametrize(
    "namesake",
    [
        GraphThread("other|a|s", "", ["42"]),
        Contact("other|@main|user:42", due=DUE),
        Strangers("other/main 1", [Stranger("42", "", [], 0, 1, [])], due=DUE),
    ],
)
async def test_a_namesake_is_noticed_though_none_of_their_messages_is_stored(chat, namesake):
    await put(chat, GraphThread("chat|a|s", "", ["42"]), namesake)
    with pytest.raises(Refused, match="42 is on chat and other"):
        await erase(chat, "42")
    await erase(chat, "42", "chat")
    assert namesake.id in await ids(chat, type(namesake))


async def test_an_edit_does_not_prove_that_a_chat_is_private(chat):
    await chat.say("mine", sender="42", group=True)
    await chat.say("changed", sender="42", edits="in0")
    await chat.gateway.sends.admit("news", "chat/main:chat:s", "for everyone")
    assert (await Person.find(chat.store, "42")).sent_to_them == {}


@pytest.mark.parametrize("id", ["42", "new"])
async def test_of_the_threads_that_list_nobody_only_their_own_go(chat, id):
    theirs = {f"chat|a|{base}{end}" for base in (id, "s", f"team|{id}") for end in ("", "|topic|7|new|1", f"|{RUN}")}
    others = {f"chat|a|{id}|bo", "chat|a|bo|new|42", "chat|a|bo|topic|42", "chat|a|team|bo"}
    await put(chat, *(GraphThread(thread, "") for thread in theirs | others))
    messages = [chat.type("hi", sender=id), chat.type("Yes", sender=id, session_key="team", choice="button")]
    await ThreadIndex(chat.store, InMemorySaver(), "", set(), None).erase({id}, "chat", messages)
    assert await ids(chat, GraphThread) == others
