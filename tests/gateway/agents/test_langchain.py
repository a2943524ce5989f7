"""LangChain's `create_agent`, unchanged."""

import pytest

from gateway.testing import Chat
from tests.support.model import calling, said

langchain_agents = pytest.importorskip("tests.support.langchain_agents")
TOO_LONG = {"error": {"message": "the request exceeds the available context size"}}
TWO_REFUNDS = calling(("refund", {"order": "A_1", "amount": 5}), ("refund", {"order": "B", "amount": 7}))


@pytest.fixture
def chat_with(model, monkeypatch):
    monkeypatch.setenv("MODEL_URL", model.origin)
    langchain_agents.calls.clear()
    return lambda name, **more: Chat(type="langgraph", graph=f"{langchain_agents.__name__}:{name}", **more)


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_each_tool_call_is_shown_with_its_arguments_and_only_a_yes_runs_it(chat_with, model, mode):
    model.script = [TWO_REFUNDS, said("<think>hm</think>One is refunded.")]
    async with chat_with(mode) as chat:
        assert await chat.say("refund both") == ["May I run this? `refund`\n\norder: `A_1`\n\namount: `5`"]
        await chat.restart()
        assert "order: `B`" in (await chat.say("no"))[0]
        assert await chat.tap("Yes") == ["One is refunded."]
    assert (langchain_agents.calls, len(model.requests)) == (["B"], 2)


async def test_a_graphs_approvals_can_go_to_a_manager(chat_with, model):
    model.script = [calling(("refund", {"order": "A", "amount": 5}))]
    async with chat_with("batched", approvals={"to": "test/main:user:boss"}) as chat:
        told, asked = sorted(await chat.say("refund A"))
        assert told.startswith("I have asked someone else")
        assert (asked.to, asked.split("\n")[0], await chat.say("yes")) == ("test/main:user:boss", "test: `ada`", [])
        assert await chat.say("yes", sender="boss") == ["answer 2", "answer 3"]
    assert langchain_agents.calls == ["A"]


async def test_a_new_conversation_withdraws_a_graphs_question_to_a_manager(chat_with, model):
    model.script = [calling(("refund", {"order": "A", "amount": 5}))]
    async with chat_with("batched", approvals={"to": "test/main:user:boss"}) as chat:
        for text in ("refund A", "hi"):
            await chat.say(text)
        assert "My open question is cancelled" in str(await chat.say("/new"))
        assert await chat.say("hello") == ["answer 2"]
        await chat.say("yes", sender="boss")
    assert langchain_agents.calls == []


@pytest.mark.parametrize(
    ("graph", "answer", "outcome"),
    [
        ("structured", calling(("Price", {"euros": 40}), content="Let me see."), '"euros": 40'),
        ("plain", calling(("refund", "{oops"), content="Let me see."), "tool call that is malformed"),
        ("plain", calling(("careless", {"order": "A"})), "once_sync"),
        ("plain", said("<think>SECRET", "length"), "cut short"),
        ("plain", calling(("track", {"order": "A"}), ("track", {"order": "B"})), "A has shipped\n\nB has shipped"),
        ("nested", calling(("track", {"order": "A"}), ("track", {"order": "B"})), "A has shipped\n\nB has shipped"),
        ("plain", calling(("track", {}), ("track", {"order": "B"})), "tool's error"),
        ("structured", calling(("Price", {"euros": 40}), ("read_file", {"name": "a"})), '"euros": 40'),
        ("without_messages", said(""), "no `messages`"),
    ],
)
async def test_a_graph_gives_its_result_or_a_clear_failure(chat_with, model, graph, answer, outcome):
    model.script = [answer]
    async with chat_with(graph) as chat:
        (reply,) = await chat.say("hi")
        assert outcome in ((await chat.messages())[0]["reason"] or reply)


async def test_a_thread_that_is_too_long_is_shortened_and_new_starts_another(chat_with, model):
    model.most_characters = 250
    async with chat_with("plain") as chat:
        replies = [await chat.say(f"{number}" * 60) for number in range(6)]
        assert [message["reason"] for message in await chat.messages()] == [""] * 6
        assert all(reply.startswith("answer") for (reply,) in replies)
        assert model.prompts[-1][-3][0] == "4"
        await chat.say("/new")
        await chat.wait("30d")
        await chat.say("hi")
    assert model.prompts[-1] == ["hi"]


async def test_a_thread_is_shortened_again_and_again_after_a_tool_but_not_for_a_tools_own_error(chat_with, model):
    async with chat_with("plain") as chat:
        for number in range(8):
            await chat.say(f"{number}" * 60)
        model.script = [calling(("text_them", {"number": "1"})), calling(("read_file", {"name": "a"}))]
        await chat.say("text")
        assert (langchain_agents.calls, len(model.requests)) == (["1"], 9)
        model.script.append((400, {"error": {"code": "context_length_exceeded"}}))
        model.script.append((400, {"error": {"code": "context_length_exceeded"}}))
        assert await chat.say("read") == ["answer 13"]
    assert len(model.prompts[-1]) < len(model.prompts[-2]) < len(model.prompts[-3])


