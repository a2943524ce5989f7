import time
from datetime import date, timedelta

import pytest

from gateway import Never
from gateway.admin import search, strangers
from gateway.admin.erasure import Person
from gateway.model.documents import Operator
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
    monkeypatch.setattr("gateway.store.base.SCAN_BATCH", 7)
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


async def shop(message, run):
    if message.text == "break":
        raise ConnectionError("the bank is down")
    if message.text.startswith("pay"):
        await run.once("charge", lambda: {"receipt": f"ch_{message.id}", "note": '收款 "成功"'})
    return "refused" if message.text == "answer me" else None


async def found(chat, text, **where):
    return [view["text"] async for view in chat.operations.messages(search.Query(Filter(**where), text))]


@pytest.mark.every_store
async def test_a_search_ignores_spelling_and_finds_each_word_in_any_field(world):
    chat = await world(shop)
    chat.refuse = lambda text: Never("blocked by Zoë") if text == "refused" else None
    cases = {
        ("a refund please", "447700900123", "José Álvarez"): [
            "+44 7700 900123 refund",
            "refund 07700 900123",
            "0044 7700-900123",
            "+44 (0)7700 900123",
            "jose",
            "ALVAREZ, jose\u0301",
        ],
        ("金额１２００元，退款？", "zhao", "赵小明"): [
            "1200",
            "退款?",
            "赵小明退款",
            "退款小明",
            "赵小明1200",
            "zhao退款",
        ],
        ("Straße in DIYARBAKIR, Łódź", "u1", "Işık"): ["STRASSE", "diyarbakır", "lodz", "isik straße"],
        ("ΟΔΌΣ Ёлка ｶﾞｲﾄﾞ \u2f45案 환불", "u2", "김민수"): ["οδος", "елка", "ガイド", "方", "김민수환불"],
        ("call 06 12 34 56 78 or o\u200bffice", "u3", ""): ["0612345678", "06.12.34.56.78", "office"],
        ("plain cafe", "u4", ""): ["CAFÉ", "ｐｌａｉｎ"],
        ("break", "u5", "Bo"): ["ConnectionError", "bo bank", "connectionerror break"],
        ("pay", "u6", "Cy"): ["ch_in7", "收款", "cy 成功", "charge"],
        ("answer me", "u7", ""): ["blocked zoe"],
    }
    for text, sender, name in cases:
        await chat.say(text, sender=sender, sender_name=name)
    for (text, *_), queries in cases.items():
        for query in queries:
            assert await found(chat, query) == [text], query
    for query in ("+44 7700 900124 refund", "赵小明发票", "jose ConnectionError", "カイト", "\u0301", '"' * 3 + "x"):
        assert await found(chat, query) == [], query


@pytest.mark.every_store
async def test_pages_hold_each_match_once_though_actions_come_long_after_their_messages(world):
    chat = await world(shop)
    for number in range(12):
        await chat.deliver(chat.type(f"pay {number}" + " charge" * (number % 3 == 0), session_key=f"s{number % 2}"))
    chat.clock.now += 86400
    await chat.work()
    query, ids = search.Query(Filter(before=int((chat.clock.now - 60) * 1e6)), "charge"), []
    while query.before:
        page = await search.search(chat.store, query, 5)
        query, ids = query.after(page), [*ids, *(str(record.id) for record in page.records)]
    assert sorted(ids) == [message["id"] for message in await chat.messages()]


@pytest.mark.every_store
async def test_a_turned_away_sender_is_found_after_many_newer_ones_until_she_is_erased(world):
    chat = await world(shop, account={"allow_from": ["bo"]})
    await chat.say("hi", sender="447700900123", sender_name="Zoë 赵小明")
    for number in range(150):
        chat.clock.now += 1
        await chat.deliver(chat.type("spam", sender=f"x{number}"))

    async def senders(text):
        return [view["sender"] for view in await strangers.turned_away(chat.store, search.Query(Filter(), text))]

    assert [view["sender"] for view in await strangers.turned_away(chat.store)] == [f"x{149 - n}" for n in range(50)]
    for text in ("zoe", "小明", "+44 7700 900123", "07700 900123 Zoë"):
        assert await senders(text) == await senders(f"{text} refund") == ["447700900123"], text
    assert await senders("退款赵小明") == ["447700900123"]
    assert await senders("zo refund") == await senders("refund 900") == []
    await (await Person.find(chat.store, "+44 7700 900123")).erase(chat.store, Operator("op"))
    assert await senders("zoe") == []


async def test_the_api_and_the_command_line_take_dates_and_name_who_was_turned_away(serve, fakes):
    server, today, day = await serve(whatsapp={"allow_from": ["1"]}), date.today(), timedelta(days=1)
    await server.deliver(fakes.whatsapp.message("let me in"))
    await server.deliver(fakes.web.message("hi", wait=30))
    for since, until, count in (
        (today - day, date.today(), 1),
        (today - day, today - day, 0),
        (today + 2 * day, "1s", 0),
    ):
        assert len((await server.admin(f"/api/messages?q=hi&since={since}&until={until}"))["rows"]) == count
        assert len(await server.messages("--since", since, "--until", until)) == count
    (denied,) = (await server.admin("/api/messages?q=%2B1 555 000 2222"))["turned_away"]
    listed = (await server.cli("messages", "list", "--text", "+1 555 000 2222")).out
    assert "TURNED AWAY" in listed and denied["sender"] in listed
    assert (await server.cli("status", "--json", "--text", "nobody")).rows[0]["denied"] == []
