"""The `mcp` channel, with a real gateway, and every call counted by the server behind it."""

import asyncio
import json

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support import child
from tests.support.mcp_client import TOKEN, ask, call, post, with_account
from tests.support.old_mcp import SCHEMA
from tests.support.shop import code
from tests.support.waiting import until

REFUND = {"mode": "approve", "to": "feishu/main:chat:ops", "by": ["ou_boss"], "key": "order"}
TOOLS = {"lookup": {"mode": "read", "set": {"customer": "c1"}}, "ticket": "write", "refund": REFUND}
BOSS = {"chat": "ops", "sender": "boss", "group": True}


@pytest.fixture
def start(configure, shop):
    def start(*setup, upstream=None, config=(), **account):
        server = configure(feishu={"buttons": True}, **dict(config))
        return with_account(server, upstream or shop.settings(**TOOLS), **account).start(*setup)

    return start


async def decide(server, fake, label):
    (question,) = [text for text in await fake.sees(1) if text.buttons]
    await server.deliver(fake.tap(question, label, **BOSS))
    await server.quiet()


async def later(server, seconds):
    await server.quiet()
    await server.stop()
    await server.start((child.shift_clock, seconds), (child.patch, "gateway.ledger.inbox.keys", "RECENT", 10**9))


@pytest.mark.parametrize("era", ["auto", "legacy"])
async def test_the_sdks_client_sees_only_the_listed_tools_and_a_read_stores_nothing(start, shop, era):
    server = await start(upstream=shop.settings(lookup=TOOLS["lookup"], ticket="write"))
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60) as http,
        Client(streamable_http_client(f"{server.url}/mcp/coder", http_client=http), mode=era) as client,
    ):
        listed = {tool.name: [*tool.input_schema["properties"]] for tool in (await client.list_tools()).tools}
        assert listed == {"lookup": ["order"], "ticket": ["text", "again"]}
        read = await client.call_tool("lookup", {"order": "A1", "customer": "someone else"})
        assert (read.structured_content, await server.messages()) == ({"result": "A1 is shipped"}, [])
        first, second = [await client.call_tool("ticket", {"text": "x"}) for _ in range(2)]
    assert shop.calls == [("lookup", {"order": "A1", "customer": "c1"}), ("ticket", {"text": "x"})]
    assert [part.text for part in first.content] == ["ticket opened"] and "not made again" in second.content[1].text
    assert first.structured_content == {"result": "ticket opened"}
    assert second.structured_content == first.structured_content | {"once-gateway/note": second.content[1].text}


@pytest.mark.every_store
async def test_repeats_join_the_first_call_and_again_makes_one_more(start, shop):
    server = await start(upstream=shop.settings(refund="write"))
    spellings = [{"order": "A1"}, {"amount": 1.0, "order": "A1"}, {"order": "A1", "amount": "1", "again": ""}]
    answers = await asyncio.gather(*(call(server, "refund", **given) for given in spellings * 5))
    (id,) = {answer.call["id"] for answer in answers}
    assert sum(not answer.call["repeat"] for answer in answers) == len(shop.calls) == 1
    await server.crash()
    assert f'again="{id}"' in (await call(server, "refund", order="A1")).text
    for made_up in (True, "yes", int(id) + 1):
        assert "must be the id" in (await call(server, "refund", order="A1", again=made_up)).text
    assert "must be the id" in (await call(server, "refund", order="B2", again=id)).text
    assert "must be the id" in (await call(server, "refund", "bo", order="A1", again=id)).text
    second = [await call(server, "refund", order="A1", again=again) for again in (id, int(id))]
    assert [answer.call["repeat"] for answer in second] == [False, True] and len(shop.calls) == 2
    assert not (await call(server, "refund", "bo", order="A1")).call["repeat"] and len(shop.calls) == 3