async def test_a_message_that_the_endpoint_refuses_does_not_stay_in_the_thread(chat_with, model):
    model.script = [said("hello"), (400, {"error": {"code": "content_filter", "message": "filtered"}})]
    async with chat_with("plain") as chat:
        for text in ("hi", "rude", "sorry"):
            await chat.say(text)
    assert model.prompts[-1] == ["hi", "hello", "sorry"]


@pytest.mark.parametrize(
    "refusal",
    [TOO_LONG, (500, TOO_LONG), (413, {}), (429, {"error": {"message": "Request too large: tokens per min"}})],
)
async def test_a_thread_is_shortened_however_the_endpoint_refuses_it(chat_with, model, refusal):
    model.script = [said("a"), refusal]
    async with chat_with("plain") as chat:
        assert (await chat.say("1"), await chat.say("2")) == (["a"], ["answer 3"])
    assert model.prompts[-1] == ["2"]


@pytest.mark.parametrize("refusals", [1, 2])
async def test_a_node_that_runs_again_with_less_repeats_no_reply_and_no_action(chat_with, model, refusals):
    async with chat_with("acts_and_then_asks_the_model") as chat:
        for text in "123":
            await chat.say(text)
        model.script = [(400, TOO_LONG)] * refusals
        assert await chat.say("work") == ["working", f"answer {4 + refusals}"]
    assert langchain_agents.calls == ["work"]


async def test_a_node_that_has_finished_a_task_does_not_run_again_with_less(chat_with, model):
    async with chat_with("acts_and_then_asks_the_model") as chat:
        await chat.say("1")
        model.script = [(400, TOO_LONG)]
        assert ("went wrong" in (await chat.say("task"))[0], langchain_agents.calls) == (True, ["charge"])


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_the_model_is_asked_again_with_less_after_an_approved_tool(chat_with, model, mode):
    model.script = [said("a"), calling(("refund", {"order": "A", "amount": 5})), (400, TOO_LONG)]
    async with chat_with(mode) as chat:
        for text in ("1", "refund"):
            await chat.say(text)
        assert (await chat.say("yes"), langchain_agents.calls) == (["answer 4"], ["A"])


async def test_a_yes_still_covers_only_what_was_shown_after_the_thread_was_shortened(chat_with, model):
    langchain_agents.prices[:] = [10]
    async with chat_with("acts_and_then_asks_the_model") as chat:
        for text in "123":
            await chat.say(text)
        model.script = [(400, TOO_LONG)] * 2
        assert (await chat.say("price"), await chat.say("yes")) == (["Pay 10?"], ["A receipt?"])
        langchain_agents.prices[:] = [9999]
        assert (await chat.say("yes"), langchain_agents.calls) == (["Pay 9999?"], [])


async def test_an_approval_is_shown_whole_or_not_at_all(chat_with):
    async with chat_with("acts_and_then_asks_the_model") as chat:
        assert "went wrong" in (await chat.say("<think>Pay 9999.</think> earlier"))[0]
        assert "reasoning tag" in (await chat.messages())[0]["reason"]


@pytest.mark.filterwarnings("ignore:create_react_agent")
async def test_a_result_for_the_model_does_not_go_out_beside_one_for_the_user(chat_with, model):
    model.script = [calling(("track", {"order": "A"}), ("read_file", {"name": "a"}))]
    async with chat_with("react") as chat:
        assert await chat.say("hi") == ["A has shipped"]


@pytest.mark.parametrize("way", ["pay", "approve", "earlier"])
async def test_a_node_that_has_had_a_yes_does_not_run_again_with_less(chat_with, model, way):
    async with chat_with("acts_and_then_asks_the_model") as chat:
        for text in "123":
            await chat.say(text)
        model.script = [(400, TOO_LONG)]
        assert await chat.say(way) == ["Pay 10?"]
        assert "went wrong" in (await chat.say("yes"))[0]
        await chat.say("4")
    assert (langchain_agents.calls, model.prompts[-1]) == ([way], ["3", "answer 3", "4"])


async def test_a_message_that_is_too_long_by_itself_costs_the_thread_nothing(chat_with, model):
    model.most_characters = 250
    async with chat_with("plain") as chat:
        for text in ("1", "2", "3", "4", "x" * 300, "y" * 300, "5"):
            await chat.say(text)
    assert model.prompts[-1][::2] == [*"12345"]


@pytest.mark.parametrize("broken", [calling(("refund", "{oops")), said("", "length")])
async def test_a_broken_answer_is_not_sent_back_to_the_model(chat_with, model, broken):
    model.script = [broken]
    async with chat_with("plain") as chat:
        for text in "12":
            await chat.say(text)
    _, answer, _ = model.requests[-1]["messages"]
    assert answer == {"role": "assistant", "content": "(I gave no answer.)"}


async def test_an_endpoint_that_wants_the_roles_to_alternate_is_not_jammed_by_an_outage(chat_with, model):
    model.script = [said("a"), (503, {}), (400, {"error": {"message": "roles must alternate"}})]
    async with chat_with("plain") as chat:
        for text in "1234":
            await chat.say(text)
    assert model.prompts[-1] == ["1", "a", "4"]
