import asyncio

import pytest

from tests.support.platforms import read_events
from tests.support.waiting import until


@pytest.fixture
def fake(fakes):
    return fakes.web


async def outcome(server, delivery):
    response = await server.post(delivery)
    body = await response.json()
    return response.status, body.get("state"), body.get("replies"), response.headers.get("Idempotent-Replayed")


@pytest.mark.every_store
async def test_a_caller_can_wait_and_a_repeat_gets_the_same_record(serve, fake):
    server, replies = await serve(), ["part 0", "part 1", "part 2", "end"]
    assert await outcome(server, fake.message("several", id="k", wait=30)) == (200, "done", replies, None)
    assert await outcome(server, fake.message("several", id='"k"')) == (202, "done", replies, "true")
    assert await outcome(server, fake.message("other", id="k")) == (422, None, None, None)
    assert await outcome(server, fake.message("block", id="k", chat="chat2", wait=1)) == (202, "running", [], None)
    assert await outcome(server, fake.message("price", wait=30)) == (202, "waiting", ["Pay 10?"], None)
    assert server.runs == ["several", "block", "price"]


async def test_bad_requests_name_their_cause_and_store_nothing(serve, fake):
    server = await serve()
    no_key = fake.message("hi")
    del no_key.headers["Idempotency-Key"]
    cases = [
        (no_key, "Idempotency-Key"),
        (fake.message("hi", id="k" * 256), "Idempotency-Key"),
        (fake.sign({"text": "hi"}), "session"),
        (fake.sign({"session": "\ud800", "text": "hi"}), "session"),
        (fake.sign({"session": "s", "text": 5}), "text"),
        (fake.sign({"session": "s", "text": "hi", "sender": []}), "sender"),
    ]
    for delivery, cause in cases:
        response = await server.post(delivery)
        assert (response.status, response.content_type) == (400, "application/problem+json")
        assert cause in (await response.json())["detail"]
    assert await server.messages() == []


async def test_a_repeat_has_the_same_fields_in_any_order(serve, fake):
    server = await serve()
    bodies = [
        {"session": "s", "text": "hi", "order": {"a": 1, "b": 2}},
        {"order": {"b": 2, "a": 1}, "text": "hi", "session": "s", "sender": None},
        {"session": "s", "text": "hi", "order": {"a": True, "b": 2}},
        {"session": "s", "text": "hi"},
    ]
    assert [(await server.post(fake.sign(body))).status for body in bodies] == [202, 202, 422, 422]


async def test_http_conventions(serve, fake):
    server, delivery = await serve(), fake.message("slow x")
    delivery.headers = [*delivery.headers.items(), ("Prefer", "respond-async"), ("Prefer", "wait=30")]
    assert await outcome(server, delivery) == (200, "done", ["x"], None)
    for path in (fake.path, f"{fake.path}/events"):
        assert (await server.get(path)).headers["WWW-Authenticate"] == "Bearer"
    assert (await server.get(fake.path, headers=fake.AUTH)).headers["Allow"] == "POST"


async def test_half_an_emoji_is_readable_and_its_repeat_is_a_repeat(serve, fake):
    server = await serve()
    for replayed in (None, "true"):
        assert await outcome(server, fake.message("a\ud83d", id="k", wait=30)) == (
            200,
            "done",
            ["re: a\ufffd"],
            replayed,
        )


@pytest.mark.every_store
async def test_the_stream_resumes_after_a_crash_and_shows_only_its_session(serve, fake):
    server = await serve()
    async with fake.stream(server) as stream:
        assert await read_events(stream) == []
        await server.deliver(fake.message("secret", chat="chat1|x"))
        await server.deliver(fake.message("say one\n\ndata: forged"))
        (first,) = await until(lambda: read_events(stream))
    assert first["data"]["text"] == "one\n\ndata: forged"
    await server.deliver(fake.message("two", wait=30))
    await server.crash()
    async with fake.stream(server, **{"Last-Event-ID": first["id"]}) as stream:
        assert [event["data"]["text"] for event in await read_events(stream)] == ["re: two"]
        assert await asyncio.wait_for(server.stop(), 20) == 0
    await server.start()
    async with fake.stream(server, Authorization="Bearer wrong") as stream:
        assert stream.status == 401


async def test_the_page_is_off_by_default(serve):
    assert (await (await serve()).get("/chat/main")).status == 404


async def test_a_visitor_reaches_only_the_session_that_the_server_issued(serve, fake):
    server = await serve(web={"page": True})
    await server.deliver(fake.message("private", wait=30))
    page = await server.get("/chat/main")
    (cookie,) = page.cookies.values()
    assert cookie["httponly"]
    assert "s3cret" not in f"{await page.text()}{page.headers}"

    async def post(value):
        headers = {"Cookie": f"{cookie.key}={value}", "Idempotency-Key": "k"}
        body = {"session": "chat1", "sender": "boss", "text": "hi"}
        async with server.http.post(f"{server.url}/chat/main/messages", json=body, headers=headers) as response:
            return response.status

    assert [await post(value) for value in ("", "chat1", f"x{cookie.value}", cookie.value)] == [401, 401, 401, 202]
    await server.quiet()
    mine = (await server.messages())[1]
    assert (mine["session"][:17], mine["sender"][:8]) == ("web|main|visitor-", "visitor-")
    headers = {"Cookie": f"{cookie.key}={cookie.value}"}
    async with server.http.get(f"{server.url}/chat/main/events?session=chat1", headers=headers) as stream:
        assert [event["data"]["text"] for event in await read_events(stream) if event["event"] == "reply"] == ["re: hi"]


async def test_a_title_may_hold_a_joined_emoji_and_a_no_break_space(serve):
    title = "Help\u00a0desk 👨\u200d🔧"
    server = await serve(web={"page": True, "title": title})
    assert f"<title>{title}</title>" in await (await server.get("/chat/main")).text()
