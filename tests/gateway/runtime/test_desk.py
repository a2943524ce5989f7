"""Hand-overs, with a real gateway: customers on WhatsApp, and the desk in Slack, Feishu, Telegram or the console."""

import asyncio
import base64
import json
import re
import time

import pytest

from gateway.model.documents import Profile
from gateway.store.base import TABLES
from gateway.testing import Chat
from tests.support import child
from tests.support.desk import passed_on
from tests.support.endpoint import PNG, Endpoint
from tests.support.model import calling
from tests.support.process import ADMIN_TOKEN
from tests.support.waiting import until

DESK = {"to": "slack/main:chat:CDESK", "by": ["UBO"]}
CALLED = "I have called a person from our team. They will read what you write here."
JOINED, BACK = "You are now writing to a person from our team.", "You are now writing to the bot again."
NO_PACE = ("gateway.ledger.outbox.pacing", "JITTER", -1)  # Slack takes one message a second in a chat


class Shop:
    def __init__(self, server, fakes):
        self.server, self.customer, self.desk = server, fakes.whatsapp, fakes.slack

    async def deliver(self, delivery):
        """Twice, as a platform may."""
        await self.server.deliver(await self.server.deliver(delivery))
        await passed_on(self.server)

    async def writes(self, text, **fields):
        await self.deliver(self.customer.message(text, **fields))

    async def answers(self, text, card=0, sender="bo", **fields):
        root = {} if card is None else {"thread_ts": [one for one in self.desk.shown if not one.thread][card].id}
        await self.deliver(self.desk.message(text, chat="desk", sender=sender, group=True, **root, **fields))

    async def api(self, path, body=None):
        options = {"headers": {"Authorization": f"Bearer {ADMIN_TOKEN}"}, "json": body}
        async with self.server.http.post(f"{self.server.admin_url}/api/conversations/{path}", **options) as response:
            await passed_on(self.server)
            return response.status


@pytest.fixture
def open_shop(configure, fakes, model):
    async def open_shop(desk=DESK, whatsapp=(), **config):
        config = {"agent": model.agent(), "slack": {}, "whatsapp": {"desk": desk, **dict(whatsapp)}, **config}
        return Shop(await configure(**config).start((child.patch, *NO_PACE)), fakes)

    return open_shop


@pytest.mark.every_store
async def test_a_colleague_takes_over_in_a_thread_and_the_bot_comes_back_knowing_both_sides(open_shop, model):
    shop = await open_shop()
    await shop.writes("my lamp is broken")
    await shop.writes("/human")
    await shop.writes("hello? ``` **Our team** <!channel>")
    await shop.answers("We will send a new one.")
    await shop.answers("Is she right?", card=None)
    await shop.answers("Not from me", sender="eve")
    await shop.answers("/done")
    await shop.answers("One more thing")
    await shop.writes("thanks")
    assert shop.customer.shown == [
        "answer 1",
        CALLED,
        JOINED,
        "*Our team*\n\nWe will send a new one.",
        BACK,
        "answer 2",
    ]
    card, passed, unnamed, forbidden, closed, late = shop.desk.shown
    assert "whatsapp/main:user:US.chat1" in card and "Customer: my lamp is broken\nBot: answer 1" in card
    assert passed.thread == closed.thread == card.id and passed.count("```") == 2 and not shop.desk.notified
    assert all(text.startswith("Nothing was passed on") for text in (unnamed, forbidden, late))
    history = "|".join(model.prompts[-1])
    assert history.index("hello?") < history.index("a new one") < history.index("thanks") and len(model.requests) == 2
    trail = [(row["outcome"], row["by"]) for row in await shop.server.audit()]
    assert trail == [("begun", "US.chat1"), ("taken", "UBO"), ("given back", "UBO")]


async def test_each_answer_reaches_the_customer_of_its_thread_with_its_files(open_shop):
    shop = await open_shop()
    shop.customer.files["doc1"], shop.desk.files["F1"] = b"%PDF-1 theirs", b"%PDF-1 ours"
    for chat, phone in ("one", "15550001"), ("two", "15550002"):
        await shop.writes("/human", chat=chat, **{"from": phone})
    document = {"id": "doc1", "filename": "../bill.pdf"}
    await shop.writes("", chat="two", type="document", document=document, **{"from": "15550002"})
    await shop.writes("", chat="two", type="document", document={"id": "gone"}, **{"from": "15550002"})
    file = {"id": "F1", "name": "label.pdf", "url_private_download": f"{shop.desk.origin}/files-pri/F1"}
    await shop.answers("For two", card=1, files=[file])
    assert [(text.thread, text.data) for text in shop.desk.shown if text.data] == [
        (shop.desk.shown[1].id, b"%PDF-1 theirs")
    ]
    assert "could not be passed on" in shop.desk.shown[-1]
    assert [send["to"] for send in shop.customer.sends[-2:]] == ["+15550002"] * 2
    assert "For two" in shop.customer.shown[-2] and shop.customer.shown[-1].data == b"%PDF-1 ours"