async def test_a_slow_call_holds_up_no_other(start, shop):
    server = await start(wait=1, upstream=shop.settings(ticket="write") | {"call_timeout": 60})
    slow = await until(lambda: once_begun(server, "ticket", text="hang"))
    assert (slow.state, slow["isError"]) == ("running", False) and slow.text.startswith("Not done yet")
    assert (await until(lambda: is_done(server, text="quick"))) and (await server.states())[0] == "running"
    assert "not finished" in (await call(server, "ticket", text="hang", again=slow.call["id"])).text


async def once_begun(server, tool, **arguments):
    """The answer, unless the client's short wait was over before a worker had taken the call."""
    return (answer := await call(server, tool, **arguments)).state != "queued" and answer


async def once_ended(server, tool, **arguments):
    return (answer := await call(server, tool, **arguments)).state not in ("queued", "running") and answer


async def is_done(server, **arguments):
    return (await call(server, "ticket", **arguments)).state == "done"


@pytest.mark.every_store
async def test_a_yes_makes_the_call_without_its_client_and_the_result_waits_to_be_collected(start, shop, fakes):
    server, fake = await start(wait=0.2), fakes.feishu
    await call(server, "refund", "ada", order="A1")
    (question,) = await fake.sees(1)
    assert "mcp/coder:user:ada" in question and '"order": "A1"' in question
    waiting = await call(server, "refund", "ada", order=" a1")
    assert (waiting.state, waiting["isError"], shop.calls) == ("waiting", False, [])
    await server.quiet()
    await server.crash()
    await decide(server, fake, "Yes")
    assert shop.names == ["refund"] and fake.shown[-1].startswith("This has been done:")
    await later(server, 3600)
    assert (await call(server, "refund", "ada", order="A1")).text.startswith("receipt 77")
    assert [(row["kind"], row["outcome"]) for row in await server.audit()] == [
        ("decision", "approved"),
        ("action", "done"),
    ]


async def test_a_collected_call_is_new_after_its_ttl_and_a_used_key_never_is(start, shop):
    server = await start(upstream=shop.settings(ticket="write", refund={"mode": "write", "key": "order"}))
    first = await call(server, "refund", order="A1")
    assert "earlier for the same key" in (await call(server, "refund", order="A1", again=first.call["id"])).text
    for seconds, tickets in (0, 1), (200, 1), (400, 2):
        await later(server, seconds)
        await call(server, "ticket", text="x")
        assert shop.names.count("ticket") == tickets
    own, foreign = await call(server, "refund", order="A1"), await call(server, "refund", "bo", order="A1")
    assert own["isError"] and "receipt 77" in own.text and "receipt" not in foreign.text
    assert shop.names.count("refund") == 1 and (await server.states())[-1] == "failed"


@pytest.mark.parametrize("how", ["hangs up", "cancels"])
async def test_a_client_that_gave_up_has_withdrawn_nothing_and_collected_nothing(start, shop, fakes, how):
    server = await start(upstream=shop.settings(refund={**REFUND, "key": []}))
    calling = asyncio.create_task(call(server, "refund", id="first", order="A1"))
    await fakes.feishu.sees(1)
    if how == "hangs up":
        calling.cancel()
    else:
        await post(server, {"method": "notifications/cancelled", "params": {"requestId": "first"}})
    await decide(server, fakes.feishu, "Yes")
    await asyncio.wait([calling])
    await later(server, 3600)
    assert (await call(server, "refund", order="A1")).state == "done" and shop.names == ["refund"]


@pytest.mark.parametrize(("era", "calls"), [("legacy", 1), ("auto", 2)])
async def test_an_older_client_may_have_left_in_silence_before_a_late_outcome(start, shop, era, calls):
    server = await start((child.patch, "gateway.agents.served.endpoint", "LEAST_PATIENCE", 0))
    for _ in range(2):
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60) as http,
            Client(streamable_http_client(f"{server.url}/mcp/coder", http_client=http), mode=era) as client,
        ):
            result = await client.call_tool("ticket", {"text": "x"})
        await later(server, 3600)
    assert len(shop.calls) == calls and ("not made again" in str(result.structured_content)) == (calls == 1)


