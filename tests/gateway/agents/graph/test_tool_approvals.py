"""LangChain's `HumanInTheLoopMiddleware`, unchanged."""

import pytest
from msgspec.structs import replace

from gateway.model.documents import Record
from tests.support.model import calling, said, starts

TWO_REFUNDS = calling(("refund", {"order": "A_1", "amount": 5}), ("refund", {"order": "B", "amount": 7}))


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_each_tool_call_is_shown_with_its_arguments_and_only_a_yes_runs_it(
    chat_with, langchain_agents, model, mode
):
    model.script = [TWO_REFUNDS, said("<think>hm</think>One is refunded.")]
    async with chat_with(mode) as chat:
        (question,) = await chat.say("refund both")
        assert question.startswith("May I run this? `refund`\n\norder: `A_1`\n\namount: `5`")
        await chat.restart()
        assert "order: `B`" in (await chat.tap("No"))[0]
        assert await chat.tap("Yes") == ["One is refunded."]
    assert (langchain_agents.calls, len(model.requests)) == (["B"], 2)


async def test_a_manager_can_decide_a_tool_call(chat_with, langchain_agents, model):
    model.script = [calling(("refund", {"order": "A", "amount": 5}))]
    async with chat_with("batched", approvals={"to": "test/main:user:boss"}) as chat:
        _, asked = sorted(await chat.say("refund A"))
        assert (asked.to, starts([asked])) == ("test/main:user:boss", ["test: `ada`"])
        assert "answer 2" in await chat.tap("Yes")
    assert langchain_agents.calls == ["A"]


@pytest.mark.parametrize(("before", "after"), [("auto", "en"), ("both", "auto"), ("an older store", "auto")])
async def test_an_open_approval_still_counts_after_the_language_has_changed(
    chat_with, langchain_agents, model, before, after
):
    async def forget_languages(tx):
        for record in await tx.recent_records("test/main", 10):
            tx.put(replace(await tx.need(Record, record.id), language=None))

    model.script = [TWO_REFUNDS, said("Both are refunded.")]
    first = "auto" if before == "auto" else "both"
    opening = "是否执行此操作？" if before == "auto" else "May I run this? / 是否执行此操作？"
    async with chat_with("batched", notices={"language": first}) as chat:
        await chat.say("两笔都退款")
        assert (await chat.tap("Yes"))[0].startswith(f"{opening} `refund`\n\norder: `B`")
        if before == "an older store":
            await chat._gateway.store.write(forget_languages)
        chat._sections["notices"]["language"] = after
        await chat.restart()
        assert await chat.tap("Yes") == ["Both are refunded."]
    assert sorted(langchain_agents.calls) == ["A_1", "B"]
