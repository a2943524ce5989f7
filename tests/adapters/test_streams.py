"""Long connections."""

import asyncio
import json
import sqlite3
import time

import pytest

from adapters.feishu import frames
from tests.support import child
from tests.support.sockets import encode_frame
from tests.support.waiting import until

STREAM = {"mode": "stream"}
PING = bytes.fromhex("08001000180720002a0c0a0474797065120470696e67")


@pytest.fixture(params=["dingtalk", "feishu"])
def fake(request, fakes):
    return getattr(fakes, request.param)


def event(fake, text, id="1"):
    return fake.event(text, id, "chat1", "ada", time.time(), False)


def test_frames_are_the_bytes_of_the_vendors_encoder():
    ack = bytes.fromhex(
        "08ac021002180720012a0d0a047479706512056576656e742a100a0a6d6573736167655f696412026d312a080a0373756d1201312a080a03"
        "736571120130420c7b22636f6465223a3230307d"
    )
    headers = {"type": "event", "message_id": "m1", "sum": "1", "seq": "0"}
    assert frames.ping(7) == encode_frame(0, {"type": "ping"}) == PING
    assert frames.Frame.FromString(ack).SerializeToString() == encode_frame(1, headers, b'{"code":200}', 300, 2) == ack


def test_unfinished_fragments_are_held_within_bounds():
    fragments = frames.Fragments()
    for number in range(20):
        assert fragments.add({"message_id": str(number), "sum": "2", "seq": "0"}, bytes(2**20)) is None
    assert fragments.add({"message_id": "19", "sum": "2", "seq": "1"}, b"!") == bytes(2**20) + b"!"
    assert fragments.add({"message_id": "0", "sum": "2", "seq": "1"}, b"!") is None


@pytest.mark.stores_in_turn
async def test_a_message_that_comes_by_both_ways_runs_once(configure, fake):
    server = configure()
    accounts = server.config["channels"][fake.name]
    accounts["socket"] = {
        name: value for name, value in accounts["main"].items() if "token" not in name and "key" not in name
    } | STREAM
    await server.start()
    await fake.socket.connected()
    assert [await fake.socket.deliver(event(fake, "hi")) for _ in range(2)] == [200, 200]
    delivery = await server.deliver(fake.message("hi", id="1"))
    await server.quiet()
    assert (fake.shown, [message["duplicates"] for message in await server.messages()]) == (["re: hi"], [2])
    delivery.path = f"/webhooks/{fake.name}/socket"
    assert (await server.post(delivery)).status == 404


@pytest.mark.stores_in_turn
async def test_a_socket_cut_between_the_write_and_the_ack_repeats_nothing(configure, fake):
    server = configure(**{fake.name: STREAM})
    await server.start((child.hold_socket_acks, server.folder / "gate"))
    await fake.socket.connected()
    await fake.socket.push(event(fake, "hi"))
    await until(lambda: server.events("accepted"))
    fake.socket.transports[0].abort()
    assert fake.socket.acks.empty()
    server.open_gate()
    await fake.socket.connected(2)
    assert await fake.socket.deliver(event(fake, "hi")) == 200
    await server.quiet()
    assert (server.runs, fake.shown) == (["hi"], ["re: hi"])


async def test_the_ack_is_a_failure_when_the_store_takes_no_write(serve, fake):
    server = await serve(**{fake.name: STREAM})
    await fake.socket.connected()
    blocker = sqlite3.connect(server.folder / "gateway.db", isolation_level=None)
    blocker.execute("BEGIN IMMEDIATE")
    assert await fake.socket.deliver(event(fake, "hi")) == 500
    blocker.close()
    assert await fake.socket.deliver(event(fake, "hi")) == 200
    assert await fake.sees(1) == ["re: hi"]


async def test_a_dead_socket_is_noticed_by_its_missing_pong_and_a_quiet_one_is_kept(configure, fake):
    server = configure(**{fake.name: STREAM})
    fake.socket.config = {"PingInterval": 0.4}
    await server.start((child.patch, "adapters.sockets", "HEARTBEAT", 0.8))
    socket, pings = fake.socket, {"dingtalk": 3, "feishu": 7}[fake.name]  # twice as long as a dead socket would last

    async def is_kept():
        """If this process is held up, its pong is late, and the gateway is right to open another socket."""
        is_up = f'gateway_stream_connected{{channel="{fake.name}/main"}} 1.0' in await server.admin("/metrics")
        return is_up and socket.frames[len(socket.sockets) - 1] >= pings

    await until(is_kept)
    socket.muted.add(len(socket.sockets) - 1)
    socket.config = {"PingInterval": 120}
    await socket.connected(len(socket.sockets) + 1)
    assert await fake.socket.deliver(event(fake, "hi")) == 200


