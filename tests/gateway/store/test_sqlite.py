import sqlite3
import stat

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gateway import Message
from gateway.model.documents import Body, Event, Record, decode
from gateway.store.sqlite.packing import pack, unpack
from gateway.support.jsonio import encode
from tests.bench import load
from tests.support.waiting import until


async def test_one_server_owns_a_file_at_a_time(serve, configure):
    first, second = await serve(), configure()
    await first.stop()
    await second.start()
    result = await first.cli("serve")
    assert (result.code, "another gateway is serving this store" in result.err) == (2, True)
    assert (await first.cli("check")).code == 0


async def test_the_file_is_private_and_a_plain_copy_of_a_live_store_can_be_restored(serve, fakes):
    server = await serve()
    delivery = await server.deliver(fakes.feishu.message("hi"))
    await server.quiet()
    assert {
        stat.S_IMODE(path.stat().st_mode) for path in server.folder.glob("gateway.db*") if path.suffix != ".lock"
    } == {0o600}
    with sqlite3.connect(server.folder / "gateway.db") as db:
        db.execute("VACUUM INTO ?", (str(server.folder / "backup.db"),))
    await server.stop()
    assert (await server.cli("store", "restore", server.folder / "backup.db")).code == 0
    await server.start()
    await server.deliver(delivery)
    assert [message["duplicates"] for message in await server.messages()] == [1]
    assert server.events("restoring")


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("PRAGMA user_version = 3", "upgrade once-gateway"),
        ("PRAGMA application_id = 0", "another program"),
        (None, "not a database"),
    ],
)
async def test_a_file_that_it_does_not_know_is_refused_untouched(serve, sql, cause):
    server = await serve()
    await server.stop()
    path = server.folder / "gateway.db"
    if sql:
        db = sqlite3.connect(path)
        db.execute(sql)
        db.close()
    else:
        path.write_text("my notes " * 100)
    before = path.read_bytes()
    for command in (["serve"], ["messages", "list"]):
        result = await server.cli(*command)
        assert (result.code, cause in result.err, "Traceback" in result.err) == (2, True, False)
    assert path.read_bytes() == before


async def test_a_finished_message_takes_under_a_kilobyte(serve):
    server = await serve(agent={"function": "describe"}, whatsapp={"app_secret": load.SECRET})
    await server.stop()
    empty = (server.folder / "gateway.db").stat().st_size
    await server.start()
    await load.send([server.config["server"]["port"]], [load.webhook([number % 64]) for number in range(3000)], 16)
    await until(lambda: len(server.runs) == 3000)
    await server.stop()
    assert (server.folder / "gateway.db").stat().st_size - empty < 3000 * 1000


@given(st.text(), st.integers())
@example("\ud83d\n", 2**70)
def test_what_is_packed_reads_as_its_json_would(text, number):
    message = Message(provider="p", account_id="a", session_key=f"s{text}", id="m", text=text, raw=[text, number])
    record = Record(1, message.key, "p/main", "failed", 0, 0, [Event(0, "failed", text)], route={"to": number})
    for item in (record, Body(1, message, [message])):
        assert unpack(type(item), pack(item)) == decode(type(item), encode(item))
