"""Requests that are malformed, too large, too slow or too many."""

import asyncio
import resource

import pytest

from tests.support import child
from tests.support.waiting import until


async def test_running_out_of_descriptors_is_logged(configure):
    server = await configure().start((resource.setrlimit, resource.RLIMIT_NOFILE, (100, 100)))
    connections = [await asyncio.open_connection("127.0.0.1", server.config["server"]["port"]) for _ in range(100)]
    await until(lambda: server.events("out_of_descriptors"))
    for _, writer in connections:
        writer.close()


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


async def test_a_chunked_body_that_nobody_reads_is_answered_first_and_then_passed_over(serve, fakes):
    server, message = await serve(), fakes.web.message("hi")
    reader, writer = await asyncio.open_connection("127.0.0.1", int(server.url.rpartition(":")[2]))

    def head(path, headers):
        lines = [f"POST {path} HTTP/1.1", "Host: test", "Transfer-Encoding: chunked", *map(": ".join, headers.items())]
        return "\r\n".join([*lines, "", ""]).encode()

    writer.write(head("/nowhere", {}))
    await reader.readuntil(b"404: Not Found")
    writer.write(b"1\r\na\r\n" * 50_000 + b"0\r\n\r\n" + head(message.path, message.headers))
    writer.write(b"".join(b"1\r\n%c\r\n" % byte for byte in message.body) + b"0\r\n\r\n")
    assert await reader.readline() == b"HTTP/1.1 202 Accepted\r\n"
    writer.close()