async def test_wrong_credentials_give_one_error_and_touch_no_other_account(serve, fake, fakes):
    secret = {"dingtalk": "client_secret", "feishu": "app_secret"}[fake.name]
    other = fakes.feishu if fake is fakes.dingtalk else fakes.dingtalk
    server = await serve(**{fake.name: STREAM | {secret: "wrong"}, other.name: STREAM})
    await other.socket.connected()
    assert await other.socket.deliver(event(other, "hi")) == 200
    await asyncio.sleep(1.5)
    assert [(line["level"], secret in line["reason"]) for line in server.events("stream_down")] == [("error", True)]
    states = {
        channel["id"]: channel["connection"].split(":")[0]
        for channel in (await server.admin("/api/overview"))["channels"]
    }
    assert (states[f"{fake.name}/main"], states[f"{other.name}/main"]) == ("refused", "connected")
    assert await server.stop() == 0


async def test_on_disconnect_the_new_socket_opens_before_the_old_one_closes(configure, fakes):
    server, socket = configure(dingtalk=STREAM), fakes.dingtalk.socket
    await server.start((child.patch, "adapters.sockets", "OVERLAP", 2))
    await socket.connected()
    socket.outages = 1
    await socket.push({"reason": "rebalance"}, "SYSTEM", "disconnect")
    await socket.connected(2)
    for number in (0, 1):
        await socket.push(event(fakes.dingtalk, "hi", str(number)), socket=number)
        assert (await socket.ack())["code"] == 200
    await until(lambda: "close 0" in socket.timeline)
    assert (socket.timeline, len(await fakes.dingtalk.sees(2))) == (["open 0", "open 1", "close 0"], 2)


async def test_dingtalk_pings_are_echoed_and_odd_frames_do_no_harm(serve, fakes):
    server, socket = await serve(dingtalk=STREAM), fakes.dingtalk.socket
    await socket.connected()
    await socket.sockets[0].send_str("not JSON")
    await socket.push({}, "SYSTEM", "KEEPALIVE")
    id = await socket.push({"opaque": "x"}, "SYSTEM", "ping")
    ack = await socket.ack()
    assert (ack["code"], ack["headers"]["messageId"], ack["data"]) == (200, id, '{"opaque": "x"}')
    await socket.push({}, topic="/v1.0/card/instances/callback")
    assert (await socket.ack())["code"] == 404
    cut_short = json.dumps(event(fakes.dingtalk, "hi"))[:-5]
    await socket.sockets[0].send_json({"type": "CALLBACK", "headers": {"topic": socket.TOPIC}, "data": cut_short})
    assert (await socket.ack())["code"] == 200
    (message,) = await server.messages("--state", "failed")
    shown = (await server.cli("messages", "show", message["key"])).out
    assert ("sendBySession" in shown, "s3cret" in shown) == (True, False)


async def test_feishu_fragments_are_joined_as_bytes_and_acked_once(serve, fakes):
    await serve(feishu=STREAM)
    fake, socket = fakes.feishu, fakes.feishu.socket
    await socket.connected()
    await socket.sockets[0].send_bytes(b"\xff\xff")
    await socket.sockets[0].send_bytes(encode_frame(1, {"type": "event", "sum": "2", "seq": "2"}, b"x"))
    message = event(fake, "")
    message["event"]["message"]["content"] = f'{{"text": "{"你好" * 300}"}}'
    await socket.push(message, fragments=7)
    ack = await socket.ack()
    assert (ack["code"], ack["ids"], ack["headers"]["seq"], "biz_rt" in ack["headers"]) == (
        200,
        [300, 2, 7, 1],
        "0",
        True,
    )
    assert await fake.sees(1) == [f"re: {'你好' * 300}"]
    assert (socket.acks.empty(), socket.pings) == (True, [PING])