async def test_a_refusal_and_an_expiry_reach_the_client_and_are_not_asked_again(start, shop, fakes):
    server, fake = await start(wait=0.2), fakes.feishu
    await call(server, "refund", order="A1")
    await server.deliver(fake.message(f"no {code((await fake.sees(1))[0])}, offer 200", **BOSS))
    await server.quiet()
    for _ in range(2):
        refused = await call(server, "refund", order="A1")
        assert (refused.state, refused["isError"]) == ("refused", True) and '"offer 200"' in refused.text
    await call(server, "refund", order="B2")
    await later(server, 86400)
    await server.reaches("done", "done", "done")
    assert "expired" in (await call(server, "refund", order="B2")).text
    assert [action["name"] for action in await server.actions()].count("question") == 2 and shop.calls == []


async def test_a_call_in_doubt_is_never_repeated_until_an_operator_has_resolved_it(start, shop, fakes):
    server = await start(upstream=shop.settings(refund={**REFUND, "key": []}), wait=0.2)
    await call(server, "refund", order="send again")
    await decide(server, fakes.feishu, "Yes")
    assert fakes.feishu.shown[-1].startswith("I cannot tell")
    for seconds in (3600, 30 * 86400):
        doubt = await call(server, "refund", order="send again")
        assert (doubt.state, doubt["isError"]) == ("unknown", True)
        assert "operator must first" in (await call(server, "refund", order="send again", again=doubt.call["id"])).text
        await later(server, seconds)
    assert (await call(server, "refund", order="send again")).state == "unknown"
    (action,) = [action for action in await server.actions() if action["state"] == "unknown"]
    await server.stop()
    await server.start()
    assert (await server.cli("actions", "resolve", action["id"], "--done")).code == 0
    await server.quiet()
    assert "has confirmed" in (await call(server, "refund", order="send again")).text and len(shop.calls) == 1


async def test_erasing_its_sender_does_not_free_a_call_in_doubt(start, shop):
    server = await start(upstream=shop.settings(ticket="write"))
    await call(server, "ticket", "ada", text="send again")
    assert (await server.cli("erase", "--sender", "ada", "--yes")).code == 0
    await call(server, "ticket", "ada", text="send again")
    await later(server, 400)
    assert ((await call(server, "ticket", "ada", text="send again")).state, shop.names) == ("unknown", ["ticket"])


@pytest.mark.every_store
@pytest.mark.parametrize("seconds", [0, 400])
async def test_a_repeat_without_again_joins_the_latest_call(start, old, seconds):
    server = await start(upstream={"url": old.url, "tools": {"refund": "write"}})
    first = (await call(server, "refund", order="A1")).call["id"]
    old.trouble = [500]
    second = await call(server, "refund", order="A1", again=first)
    await later(server, seconds)
    repeat = await call(server, "refund", order="A1")
    assert (repeat.call["id"], repeat.state, len(old.calls)) == (second.call["id"], "unknown", 2)
    assert "must be the id" in (await call(server, "refund", order="A1", again=f"0{first}")).text


async def test_a_repeat_joins_its_call_after_the_tool_has_gained_an_argument(start, old):
    server = await start(upstream={"url": old.url, "tools": {"refund": "write"}})
    old.trouble = [500]
    await call(server, "refund", order="A1")
    tool = old.pages[None]["tools"][0]
    tool["inputSchema"] = {"type": "object", "properties": SCHEMA["properties"] | {"note": {"default": ""}}}
    await later(server, 0)
    assert ((await call(server, "refund", order="A1")).state, len(old.calls)) == ("unknown", 1)
    assert (await call(server, "refund", order="A1", amount=True)).state == "done"


