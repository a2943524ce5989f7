"""The vendors' SDKs accept what the fake sockets send, and answer as our client does."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from adapters.feishu.sending import Sending
from gateway import Reply, Response
from tests.support.platforms import Shown
from tests.support.waiting import until


async def conversation(fake, connection):
    """What a client sends, less what differs by nature."""
    socket = fake.socket
    await until(lambda: len(socket.sockets) >= connection, 120)
    event = fake.event("你好", "the-id", "chat1", "ada", time.time(), False)
    if fake.name == "feishu":
        await socket.push(event, fragments=3, id="frame")
        ack = await socket.ack()
        assert ack["headers"].pop("biz_rt").isdecimal()
        await until(lambda: len(socket.pings) == connection)
        await socket.push(fake.tap_event(Shown().but(id="om_1", buttons={"Yes": {"choice": "once:1:0"}}), "Yes"))
        tap = await socket.ack()
        said = [socket.opens[-1]["AppID"], socket.pings[-1], ack["code"], ack["ids"], ack["headers"]]
        return [*said, tap["code"], tap["data"]]
    said = [socket.opens[-1]["subscriptions"]]
    for frame in ((event,), ({"opaque": "x"}, "SYSTEM", "ping")):
        id = await socket.push(*frame)
        ack = await socket.ack()
        assert ack["headers"].pop("messageId") == id
        said.append((ack["code"], ack["headers"], json.loads(ack["data"])))
    return said


@pytest.mark.parametrize("name", ["dingtalk", "feishu"])
@pytest.mark.exhaustive
async def test_our_client_says_what_the_vendors_says(serve, fakes, name):
    fake, script = getattr(fakes, name), Path(__file__).with_name("vendor_client.py")
    vendor = await asyncio.create_subprocess_exec(
        sys.executable, script, name, fake.origin, stdout=asyncio.subprocess.PIPE, env=os.environ | {"no_proxy": "*"}
    )
    try:
        theirs = await conversation(fake, 1)
        assert await vendor.stdout.readline() == b"the-id\n"
        assert name == "dingtalk" or await vendor.stdout.readline() == b"ou_ada chat1 once:1:0\n"
    finally:
        vendor.kill()
        await vendor.wait()
    server = await serve(**{name: {"mode": "stream"}})
    assert await conversation(fake, 2) == theirs
    assert (await server.messages())[0]["key"].endswith("|the-id")


@pytest.mark.exhaustive
def test_the_card_calls_are_those_of_feishus_sdk():
    """Its request builders give each call's method, path and fields."""
    script = Path(__file__).with_name("vendor_cards.py")
    theirs = json.loads(subprocess.check_output([sys.executable, script]))
    ours = []

    async def call(method, path, json):
        ours.append([method, path, sorted(json)])
        return Response(200, {}, b'{"code":0,"data":{"card_id":"7"}}')

    async def preview(sending, reply):
        await sending.create_preview()
        await sending.update_preview(reply)
        await sending.finish_preview(reply)
        await sending.decision(reply)

    asyncio.run(
        preview(Sending(SimpleNamespace(call=call)), Reply(id="r", text="a", route={}, handle="7", platform_id="om"))
    )
    assert ours == theirs
