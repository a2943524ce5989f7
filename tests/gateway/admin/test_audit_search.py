"""Finding one entry in the audit trail."""

from gateway.admin import audit
from gateway.model.queries import Filter


async def test_the_api_and_the_command_line_search_by_person_kind_key_and_words(serve, fakes):
    server = await serve()
    server.open_gate()
    for text, sender in (("pay global order-7", "zoë"), ("pay global order-77", "bo"), ("go home", "bo")):
        await server.deliver(fakes.web.message(text, sender=sender, chat=sender))
        await server.quiet()
    await server.deliver(fakes.web.message("yes", sender="bo", chat="bo", wait=30))
    await server.quiet()
    for name, value, expected in (
        ("person", "ZOE", ["order-7"]),
        ("person", "order", []),
        ("key", "order-7", ["order-7"]),
        ("kind", "decision", ["approval"]),
        ("text", "bo charge", ["order-77"]),
        ("text", "home approved", ["approval"]),
    ):
        rows = (await server.admin(f"/api/audit?{name.replace('text', 'q')}={value}"))["rows"]
        assert [row["key"] or row["name"] for row in rows] == expected, value
        printed = (await server.cli("audit", f"--{name}", value, "--json")).rows
        assert [row["id"] for row in printed] == [row["id"] for row in rows]


async def test_a_search_stops_when_its_time_is_up_and_goes_on_from_there(world, monkeypatch):
    async def handler(message, run):
        await run.once(message.text, lambda: None)

    chat = await world(handler)
    for text in ("needle", *["hay"] * 5):
        await chat.say(text)
    monkeypatch.setattr(audit, "SECONDS", 0)
    monkeypatch.setattr("gateway.store.base.SCAN_BATCH", 20)
    first = await audit.page(chat.store, Filter(), 50, wanted := audit.Wanted("needle"))
    assert (first["rows"], bool(first["reached"])) == ([], True)
    rest = audit.rows(chat.store, Filter(before=int(first["before"])), wanted)
    assert [row["name"] async for row in rest] == ["needle"]


def test_a_changed_result_keeps_its_digits_and_its_quotes():
    row = {"old": '{"result": "1"}', "new": '{"result": 12345678901234567890}'}
    assert audit.changed_values(row) == [{"name": "result", "old": '"1"', "new": "12345678901234567890"}]
