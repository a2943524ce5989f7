import asyncio
import resource
import sys

import pytest

from tests.support import child
from tests.support.waiting import until


async def test_bad_deliveries_are_refused_and_write_nothing(serve, channel):
    server = await serve()
    unsigned = channel.message("hi")
    unsigned.headers.clear()
    malformed = [b"{", b"", b"\xff\xfe\xfd", b"[]", b'{"a":' * 100 + b"1" + b"}" * 100, b"[" * 10**6]
    deliveries = [unsigned, *map(channel.sign, malformed), channel.sign(bytes(4 * 2**20 + 1))]
    assert [(await server.post(delivery)).status for delivery in deliveries] == [401, *[400] * 6, 413]
    assert await server.messages() == []
    assert f'{{channel="{channel.name}/main",outcome="rejected"}} 8.0' in await server.admin("/metrics")


async def test_a_body_without_a_length_is_cut_off_at_the_limit(serve, fakes):
    async def chunks():
        for _ in range(5):
            yield bytes(2**20)

    delivery = fakes.whatsapp.message("hi")
    delivery.body = chunks()
    assert (await (await serve()).post(delivery)).status == 413


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b"POST /webhooks/web/main HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{", b"HTTP/1.1 408"),
        (b"POST /web", b""),
    ],
)
async def test_a_slow_sender_is_timed_out(configure, sent, answer):
    server = await configure().start(
        (child.patch, "gateway.channel.http", "BODY_TIMEOUT", 0.2),
        (child.patch, "gateway.cli.listeners", "IDLE_TIMEOUT", 0.5),
    )
    reader, writer = await asyncio.open_connection("127.0.0.1", server.config["server"]["port"])
    writer.write(sent)
    assert await asyncio.wait_for(reader.read(12), 20) == answer
    writer.close()


async def test_a_request_that_is_not_http_puts_nothing_of_itself_in_the_log(serve):
    server = await serve()
    reader, writer = await asyncio.open_connection("127.0.0.1", server.config["server"]["port"])
    writer.write(b"POST / HTTP/1.1\r\nAuthorization: Bearer private\x00\r\n\r\n")
    assert b" 400 " in await reader.readline()
    writer.close()
    assert "private" not in server.log


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
async def test_a_full_disk_gets_503_and_loses_nothing_that_was_acked(serve, fakes):
    server, acked = await serve(), []
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2**20, resource.RLIM_INFINITY))
    for number in range(200):
        status = (await server.post(fakes.feishu.message(str(number)))).status
        if status != 200:
            break
        acked.append(str(number))
    assert (status, (await server.get("/readyz")).status, (await server.get("/healthz")).status) == (503, 503, 200)

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    await server.quiet()
    assert acked and server.runs == acked
    assert fakes.feishu.shown == [f"re: {text}" for text in acked]

    async def ready():
        return (await server.get("/readyz")).status == 200

    await until(ready)


async def test_log_lines_about_a_message_hold_its_key_and_not_its_text(serve, channel):
    server = await serve(log={"level": "debug"})
    await server.deliver(channel.message("confidential"))
    await server.quiet()
    (message,) = await server.messages()
    assert [server.events(name)[0]["key"] for name in ("accepted", "run_ended", "reply_sent")] == [message["key"]] * 3
    assert "confidential" not in server.log
