"""The vendors' SDKs accept what the fake sockets send, and answer as our client does."""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

import pytest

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
        return [socket.opens[-1]["AppID"], socket.pings[-1], ack["code"], ack["ids"], ack["headers"]]
    said = [socket.opens[-1]["subscriptions"]]
    for frame in ((event,), ({"opaque": "x"}, "SYSTEM", "ping")):
        id = await socket.push(*frame)
        ack = await socket.ack()
        assert ack["headers"].pop("messageId") == id
        said.append((ack["code"], ack["headers"], json.loads(ack["data"])))
    return said


@pytest.mark.parametrize("name", ["dingtalk", "feishu"])
async def test_our_client_says_what_the_vendors_says(serve, fakes, name):
    fake, script = getattr(fakes, name), Path(__file__).with_name("vendor_client.py")
    vendor = await asyncio.create_subprocess_exec(
        sys.executable, script, name, fake.origin, stdout=asyncio.subprocess.PIPE, env=os.environ | {"no_proxy": "*"}
    )
    try:
        theirs = await conversation(fake, 1)
        assert await vendor.stdout.readline() == b"the-id\n"
    finally:
        vendor.kill()
        await vendor.wait()
    server = await serve(**{name: {"mode": "stream"}})
    assert await conversation(fake, 2) == theirs
    assert (await server.messages())[0]["key"].endswith("|the-id")