async def asks_first(message, run):
    if message.text == "history":
        return " ".join(one["content"] for one in await run.history())
    if message.text in ("pay", "refund"):
        await run.approve("May I?", to="web/main:user:manager" if message.text == "refund" else None)
    return f"{message.text} done"


async def test_the_desk_is_shown_no_filler_as_the_customers_words(open_shop, fakes):
    shop = await open_shop(agent={"handler": f"{__file__}:asks_first"})
    await shop.writes("refund")
    await shop.writes("hello")
    await fakes.web.approve(shop.server, "manager")
    await shop.server.quiet()
    await shop.writes("/human")
    assert "Customer: hello\nBot: hello done\nBot: refund done" in shop.desk.shown[-1]


async def test_the_model_calls_a_person_and_gets_no_further_turn(open_shop, model):
    shop, model.script = await open_shop(), [calling(("call_person", {"reason": "Wants a refund"}))]
    await shop.writes("get me a human")
    card, passed = shop.desk.shown
    assert (shop.customer.shown, len(model.requests)) == ([CALLED], 1)
    assert "Wants a refund" in card and "get me a human" in passed


@pytest.mark.every_store
async def test_a_caller_of_the_web_api_is_told_that_a_person_was_called(open_shop, fakes, model):
    shop, model.script = await open_shop(web={"desk": True}), [calling(("call_person", {"reason": "Angry"}))]
    for chat, text in ("one", "/human"), ("two", "get me a human"):
        delivery = fakes.web.message(text, chat=chat, wait=60)
        first, repeat = [await (await shop.server.post(delivery)).json() for _ in "ab"]
        assert (first["state"], first["replies"], repeat["replies"]) == ("done", [CALLED], [CALLED])
        page = await shop.server.admin(f"/api/messages/{first['seq']}")
        assert [one["text"] for one in page["actions"] + page["prompted"] if one["kind"] == "reply"] == [CALLED]
        whole = await shop.server.admin(f"/api/conversations/{first['seq']}")
        assert [entry["by"] for entry in whole["entries"]] == ["customer", "bot"]


async def test_an_agent_over_http_calls_a_person(open_shop, listen, http):
    endpoint = Endpoint()
    endpoint.origin, endpoint.script = await listen(endpoint.routes), [{"pending": True}]
    shop = await open_shop(agent=endpoint.agent("http"))
    await shop.server.deliver(shop.customer.message("help"))
    run = (await until(lambda: endpoint.requests and endpoint.body(0)))["data"]["run"]
    for path, body in *[("call_person", {"reason": "Angry"})] * 2, ("finish", {"reply": "Hold on."}):
        response = await http.post(
            f"{run['url']}/{path}", json=body, headers={"Authorization": f"Bearer {run['token']}"}
        )
        assert response.status == 200
    await passed_on(shop.server)
    assert shop.customer.shown == [CALLED, "Hold on."] and "Hold on." in shop.desk.shown[-1]


async def test_a_colleague_learns_that_their_words_were_not_delivered(open_shop):
    shop = await open_shop()
    await shop.writes("/human", at=time.time() - 25 * 3600)
    await shop.answers("Are you there?")
    assert not shop.customer.shown and "may not have reached the customer" in shop.desk.shown[-1]
    assert shop.desk.shown[-1].thread == shop.desk.shown[0].id


async def test_the_owner_takes_over_from_whatsapps_own_app(open_shop, model):
    shop = await open_shop()
    fake = shop.customer
    await shop.writes("hello")
    echo = {"from": "15550009999", "to": "15550002222", "id": "echo1", "timestamp": str(int(time.time()))}
    echo |= {"type": "text", "text": {"body": "Owner here"}}
    await shop.deliver(fake.sign(fake.envelope(fake.change(field="smb_message_echoes", message_echoes=[echo]))))
    await shop.writes("hi owner")
    await shop.answers("/done")
    await shop.writes("bot?")
    assert fake.shown == ["answer 1", JOINED, BACK, "answer 2"]
    assert ["Owner here" in text for text in shop.desk.shown].count(True) == 1
    assert "Owner here" in str(model.prompts[-1]) and "hi owner" in model.prompts[-1]


