"""`by`, `to`, `timeout` and `remind` in an interrupt are always the question's options."""

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from gateway.testing import Chat

TEAM, VALUE = "test/main:chat:team", {}


def ask(state):
    return {"messages": [("assistant", repr(interrupt(VALUE)))]}


graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask")


def chat_that_asks(value, **settings):
    VALUE.clear()
    VALUE.update(value)
    return Chat(type="langgraph", graph=f"{__name__}:graph", **settings)


@pytest.mark.parametrize("by", ["boss", ["boss"], ("boss",), {"boss"}])
async def test_only_the_person_in_by_decides(by):
    async with chat_that_asks({"approve": "Pay?", "by": by}) as chat:
        await chat.say("pay", chat=TEAM)
        assert await chat.tap("Yes") == ["That question is for someone else."]
        assert (await chat.tap("Yes", sender="boss"))[-1] == "True"


@pytest.mark.parametrize(("form", "unanswered"), [("approve", "False"), ("question", "''")])
async def test_a_timeout_alone_is_obeyed(form, unanswered):
    async with chat_that_asks({form: "Pay?", "timeout": "1m"}) as chat:
        assert await chat.say("pay") == ["Pay?"]
        assert (await chat.wait("2m"))[-1:] == [unanswered]


async def test_a_reminder_is_sent():
    async with chat_that_asks({"approve": "Pay?", "remind": "1m"}) as chat:
        assert await chat.say("pay") == ["Pay?"]
        assert "Pay?" in "".join(await chat.wait("2m"))


@pytest.mark.parametrize("settings", [{}, {"approvals": {"to": "test/main:user:cfo"}}])
@pytest.mark.parametrize(
    "option", [{"to": "test/main:usr:boss"}, {"to": ""}, {"to": 7}, {"by": 7}, {"by": []}, {"timeout": "soon"}]
)
async def test_an_option_that_cannot_be_obeyed_fails_the_message_and_asks_nobody(option, settings):
    async with chat_that_asks({"approve": "Pay?", **option}, **settings) as chat:
        assert "Pay?" not in "".join(await chat.say("pay"))
        (message,) = await chat.messages()
    assert message["state"] == "failed"
    assert f'"details": {{"{next(iter(option))}": …}}' in message["reason"]


async def test_under_details_the_same_names_are_only_shown():
    async with chat_that_asks({"approve": "Pay?", "details": {"to": "bob", "by": "Friday"}}) as chat:
        (question,) = await chat.say("pay")
        assert '"to": "bob",\n  "by": "Friday"' in question
        assert await chat.tap("Yes") == ["True"]
