"""Verifying and parsing what WhatsApp delivers."""

import json
import time

import pytest

from tests.support.mcp_shop import Shop
from tests.support.model import calling
from tests.support.platforms import Delivery
from tests.support.waiting import until


@pytest.fixture
def fake(fakes):
    return fakes.whatsapp


async def test_the_signature_covers_the_bytes_as_received(serve, fake):
    server = await serve(whatsapp={"app_secret": "test-secret"})
    body = rb'{"body":"ol\u00e1 \ud83d\ude00 a\/b"}'
    headers = {"X-Hub-Signature-256": "sha256=c032180c8672eb9724b0b7c34e57e9ed920aa50d060370b6a42acd69f296683c"}
    assert (await server.post(Delivery(fake.path, body, headers))).status == 200
    assert (await server.post(Delivery(fake.path, json.dumps(json.loads(body)).encode(), headers))).status == 401


async def test_the_handshake_echoes_the_challenge_only_for_the_right_token(serve, fake):
    server = await serve()
    query = {"hub.mode": "subscribe", "hub.challenge": "<b>1</b>"}
    good = await server.get(fake.path, params=query | {"hub.verify_token": "verify-s3cret"})
    assert (good.status, good.content_type, await good.text()) == (200, "text/plain", "<b>1</b>")
    assert (await server.get(fake.path, params=query | {"hub.verify_token": "é"})).status == 401


async def test_a_whole_batch_is_taken_and_no_bad_item_sinks_it(serve, fake):
    server = await serve()
    bad = [None, {"type": "text"}, fake.item("", "no-body", type="text"), fake.item(["list"], "not-text")]
    event = fake.envelope(
        fake.change(
            messages=[fake.item("one", "1"), *bad, fake.item("two \ud83d", "2", score=float("nan"))], statuses=[7]
        ),
        "junk",
        fake.change(number="300", messages=[fake.item("three", "1")]),
    )
    for _ in range(2):
        await server.deliver(fake.sign(event))
    await server.quiet()
    assert sorted(server.runs) == ["one", "three", "two \ufffd"]
    assert sorted(send["path"].split("/")[2] for send in fake.sends) == [fake.NUMBER, fake.NUMBER, "300"]
    assert [m["reason"].split(":")[0] for m in await server.messages("--needs-person")] == ["unreadable"] * 6


async def test_what_is_not_a_live_message_starts_no_run_and_takes_no_key(serve, fake):
    server, real = await serve(), fake.item("real", "same")
    quiet = [fake.item("", "same", type=kind) for kind in ("reaction", "system", "edit", "revoke", "request_welcome")]
    placeholder = fake.item("", "same", type="unsupported", errors=[{"code": 131060}])
    changes = [fake.change(field=field, messages=[real]) for field in ("history", "smb_message_echoes", "standby")]
    await server.deliver(
        fake.sign(fake.envelope(*changes, {"field": "account_update"}, fake.change(messages=[*quiet, placeholder])))
    )
    await server.deliver(fake.status("read", id="same"))
    await server.deliver(fake.sign(fake.envelope(fake.change(messages=[real]))))
    await server.reaches("ignored", "done")
    assert server.runs == ["real"]


@pytest.mark.parametrize(
    ("fields", "session", "recipient"),
    [
        ({}, "US.chat1", {"to": "+15550002222"}),
        ({"from": ""}, "US.chat1", {"recipient": "US.chat1"}),
        ({"from_user_id": None}, "US.contact", {"to": "+15550002222"}),
        ({"from_user_id": None, "from": "15550003333"}, "15550003333", {"to": "+15550003333"}),
        ({"group_id": "g1"}, "g1", {"to": "g1", "recipient_type": "group"}),
    ],
)
async def test_session_and_recipient_follow_the_ids_that_are_there(serve, fake, fields, session, recipient):
    server = await serve()
    contacts = [{"wa_id": "1", "user_id": "US.other"}, {"wa_id": "15550002222", "user_id": "US.contact"}]
    await server.deliver(
        fake.sign(fake.envelope(fake.change(contacts=contacts, messages=[fake.item("hi", "1", **fields)])))
    )
    await fake.sees(1)
    assert (await server.messages())[0]["session"] == f"whatsapp|{fake.NUMBER}|{session}"
    addressed = {name: value for name, value in fake.sends[0].items() if name in ("to", "recipient", "recipient_type")}
    assert addressed == {"recipient_type": "individual"} | recipient


@pytest.mark.parametrize(("number", "customers"), [("15550002222", ["+15550002222"]), (None, [])])
async def test_a_tool_gets_the_senders_phone_number_or_is_not_called(serve, fake, model, tmp_path, number, customers):
    shop, model.script = Shop(tmp_path), [calling(("lookup", {"order": "A1"}))]
    tools = shop.settings(lookup={"mode": "read", "set": {"customer": "{sender_phone}"}})
    server = await serve(agent=model.agent(mcp={"shop": tools}))
    change = fake.change(contacts=[], messages=[fake.item("hi", "1", **{"from": number})])
    await server.deliver(fake.sign(fake.envelope(change)))
    await server.reaches("done")
    assert [given["customer"] for _, given in shop.calls] == customers


async def test_a_message_that_names_no_sender_borrows_no_neighbours(serve, fake):
    server, contacts = await serve(), [{"user_id": "US.ada"}]
    nameless = {"from": None, "from_user_id": None}
    for items in (
        [fake.item("alone", "1", **nameless)],
        [fake.item("ada", "2", "ada"), fake.item("who", "3", **nameless)],
    ):
        await server.deliver(fake.sign(fake.envelope(fake.change(contacts=contacts, messages=items))))
    await server.reaches("done", "done", "failed")
    assert server.runs == ["alone", "ada"]


@pytest.mark.every_store
async def test_a_batch_of_a_thousand_keeps_its_order(serve, fake):
    server = await serve()
    items = [fake.item(f"silent {n} {'x' * 2800}", f"id{n}", sender=f"s{n % 10}", at=time.time()) for n in range(1000)]
    await server.deliver(fake.sign(fake.envelope(fake.change(messages=items))))
    await until(lambda: len(server.runs) == 1000, 90)
    numbers = [int(run.split()[1]) for run in server.runs]
    assert sorted(numbers, key=lambda n: n % 10) == sorted(range(1000), key=lambda n: n % 10)
