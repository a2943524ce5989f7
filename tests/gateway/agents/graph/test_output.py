"""What a graph replies with."""

import pytest

from tests.support.model import NO_FILE, calling, said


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
        ("plain", said([{"type": "text", "text": "A cat."}, {"type": "image", "url": "cat.png"}]), f".\n\n{NO_FILE}"),
        ("without_messages", said(""), "no `messages`"),
    ],
)
async def test_a_graph_gives_its_result_or_a_clear_failure(chat_with, model, graph, answer, outcome):
    model.script = [answer]
    async with chat_with(graph) as chat:
        (reply,) = await chat.say("hi")
        assert outcome in ((await chat.messages())[0]["reason"] or reply)


@pytest.mark.filterwarnings("ignore:create_react_agent")
async def test_a_result_for_the_model_does_not_go_out_beside_one_for_the_user(chat_with, model):
    model.script = [calling(("track", {"order": "A"}), ("read_file", {"name": "a"}))]
    async with chat_with("react") as chat:
        assert await chat.say("hi") == ["A has shipped"]
