"""Large bodies take turns, so that one caller cannot take the process."""

import asyncio
import base64
import json
import re
from pathlib import Path

import pytest

from gateway.intake import uploads
from tests.support.platforms import Delivery

SEND = {"token": "send-s3cret", "to": ["*"]}
TO = "web/main:chat:c"


def with_file(size):
    return json.dumps({"to": TO, "files": [{"name": "a.bin", "data": base64.b64encode(bytes(size)).decode()}]}).encode()


def send(server, key, body, resume=None):
    """With `resume`, the end of the body waits for that event."""

    async def chunks():
        for start in range(0, len(body), 2**17):
            if resume and start:
                await resume.wait()
            yield body[start : start + 2**17]

    return server.post(Delivery("/send", chunks(), {"Authorization": "Bearer send-s3cret", "Idempotency-Key": key}))


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads the peak of memory from /proc")
async def test_twelve_sends_of_20_mb_at_once_are_all_taken_within_400_mb(serve):
    server, body = await serve(send=SEND), with_file(20_000_000)

    async def send_patiently():
        while (response := await send(server, "k", body)).status == 503:  # one key spares the disk
            pass  # on a busy machine, the wait for a turn can run out
        return response

    responses = await asyncio.gather(*(send_patiently() for _ in range(12)))
    assert {response.status for response in responses} == {202}
    status = await asyncio.to_thread(Path(f"/proc/{server.process.pid}/status").read_text)
    assert int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) < 400_000


async def test_a_large_send_without_room_is_told_to_come_again_and_a_small_one_passes(configure):
    server = await configure(send=SEND).start((limit_waiting,))
    body, resume = with_file(200_000), asyncio.Event()
    sends = [asyncio.create_task(send(server, f"k{number}", body, resume)) for number in range(uploads.AT_ONCE + 1)]
    refused = await next(asyncio.as_completed(sends))
    assert (refused.status, refused.headers["Retry-After"]) == (503, "5")
    assert (await send(server, "small", with_file(10))).status == 202
    resume.set()
    assert sorted(response.status for response in await asyncio.gather(*sends)) == [202, 202, 503]
    assert (await send(server, "again", body)).status == 202


def limit_waiting():
    uploads.MAX_WAITING = 0


async def test_too_many_values_are_refused_by_send_and_by_a_webhook(serve, fakes):
    server, body = await serve(send=SEND), b'{"a":[' + b"[]," * 10**6 + b"0]}"
    for response in (await send(server, "k", body), await server.post(fakes.whatsapp.sign(body))):
        assert (response.status, "250,000 values" in await response.text()) == (400, True)
    assert await server.messages() == []
