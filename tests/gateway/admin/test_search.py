import time

import pytest

from gateway.admin import search
from gateway.model.queries import Filter


@pytest.mark.every_store
async def test_a_message_is_found_by_whatever_is_known_of_it(serve, fakes):
    server = await serve()
    server.open_gate()
    wanted = [
        fakes.dingtalk.message("我要退款，谢谢 İzmir O’Brien", sender="zoë"),
        fakes.whatsapp.message('a "Broken" lamp, 100%'),
        fakes.web.message("hi", chat="team|北京 1"),
        fakes.feishu.message("pay global order-77", sender="bo"),
    ]
    for delivery in (*wanted, *(fakes.web.message(f"filler {number}") for number in range(60))):
        await server.deliver(delivery)
    await server.quiet()
    keys = [message["key"] for message in await server.messages()]
    known = [
        ["退款", "ZOË", "İzmir", "o'brien", wanted[0].id + " 谢谢"],
        ['lamp "broken"', "100%", "+1 (555) 000-2222", "US.chat1"],
        ["team|北京 1", keys[2]],
        ["feishu/main:user:ou_bo", "on_bo", "ou_bo", "ORDER-77"],
    ]
    for key, texts in zip(keys, known, strict=False):
        for text in texts:
            assert [message["key"] for message in await server.messages("--text", text)] == [key], text
    assert [message["key"] for message in await server.messages("--sender", "+15550002222")] == [keys[1]]
    assert await server.messages("--text", "lamp", "--until", "1h") == []
    assert await server.messages("--text", "web/main:chat:f") == []
    assert len(await server.messages("--text", "filler")) == 60


async def test_a_scan_stops_when_its_time_is_up_and_goes_on_from_there(world, monkeypatch):
    async def handler(message, run):
        return None

    chat = await world(handler)
    chat.clock.now = time.time()
    for number in range(30):
        await chat.say("needle" if number % 10 == 0 else "hay")
    monkeypatch.setattr(search, "SECONDS", 0)
    monkeypatch.setattr("gateway.store.base.STRETCH", 7)
    query = search.Query(Filter(), "needle")
    first = await search.search(chat.store, query, 50)
    assert (first.records, first.before) == ([], int((await chat.messages())[-7]["id"]))
    assert len([view async for view in chat.operations.messages(query)]) == 3


async def test_a_messages_id_hides_no_other_match_and_a_key_overrides_no_filter(serve, fakes):
    server, web, order = await serve(), fakes.web, "order-2026-0042"
    server.open_gate()
    for text, id in (("hi", order), (f"where is {order}", "b"), (f"pay global {order}", "c"), ("other", "d")):
        await server.deliver(web.message(text, id=id, wait=30))
    assert len(await server.messages("--text", order)) == 3
    assert await server.messages("--text", "web|main|chat1", "--session", "web|main|chat2") == []
