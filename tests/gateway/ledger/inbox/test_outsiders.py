"""Someone who is taken out of `allow_from` cannot carry their own request on."""

import pytest

from gateway.intake.access import Access
from tests.support.shop import BOSS, Office, code

pytestmark = pytest.mark.stores_in_turn


@pytest.fixture
def take_out(monkeypatch):
    return lambda *ids: monkeypatch.setattr(Access, "allows", lambda self, message: message.sender not in ids)


async def office(world, buttons=False, **options):
    chat = await world(Office(), buttons=buttons)
    chat.handler.options = options
    return chat


async def answer(chat, form, word="yes", **fields):
    question = chat.shown[0]
    if form == "tap":
        fields["choice"] = question.buttons[word == "no"].id
    if form == "quote":
        fields["quoted_id"] = question.id
    return await chat.say(f"{word} {code(question.text)}" if form == "code" else word, **fields)


@pytest.mark.parametrize("word", ["yes", "no"])
@pytest.mark.parametrize("form", ["tap", "quote", "bare"])
async def test_their_answer_in_their_own_chat_starts_nothing(world, take_out, form, word):
    chat = await office(world, buttons=form == "tap")
    await chat.say("claim")
    take_out("ada")
    assert (await answer(chat, form, word), await chat.states()) == ([], ["waiting"])


@pytest.mark.parametrize("form", ["tap", "code", "quote", "bare"])
@pytest.mark.parametrize("known_as", ["ada", "alias"])
async def test_nor_does_their_answer_at_another_address(world, take_out, form, known_as):
    chat = await office(world, buttons=form == "tap", to=f"chat/main:user:{known_as}")
    await chat.say("claim", group=True, sender_aliases=["alias"])
    take_out("ada", "alias")
    assert await answer(chat, form, sender=known_as, session_key="direct") == []
    assert await chat.states() == ["waiting"]


async def test_nor_their_answer_as_one_of_several_approvers_while_another_can_still_decide(world, take_out):
    chat = await office(world, by=["ada", "boss"])
    await chat.say("claim", group=True)
    take_out("ada", "boss")
    assert await answer(chat, "code", group=True) == []
    assert (await answer(chat, "code", sender="boss", group=True))[-1] == "claim: True"


@pytest.mark.parametrize("form", ["tap", "code", "quote"])
async def test_they_still_decide_the_requests_of_others(world, take_out, form):
    chat = await office(world, buttons=form == "tap", to="chat/main:user:boss")
    await chat.say("claim")
    take_out("boss")
    assert "claim: True" in await answer(chat, form, **BOSS)


@pytest.mark.parametrize(("change", "said"), [("edits", ["re: hello"]), ("recalls", [])])
async def test_they_can_recall_a_queued_message_but_not_rewrite_it(world, take_out, change, said):
    chat = await office(world)
    queued = await chat.deliver(chat.type("hello"))
    take_out("ada")
    assert await chat.say("claim", **{change: queued.id}) == said
