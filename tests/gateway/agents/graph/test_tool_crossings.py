"""A tool that LangChain's middleware guards, where it meets `/stop`, recalls, groups, a restore and the audit trail."""

import pytest

from gateway.admin import audit
from gateway.admin.erasure import Person
from gateway.ledger.tx import origin_of
from gateway.model.documents import Operator
from gateway.model.queries import Filter
from gateway.store import rewind
from tests.support.model import calling, said

REFUND = calling(("refund", {"order": "zinc", "amount": 5}))
BY_BOSS = {"approvals": {"to": "test/main:user:boss"}}


async def trail(chat):
    return [row async for row in audit.rows(chat._gateway.store, Filter())][::-1]


async def erase(chat, sender):
    store, who = chat._gateway.store, Operator("op")
    person = await Person.find(store, sender)
    await person.stop_runs(store, who)
    await person.erase(store, who)


@pytest.mark.parametrize("ending", [{"text": "/stop"}, {"text": "", "recalls": "m1"}], ids=["stop", "recall"])
async def test_a_stopped_call_takes_no_yes_and_the_conversation_goes_on(chat_with, langchain_agents, model, ending):
    model.script = [REFUND, said("Hello")]
    async with chat_with("batched", **BY_BOSS) as chat:
        await chat.say("refund it")
        await chat.say(**ending)
        await chat.tap("Yes")
        assert await chat.say("hi") == ["Hello"]
    assert langchain_agents.calls == []


async def test_in_a_group_only_the_senders_yes_counts_and_is_audited(chat_with, langchain_agents, model):
    model.script = [REFUND]
    async with chat_with("batched") as chat:
        await chat.say("refund it", chat="test/main:chat:team")
        await chat.tap("Yes", sender="bo")
        assert langchain_agents.calls == []
        await chat.tap("Yes")
        decision, action = await trail(chat)
    assert (decision["outcome"], action["outcome"], langchain_agents.calls) == ("approved", "done", ["zinc"])
    assert "zinc" in str(decision)


async def test_an_erased_senders_call_takes_no_yes(chat_with, langchain_agents, model):
    model.script = [REFUND]
    async with chat_with("batched", **BY_BOSS) as chat:
        await chat.say("refund it")
        await erase(chat, "ada")
        await chat.tap("Yes")
        assert "zinc" not in str([await trail(chat), await chat.messages()])
    assert langchain_agents.calls == []


async def test_after_a_restore_the_call_needs_a_new_yes(chat_with, langchain_agents, model):
    model.script = [REFUND, said("Refunded.")]
    async with chat_with("batched") as chat:
        await chat.say("refund it")
        store = chat._gateway.store
        await rewind.hold_unfinished(store, await store.view(origin_of), store.clock.now)
        await chat.tap("Yes")
        assert ("zinc" in (await chat.retry())[0], langchain_agents.calls) == (True, [])
        assert await chat.tap("Yes") == ["Refunded."]
    assert langchain_agents.calls == ["zinc"]