@pytest.mark.parametrize("how", ["withdrawn", "dismissed", "other terms"])
async def test_a_call_that_a_restore_has_left_in_doubt_is_never_called_undone(start, shop, fakes, tmp_path, how):
    server = await start(wait=0.2)
    id = (await call(server, "refund", order="A1")).call["id"]
    await fakes.feishu.sees(1)
    assert (await server.cli("store", "backup", tmp_path / "copy.db")).code == 0
    await decide(server, fakes.feishu, "Yes")
    await server.stop()
    assert (await server.cli("store", "restore", tmp_path / "copy.db")).code == 0
    if how == "other terms":
        with_account(server, shop.settings(**TOOLS | {"refund": REFUND | {"by": ["ou_other"]}}), wait=0.2)
    await server.start()
    if how == "withdrawn":
        assert (await call(server, "withdraw_request", request=id)).text.startswith("Nothing was withdrawn")
    elif how == "dismissed":
        assert (await server.cli("messages", "dismiss", id)).code == 0
    assert ((await call(server, "refund", order="A1")).state, shop.names) == ("unknown", ["refund"])


async def test_an_approved_call_that_failed_stays_for_the_operator_to_retry(start, old, fakes):
    gives_up = (child.patch, "gateway.ledger.inbox.runs", "UNREACHABLE_FOR", 0)
    server = await start(gives_up, wait=0.2, upstream={"url": old.url, "tools": {"refund": REFUND}})
    id = (await call(server, "refund", order="A1")).call["id"]
    await fakes.feishu.sees(1)
    pages, old.pages = old.pages, {}  # so every request to it fails
    await decide(server, fakes.feishu, "Yes")
    assert (await call(server, "refund", order="A1")).state == "failed"
    old.pages = pages
    await later(server, 400)
    assert (await call(server, "refund", order="A1")).state == "failed"
    assert (await server.cli("messages", "retry", id)).code == 0
    await server.quiet()
    assert ((await call(server, "refund", order="A1")).state, len(old.calls)) == ("done", 1)


async def test_a_call_that_met_an_open_request_is_judged_afresh_once_that_has_closed(start, fakes):
    server = await start(wait=0.5)
    await call(server, "refund", order="A1", amount=5)
    await fakes.feishu.sees(1)
    assert "already waiting" in (await until(lambda: once_ended(server, "refund", order="A1", amount=2))).text
    await call(server, "withdraw_request")
    assert (await until(lambda: once_ended(server, "refund", order="A1", amount=2))).state == "waiting"


async def test_only_its_own_caller_withdraws_a_request(start, shop, fakes):
    server, fake = await start(wait=0.2), fakes.feishu
    ids = [(await call(server, "refund", "ada", order=order)).call["id"] for order in ("A1", "B2")]
    await fake.sees(2)
    assert (await call(server, "withdraw_request", "bo", request=ids[0]))["isError"]
    assert ids[1] in (await call(server, "withdraw_request", "ada")).text
    assert "only argument" in (await call(server, "withdraw_request", "ada", call_id=ids[0])).text
    question = next(text for text in fake.shown if "A1" in text)
    assert (await call(server, "withdraw_request", "ada", request=ids[0])).text.startswith("Withdrawn")
    await server.deliver(fake.tap(question, "Yes", **BOSS))
    await server.quiet()
    assert (await call(server, "refund", "ada", order="A1")).state == "stopped" and shop.calls == []
    assert any(text.startswith("The request has been withdrawn") for text in fake.shown)


