import sqlite3
import stat

import pytest


async def test_one_server_owns_a_file_at_a_time(serve, configure):
    first, second = await serve(), configure()
    await first.stop()
    await second.start()
    result = await first.cli("serve")
    assert (result.code, "another gateway is serving this store" in result.err) == (2, True)
    assert (await first.cli("check")).code == 0


async def test_the_file_is_private_and_a_backup_of_a_live_store_serves(serve, fakes):
    server = await serve()
    delivery = await server.deliver(fakes.feishu.message("hi"))
    await server.quiet()
    assert {
        stat.S_IMODE(path.stat().st_mode) for path in server.folder.glob("gateway.db*") if path.suffix != ".lock"
    } == {0o600}
    with sqlite3.connect(server.folder / "gateway.db") as db:
        db.execute("VACUUM INTO ?", (str(server.folder / "backup.db"),))
    server.config["store"] = "backup.db"
    await server.crash()
    await server.deliver(delivery)
    assert [message["duplicates"] for message in await server.messages()] == [1]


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
