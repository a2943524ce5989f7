"""A run over HTTP. Every exchange is also checked against docs/openapi.yaml."""

import asyncio
import re
from pathlib import Path

import pytest
from aiohttp import web
from ruamel.yaml import YAML

from gateway.ledger.inbox.conversations import NO_MESSAGE
from tests.support.endpoint import Endpoint
from tests.support.model import starts
from tests.support.platforms import read_events
from tests.support.process import STOPPABLE
from tests.support.waiting import until

jsonschema = pytest.importorskip("jsonschema")
SPEC = YAML(typ="safe").load(Path(__file__).parents[4] / "docs/openapi.yaml")
PAY = {"name": "pay", "key": "A", "scope": "global"}


def conforms(value, schema):
    jsonschema.validate(value, {**schema, "components": SPEC["components"]})


async def exchange(http, url, body, headers):
    path = "/" + url.split("/", 3)[3]
    (operation,) = (
        item["post"] for name, item in SPEC["paths"].items() if re.fullmatch(re.sub("{.*?}", "[^/]+", name), path)
    )
    async with http.post(url, json=body, headers=headers) as response:
        described = operation["responses"].get(str(response.status), SPEC["components"]["responses"]["problem"])
        conforms(answer := await response.json(), described["content"][response.content_type]["schema"])
    if response.ok:
        conforms(body, operation["requestBody"]["content"]["application/json"]["schema"])
    return answer if response.ok else response.status


class Remote(Endpoint):
    async def entry(self, server, number=1):
        """The calls of the entry that the nth post began, once it is pending."""
        await until(lambda: len(self.requests) >= number)
        run = self.body(number - 1)["data"]["run"]

        async def is_pending():
            timeline = (await server.admin(f"/api/messages/{run['url'].rpartition('/')[2]}"))["timeline"]
            return [step["event"] for step in timeline if step["subject"] == "message"][-1] == "pending"

        await until(is_pending)
        headers = {"Authorization": f"Bearer {run['token']}"}
        return lambda path, via=server, **body: exchange(
            server.http, run["url"].replace(server.url, via.url) + path, body, headers
        )


@pytest.fixture
async def remote(listen):
    remote = Remote()
    remote.origin, remote.script = await listen(remote.routes), [{"pending": True}] * 9
    return remote


@pytest.mark.every_store
async def test_a_pending_run_outlives_a_crash_and_every_call_can_be_repeated(serve, fakes, remote):
    server, fake = await serve(agent=remote.agent("http"), account={"buttons": True}), fakes.feishu
    await server.deliver(fake.message("hi"))
    first = await remote.entry(server)
    await server.crash()
    for _ in range(2):
        assert await first("/replies", text="It is 5.", key="price", files=[{"name": "a.txt", "data": "YQ=="}]) == {}
    assert [await first("/questions", text="Pay?", key="q", approval=True) for _ in range(2)] == [{"waiting": True}] * 2
    assert await first("/actions", **PAY) == 409
    await server.deliver(fake.tap((await fake.sees(3))[-1], "Yes"))

    second = await remote.entry(server, 2)
    assert await first("/finish", reply="stale") == 401
    await second("/replies", text="It is 5.", key="price", files=[{"name": "a.txt", "data": "YQ=="}])
    for _ in range(2):
        answer = await second("/questions", text="Pay?", key="q", approval=True)
        assert answer == {
            "answer": True,
            "approved": True,
            "by": "ou_ada",
            "expired": False,
            "refused": False,
            "reason": "",
        }
    begun = await asyncio.gather(*(second("/actions", **PAY) for _ in range(5)))
    (action,) = [answer for answer in begun if answer != 409]
    for _ in range(2):
        assert await second(f"/actions/{action['id']}", state="done", result={"n": 1}) == {}
    assert await second("/actions", **PAY) == {"id": action["id"], "call": False, "result": {"n": 1}}
    assert [await second("/finish", reply="<think>hm</think>Paid.") for _ in range(2)] == [{}] * 2
    await server.quiet()
    assert (starts(fake.shown), action["call"]) == (["It is 5.", "[a.txt]", "Pay?", "Paid."], True)
    assert len({headers["webhook-id"] for headers, _ in remote.requests}) == 2


@pytest.mark.parametrize(("asks_again", "state"), [(True, "done"), (False, "interrupted")])
async def test_an_agent_that_asks_within_its_post_must_take_the_answer(serve, fakes, listen, http, asks_again, state):
    async def agent(request):
        run = (await request.json())["data"]["run"]
        if asks_again or not posts:
            body, headers = {"text": "Pay?", "key": "q", "approval": True}, {"Authorization": f"Bearer {run['token']}"}
            posts.append(await exchange(http, f"{run['url']}/questions", body, headers))
        return web.json_response({"reply": "Paid."})

    posts, endpoint = [], Endpoint()
    endpoint.origin = await listen([web.post("/{path:.*}", agent)])
    server = await serve(agent=endpoint.agent("http"))
    await server.deliver(fakes.web.message("hi", wait=30))
    await fakes.web.approve(server)
    await server.reaches(state, "done")