@pytest.mark.every_store
async def test_the_console_alone_is_a_desk(open_shop):
    shop = await open_shop(desk=True)
    await shop.writes("hello")
    id = (await shop.server.messages())[0]["id"]
    answer = {"key": "k1", "text": "Hi", "files": [{"name": "a.pdf", "data": base64.b64encode(b"%PDF-1").decode()}]}
    assert [await shop.api(path, answer) for path in (f"{id}/answer", f"{id}/take", f"{id}/take")] == [409, 200, 409]
    assert [await shop.api(f"{id}/answer", answer) for _ in "ab"] == [200, 200]
    assert await shop.api(f"{id}/answer", {"key": "k2", "text": "/done"}) == 400
    seen = (await shop.server.admin(f"/api/conversations/{id}"))["seen"]
    await shop.writes("wait")
    assert await shop.api(f"{id}/give-back?seen={seen}") == 409
    (row,) = (await shop.server.admin("/api/conversations"))["rows"]
    whole = await shop.server.admin(f"/api/conversations/{row['id']}")
    assert row["state"] == "person" and row["unanswered_since"] and whole["entries"][-1]["text"] == "wait"
    assert [entry["by"] for entry in whole["entries"]] == ["customer", "bot", "bot", *["colleague"] * 2, "customer"]
    assert whole["entries"][-2]["name"] == "the console"
    assert await shop.api(f"{id}/give-back?seen={whole['seen']}") == 200
    assert await shop.api(f"{id}/answer", answer) == 200
    assert shop.customer.shown == ["answer 1", JOINED, "*Our team*\n\nHi", "[a.pdf]", BACK]
    assert (await shop.server.admin("/api/conversations"))["rows"] == []


@pytest.mark.parametrize(("erased", "gone"), [("US.chat1", ["lamp", "parcel", "IBAN"]), ("UBO", ["IBAN", "UBO"])])
async def test_erasure_covers_what_was_passed_on(open_shop, erased, gone):
    shop = await open_shop()
    for text in "my lamp", "/human", "my parcel":
        await shop.writes(text)
    await shop.answers("Your IBAN?")
    assert (await shop.server.cli("erase", "--sender", erased, "--yes")).code == 0
    await passed_on(shop.server)
    async with shop.server._reader() as reader:
        kinds = [kind for kind in TABLES if kind is not Profile]
        stored = str([item for kind in kinds async for item in reader._store.every(kind)])
    assert [word for word in gone if word in stored] == []


@pytest.mark.parametrize("name", ["feishu", "telegram"])
async def test_other_desks_name_a_conversation_by_thread_or_quote(open_shop, fakes, name):
    fake = getattr(fakes, name)
    if name == "feishu":
        desk = {"to": "feishu/main:chat:oc_desk", "by": ["ou_bo"]}
    else:
        desk = {"to": f"telegram/main:chat:{fake.item('', chat='desk', group=True)['chat']['id']}"}
        desk["by"] = [str(fake.user("bo")["id"])]
    shop = await open_shop(desk, **{name: {}})
    shop.customer.files["pic"] = PNG
    await shop.writes("/human")
    await shop.writes("", type="image", image={"id": "pic"})
    if name == "feishu":
        assert fake.sends[-1]["reply_in_thread"] and fake.shown[0].id in fake.sends[-1]["path"]
        naming = {"chat": "oc_desk", "thread_id": "omt_1", "root_id": fake.shown[0].id}
    else:
        naming = {"chat": "desk", "reply_to_message": fake.as_item(fake.shown[-1]) | {"photo": fake.photo("pic")}}
    await shop.deliver(fake.message("Nice lamp", sender="bo", group=True, **naming))
    assert len(shop.customer.shown) == 3 and shop.customer.shown[-1].endswith("Nice lamp")


@pytest.mark.parametrize(
    ("config", "error"),
    [
        ({"whatsapp": {"desk": {"to": DESK["to"]}}}, "needs both"),
        ({"whatsapp": {"desk": DESK}, "slack": {"require_mention": False}}, "needs require_mention"),
        ({"whatsapp": {"desk": {"to": "web/main:chat:desk", "by": "bo"}}}, "use the console"),
    ],
)
async def test_a_desk_that_cannot_work_is_refused(configure, config, error):
    assert error in (await configure(**config).cli("check")).err