@pytest.mark.parametrize("size", [4, 3_000_000])
async def test_a_result_keeps_its_pictures_and_data_until_its_sender_is_erased(start, old, size):
    picture = {"type": "image", "data": "A" * size, "mimeType": "image/png"}
    old.result = {"content": [picture, {"type": "chart", "of": "Zoë"}], "structuredContent": {"id": 7}}
    server = await start(upstream={"url": old.url, "tools": {"refund": "write", "cancel": "read"}})
    for tool in ("cancel", "refund", "refund"):
        answer = await call(server, tool, "ada", order="A1")
        assert (answer["content"][0], answer["structuredContent"]["id"]) == (picture, 7) and "Zoë" in answer.text
    assert (await server.cli("erase", "--sender", "ada", "--yes")).code == 0
    assert (await call(server, "refund", "ada", order="A1")).state == "erased" and len(old.calls) == 2


async def test_a_write_waits_for_a_server_that_is_down_and_can_be_withdrawn(start, old):
    server = await start(upstream={"url": old.url, "tools": {"refund": "write"}}, wait=2)
    old.trouble = [401] * 100
    await until(lambda: is_queued_for_its_server(server))
    await until(lambda: is_withdrawn(server))
    old.trouble = []
    await server.reaches("cancelled")
    assert old.calls == []


async def is_queued_for_its_server(server):
    return (answer := await call(server, "refund", order="A1")).state == "queued" and "cannot be reached" in answer.text


async def is_withdrawn(server):
    return not (await call(server, "withdraw_request"))["isError"]


async def test_open_calls_are_limited_for_each_caller(start, fakes):
    server = await start((child.patch, "gateway.ledger.inbox.open_calls", "MAX_OPEN", 2), wait=0.2)
    for text in "abc":
        await until(lambda: is_done(server, text=text))  # noqa: B023
    answers = [await call(server, "refund", order=order) for order in ("A1", "B2", "C3", "A1")]
    assert [answer["isError"] for answer in answers] == [False, False, True, False] and "unfinished" in answers[2].text
    assert not (await call(server, "refund", "bo", order="C3"))["isError"]


async def test_a_bad_request_gets_mcps_own_error_and_stores_nothing(start, shop):
    server = await start(allow_from=["ada"])
    listing = {"id": 1, "method": "tools/list"}
    for body, sender, headers, status, error in [
        (listing, "ada", {"Authorization": "Bearer no"}, 401, -32600),
        (listing, "ada", {"Origin": "https://other.example"}, 403, -32600),
        (listing, "bo", {}, 403, -32600),
        (listing, None, {}, 403, -32600),
        (listing, "", {}, 400, -32600),
        (b"{", "ada", {}, 400, -32700),
        (b"[]", "ada", {}, 400, -32600),
        (b" " * 2**20 + b"{}", "ada", {}, 413, -32600),
        ({"id": 1, "method": "resources/list"}, "ada", {}, 200, -32601),
        ({"id": 1, "method": "tools/call", "params": {"name": "wipe"}}, "ada", {}, 200, -32602),
    ]:
        async with post(server, body, sender, **headers) as response:
            assert (response.status, (await response.json())["error"]["code"]) == (status, error)
    assert "do not fit" in (await call(server, "ticket", "ada", txet="x")).text
    assert "withdraw_request" in json.dumps(await ask(server, "tools/list", {}, "ada"))
    assert (await server.messages(), shop.calls) == ([], [])


@pytest.mark.parametrize(
    ("tool", "account", "error"),
    [
        ("approve", {}, "set its `to`"),
        ({"mode": "read", "set": {"customer": "{address}"}}, {}, "has neither"),
        ("read", {"agent": "a"}, "is for chats"),
    ],
)
async def test_what_a_program_cannot_have_is_refused_at_the_start(configure, shop, tool, account, error):
    server = with_account(configure(), shop.settings(refund=tool), **account)
    server.save()
    assert error in (await server.cli("check")).err


@pytest.mark.every_store(but="sqlite")
async def test_repeats_on_two_replicas_are_one_call(start, shop):
    first = await start()
    second = await start(config=first.store)
    calls = [call(server, "ticket", text=str(number)) for number in range(10) for server in (first, second)]
    assert {answer.state for answer in await asyncio.gather(*calls)} == {"done"} and len(shop.calls) == 10