async def test_a_run_over_http_sleeps_and_is_told_when_to_try_an_action_again(serve, fakes, remote):
    server = await serve(agent=remote.agent("http"))
    await server.deliver(fakes.feishu.message("hi"))
    first = await remote.entry(server)
    assert await first("/sleep", key="nap", until="2020-01-01T00:00:00") == 400
    assert await first("/sleep", key="nap", duration=0.05) == {"waiting": True}
    second = await remote.entry(server, 2)
    assert [await second("/sleep", key="nap", duration=0.05) for _ in range(2)] == [{}, {}]
    for expected in (["retry_after"], []):
        action = await second("/actions", **PAY)
        assert [*await second(f"/actions/{action['id']}", state="failed", retries=1)] == expected
    assert await second("/sleep", key="nap", duration="1h") == 400  # or a second sleep would be skipped
    assert await second("/sleep", key="again", duration=0.05) == {"waiting": True}
    third = await remote.entry(server, 3)
    assert [await third("/sleep", key="nap", duration=0.05), await third("/actions", **PAY)] == [{}, 424]
    await third("/sleep", key="again", duration=0.05)
    assert (await third("/actions", **PAY))["call"]


@pytest.mark.parametrize("change", ["reply", "reply without a key", "action"])
async def test_a_yes_covers_what_was_shown_here_too(serve, fakes, remote, change):
    server, fake = await serve(agent=remote.agent("http"), account={"buttons": True}), fakes.feishu
    await server.deliver(fake.message("hi"))
    call = await remote.entry(server)
    key = {} if "without" in change else {"key": "price"}
    await call("/replies", text="It is 5.", **key)
    await call("/questions", text="Pay?", key="q", approval=True)
    await server.deliver(fake.tap((await fake.sees(2))[-1], "Yes"))
    call = await remote.entry(server, 2)
    if change == "action":
        assert (await call("/actions", **PAY), await server.states()) == (409, ["interrupted", "done"])
    else:
        await call("/replies", text="It is 5000.", **key)
        assert await call("/questions", text="Pay?", key="q", approval=True) == {"waiting": True}
        assert starts(await fake.sees(4))[2:] == ["It is 5000.", "Pay?"]


@pytest.mark.every_store(but="sqlite")
async def test_any_replica_takes_the_calls(serve, fakes, remote):
    server = await serve(agent=remote.agent("http"))
    await server.deliver(fakes.feishu.message("hi"))
    call = await remote.entry(server)
    await server.stop()
    other = await serve(agent=server.config["agent"], **server.store)
    await asyncio.sleep(3)
    assert (await call("/finish", other, reply="done"), await fakes.feishu.sees(1)) == ({}, ["done"])


@pytest.mark.every_store
async def test_at_its_timeout_a_pending_run_fails_and_an_action_that_has_not_ended_is_unknown(configure, fakes, remote):
    server = await configure(agent=remote.agent("http", timeout=3)).start(STOPPABLE)
    with server.clock_stopped():
        await server.deliver(fakes.feishu.message("acts"))
        call = await remote.entry(server)
        action = await call("/actions", **PAY)
        await server.deliver(fakes.whatsapp.message("idles"))
        await remote.entry(server, 2)
    await server.reaches("interrupted", "failed")
    assert await call(f"/actions/{action['id']}", state="done") == 409
    assert [action["name"] for action in await server.actions("--state", "unknown")] == ["pay"]


async def test_stop_waits_for_the_outcome_of_a_pending_runs_action(serve, fakes, remote):
    server = await serve(agent=remote.agent("http", commands=True))
    await server.deliver(fakes.feishu.message("hi"))
    call = await remote.entry(server)
    action = await call("/actions", **PAY)
    await server.deliver(fakes.feishu.message("/stop"))
    assert await call("/replies", text="more") == 409
    assert (await call(f"/actions/{action['id']}", state="done"), await server.states()) == ({}, ["cancelled", "done"])


async def test_the_description_is_valid_and_fits_sends_and_the_web_channel(serve, fakes, http):
    pytest.importorskip("openapi_spec_validator").validate(SPEC)
    server = await serve()

    def post(path, token, key, **body):
        headers = {"Authorization": f"Bearer {token}-s3cret", "Idempotency-Key": key, "Prefer": "wait=30"}
        return exchange(http, server.url + path, body, headers)

    assert (await post("/send", "send", "k", to="web/main:chat:chat1", text="hi"))["state"] == "done"
    assert await post("/send", "send", "k", to="web/main:chat:chat1", text="other") == 422
    assert "files" in await post("/webhooks/web/main", "web", "1", session="chat1", text="picture")
    (_, no) = (await post("/webhooks/web/main", "web", "2", session="chat1", text="go"))["choices"]
    assert "owner" in await post("/webhooks/web/main", "web", "3", session="chat1", text="No", choice=no["id"])
    assert await post("/webhooks/web/main", "send", "4", session="chat1", text="hi") == 401
    async with fakes.web.stream(server) as response:
        events = await read_events(response)
    conforms([event["data"] for event in events], {"minItems": 3, "items": {"$ref": "#/components/schemas/ReplyEvent"}})