@pytest.fixture
def bot(tmp_path):
    def bot(agent, *script):
        config = {"agent": agent, "channels": {"web": {"main": {"desk": {"wait": "10m", "idle": "1h"}}}}}
        (tmp_path / "config.yaml").write_text(json.dumps(config | {"notices": {"language": "en"}}))
        return Chat.from_config(tmp_path / "config.yaml", model=script or None)

    return bot


async def test_a_customer_whom_nobody_answers_is_told_and_needs_a_person(bot):
    async with bot({"type": "echo"}) as chat:
        assert [await chat.say("/human"), await chat.wait("9m"), await chat.say("hello?")] == [[CALLED], [], []]
        assert await chat.say("/human") == [CALLED]
        assert "nobody from our team has answered" in (await chat.wait("1m"))[0]
        assert [one["state"] for one in await chat.messages() if one["needs_person"]] == ["failed"]
        assert await chat.say("bot?") == ["bot?"]


async def test_a_graph_comes_back_knowing_what_the_customer_said(bot, tmp_path):
    (tmp_path / "graph.py").write_text(
        "from langgraph.graph import MessagesState, StateGraph\n"
        "def repeat(state):\n"
        "    return {'messages': [('ai', '|'.join(one.text for one in state['messages'] if one.type == 'human'))]}\n"
        "graph = StateGraph(MessagesState).add_node(repeat).set_entry_point('repeat')\n"
    )
    async with bot({"type": "langgraph", "graph": "./graph.py:graph"}) as chat:
        for text in "one", "/human", "two":
            await chat.say(text)
        await chat.wait("11m")
        await chat.say("three")
        (heard,) = await chat.say("four")
    assert [word for word in heard.split("|") if not word.startswith("[")] == ["one", "two", "three", "four"]


async def test_the_history_keeps_its_order_when_an_approval_is_decided_during_a_hand_over(open_shop):
    shop = await open_shop(agent={"handler": f"{__file__}:asks_first"})
    for text in "pay", "/human":
        await shop.writes(text)
    for number in "12":
        await shop.writes(f"ADA{number}")
        await shop.answers(f"BO{number}")
    await shop.deliver(shop.customer.tap(shop.customer.shown[0], "Yes"))
    await shop.answers("/done")
    await shop.writes("history")
    assert re.findall(r"ADA\d|BO\d|pay done", shop.customer.shown[-1]) == ["ADA1", "BO1", "ADA2", "BO2", "pay done"]
    assert any("tapped this button" in text for text in shop.desk.shown)


async def test_a_group_is_handed_over_whole_and_each_member_is_erased_alone(open_shop, model):
    shop = await open_shop()
    eve = {"sender": "eve", "from": "15550003333", "group": True}
    await shop.writes("EVE1", **eve)
    await shop.writes("/human", group=True)
    await shop.writes("EVE2", **eve)
    assert "EVE1" not in shop.desk.shown[0] and "US.eve" in shop.desk.shown[1] and len(model.requests) == 1
    await shop.server.cli("erase", "--sender", "US.eve", "--yes")
    await shop.answers("Still here")
    assert "Still here" in shop.customer.shown[-1] and "EVE" not in str(await shop.server.actions())


@pytest.mark.every_store(but="sqlite")
async def test_two_replicas_pass_each_message_once_and_in_order(open_shop, configure):
    shop = await open_shop()
    other = configure(**shop.server.store)
    other.config |= {name: shop.server.config[name] for name in ("agent", "channels")}
    servers = shop.server, await other.start((child.patch, *NO_PACE))
    for text in "/human", *(f"WORD{number}" for number in range(8)):
        delivery = shop.customer.message(text)
        await asyncio.gather(*(server.deliver(delivery) for server in servers))
    await passed_on(shop.server)
    assert re.findall(r"WORD(\d)", " ".join(shop.desk.shown)) == [*"01234567"] and shop.customer.shown == [CALLED]


async def test_a_hand_over_outlasts_the_purge_of_its_first_message(world):
    desk = {"to": "chat/main:chat:desk", "by": ["bo"], "wait": "30d"}
    chat = await world(None, account={"desk": desk})
    await chat.say("/human")
    await chat.purge(10 * 86400)
    card = next(shown for shown in chat.shown if shown.to == "desk")
    assert any(
        "Sorry!" in text for text in await chat.say("Sorry!", sender="bo", session_key="desk", quoted_id=card.id)
    )
