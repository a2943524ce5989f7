"""The `echo`, `openai` and `http` agents."""

import base64
import hashlib
import hmac
import json
from datetime import UTC, datetime

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from tests.support.waiting import free_port, until

SECRET = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


class Endpoint:
    def __init__(self):
        self.requests, self.script = [], []
        self.routes = [web.post("/v1/chat/completions", self.handle), web.post("/hook", self.handle)]

    async def handle(self, request):
        self.requests.append((request.headers, await request.read()))
        text = f"answer {len(self.requests)}"
        step = self.script.pop(0) if self.script else {"reply": text, "choices": [{"message": {"content": text}}]}
        if step == "cut":
            request.transport.abort()
        return (
            web.Response(status=step, headers={"Location": "/hook"})
            if isinstance(step, int)
            else web.json_response(step)
        )

    def body(self, index):
        return json.loads(self.requests[index][1])

    def agent(self, kind, **settings):
        own = (
            {"base_url": f"{self.origin}/v1", "model": "m"}
            if kind == "openai"
            else {"url": f"{self.origin}/hook", "secret": SECRET}
        )
        return {"type": kind, **own, **settings}


@pytest.fixture
async def endpoint(listen):
    endpoint = Endpoint()
    endpoint.origin = await listen(endpoint.routes)
    return endpoint


async def test_echo(serve, fakes):
    server = await serve(agent={"type": "echo"})
    await server.deliver(
        fakes.whatsapp.message("", type="document", document={"id": "1", "filename": "a.pdf", "caption": "hi"})
    )
    assert await fakes.whatsapp.sees(1) == ["hi\n[file: a.pdf]"]


@pytest.mark.parametrize("kind", ["openai", "http"])
@pytest.mark.parametrize("failure", [500, 429, 307, "cut", {"choices": [{"message": {"content": None}}]}])
async def test_a_request_that_may_have_started_is_never_repeated(serve, fakes, endpoint, kind, failure):
    server = await serve(agent=endpoint.agent(kind))
    endpoint.script.append(failure)
    await server.deliver(fakes.web.message("hi"))
    await server.reaches("failed")
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("kind", ["openai", "http"])
async def test_a_refused_connection_and_retry_on_leave_the_message_queued(serve, fakes, listen, kind):
    endpoint, port = Endpoint(), free_port()
    endpoint.origin, endpoint.script = f"http://127.0.0.1:{port}", [503]
    server = await serve(agent=endpoint.agent(kind, retry_on=[429, 503]))
    await server.deliver(fakes.feishu.message("hi"))
    assert (await until(lambda: server.events("run_ended")))[0]["state"] == "queued"
    await listen(endpoint.routes, port)
    assert await fakes.feishu.sees(1) == ["answer 2"]
    assert len({headers.get("webhook-id") for headers, _ in endpoint.requests}) == 1


@pytest.mark.every_store
@pytest.mark.parametrize(("history", "expected"), [(2, ["b", "answer 2", "c", "answer 3", "d"]), ("off", ["d"])])
async def test_history_is_bounded_kept_per_session_and_survives_a_crash(serve, fakes, endpoint, history, expected):
    extra = {"temperature": 0.5, "stop": ["1"], "think": False}
    agent = endpoint.agent("openai", history=history, system_prompt="Be brief.", api_key="sk-s3cret", extra_body=extra)
    server = await serve(agent=agent)
    for text in "abc":
        await server.deliver(fakes.web.message(text, wait=30))
    await server.crash()
    await server.deliver(fakes.web.message("d", wait=30))
    await server.deliver(fakes.web.message("e", chat="chat2", wait=30))
    said = [[message["content"] for message in endpoint.body(index)["messages"]] for index in (3, 4)]
    assert said == [["Be brief.", *expected], ["Be brief.", "e"]]
    assert endpoint.body(0).items() >= {"model": "m", **extra}.items()
    assert endpoint.body(0)["user"] == endpoint.body(3)["user"] != endpoint.body(4)["user"]
    assert endpoint.requests[0][0]["Authorization"] == "Bearer sk-s3cret"


@pytest.mark.every_store
async def test_a_vision_model_gets_the_picture_and_thoughts_stay_private(serve, fakes, endpoint):
    server, fake = await serve(agent=endpoint.agent("openai", vision=True)), fakes.dingtalk
    fake.files["code"] = PNG
    endpoint.script.append({"choices": [{"message": {"content": "<think>hm</think>\nA cat."}}]})
    await server.deliver(fake.message("", msgtype="picture", content={"downloadCode": "code"}))
    assert await fake.sees(1) == ["A cat."]
    assert (
        endpoint.body(0)["messages"][0]["content"][1]["image_url"]["url"]
        == f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    )


async def test_the_post_is_signed_as_standard_webhooks_says(serve, fakes, endpoint):
    vector = Webhook(SECRET).sign("msg_1", datetime.fromtimestamp(1700000000, UTC), '{"text":"hi"}')
    assert vector == "v1,bYBaYz+RVGi5fM9yAbszncqFdi6f6hkhEm18XJnbcMg="
    server = await serve(agent=endpoint.agent("http"))
    endpoint.script.append(204)
    await server.deliver(fakes.dingtalk.message("你好", id="a.b"))
    await server.reaches("done")
    headers, body = endpoint.requests[0]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.new(b"0123456789abcdef01234567", signed, hashlib.sha256).digest()
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    assert (endpoint.body(0)["data"]["text"], "." in headers["webhook-id"], b"s3cret" in body) == ("你好", False, False)
    assert await server.actions() == []
    endpoint.script.append({"reply": "half \ud83d"})
    await server.deliver(fakes.dingtalk.message("again"))
    assert await fakes.dingtalk.sees(1) == ["half \ufffd"]


@pytest.mark.every_store
async def test_the_endpoint_fetches_attachments_without_the_platforms_credentials(serve, fakes, endpoint):
    server = await serve(agent=endpoint.agent("http"))
    fakes.whatsapp.files["code"] = PNG
    await server.deliver(fakes.whatsapp.message("", type="image", image={"id": "code"}))
    await fakes.whatsapp.sees(1)
    path = endpoint.body(0)["data"]["attachments"][0]["url"].removeprefix(server.url)
    async with server.http.get(server.url + path) as response:
        assert await response.read() == PNG
    assert (await server.get(path.replace("/0/", "/1/"))).status == 403