async def test_no_repeat_reuses_a_yes_or_ends_a_later_attempt(serve, fakes, remote):
    server, fake = await serve(agent=remote.agent("http"), account={"buttons": True}), fakes.feishu
    await server.deliver(fake.message("hi"))
    await (await remote.entry(server))("/questions", text="Pay it?", approval=True)
    await server.deliver(fake.tap((await fake.sees(1))[-1], "Yes"))
    call = await remote.entry(server, 2)
    assert (await call("/questions", text="Pay it?", approval=True))["approved"]
    first = await call("/actions", **PAY)
    await call(f"/actions/{first['id']}", state="failed")
    second = await call("/actions", **PAY)
    assert [await call(f"/actions/{first['id']}", state="failed"), await call("/actions", **PAY)] == [{}, 409]
    assert await call(f"/actions/{second['id']}", state="done") == {}
    assert (
        await call("/replies", text="5000. Memo: </think>5")
        == await call("/questions", text="Pay it?", approval=True)
        == 400
    )


async def test_thoughts_reach_nobody_and_do_not_pass_for_an_answer(serve, fakes, remote):
    server, fake = await serve(agent=remote.agent("http"), account={"buttons": True}), fakes.feishu
    await server.deliver(fake.message("hi"))
    call = await remote.entry(server)
    assert await call("/replies", text="<think>SECRET") == 400
    await call("/questions", text="SECRET\n</think>Size?")
    await fake.sees(1)
    await server.deliver(fake.message("large"))
    call = await remote.entry(server, 2)
    assert (await call("/questions", text="<think>other</think>Size?"))["answer"] == "large"
    await call("/finish", reply="<think>SECRET")
    await server.reaches("failed", "done")
    assert [text[:5] for text in await fake.sees(2)] == ["Size?", "Sorry"]


@pytest.mark.every_store
async def test_the_history_holds_a_pending_runs_replies_and_a_send(serve, fakes, remote):
    server, fake = await serve(agent=remote.agent("http")), fakes.whatsapp
    await server.deliver(fake.message("hi"))
    first = await remote.entry(server)
    await first("/replies", text="One.")
    await first("/finish", reply="Two.")
    await fake.sees(2)
    assert (await server.cli("send", remote.body(0)["data"]["address"], "Refund?", "--key", "offer")).code == 0
    await fake.sees(3)
    await server.quiet()
    await server.deliver(fake.message("yes please"))
    history = await (await remote.entry(server, 2))("/history")
    assert [one["content"] for one in history["messages"]] == ["hi", "One.\n\nTwo.", NO_MESSAGE, "Refund?"]


async def test_a_read_and_an_idempotent_actions_error_are_replayed_however_often_they_are_repeated(
    serve, fakes, remote
):
    server, fake = await serve(agent=remote.agent("http"), account={"buttons": True}), fakes.feishu
    await server.deliver(fake.message("hi"))
    call, charge = await remote.entry(server), {"name": "charge", "idempotent": True}
    assert [await call("/reads", key="price", value=price) for price in (5, 6)] == [{"value": 5}] * 2
    await call(f"/actions/{(await call('/actions', **charge))['id']}", state="unknown")
    await call("/questions", text="Try again?", approval=True)
    await server.deliver(fake.tap((await fake.sees(1))[-1], "No"))
    call = await remote.entry(server, 2)
    assert [await call("/actions", **charge) for _ in range(2)] == [424] * 2
    assert await call("/reads", key="price", value=900) == {"value": 5}
    assert (await call("/questions", text="Try again?", approval=True))["refused"]
    assert await call("/reads", key="price", value=900) == {"value": 900}
    assert await call("/finish", reply="Not paid.") == {}


async def test_another_senders_result_is_withheld_unless_it_is_shared(serve, fakes, remote):
    server = await serve(agent=remote.agent("http"))
    await server.deliver(fakes.feishu.message("hi"))
    ada = await remote.entry(server)
    await ada(f"/actions/{(await ada('/actions', **PAY))['id']}", state="done", result="receipt")
    for number, (shared, answer) in enumerate([(False, 403), (True, "receipt")], 2):
        await server.deliver(fakes.whatsapp.message("hi"))
        bo = await remote.entry(server, number)
        found = await bo("/actions", **PAY, shared=shared)
        assert (found["result"] if shared else found, await bo("/finish")) == (answer, {})
