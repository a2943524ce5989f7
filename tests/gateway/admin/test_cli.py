import getpass

import pytest

from tests.support.platforms import HANG_UP
from tests.support.process import command
from tests.support.waiting import until


async def test_check_lists_each_account_and_live_tries_its_credentials(serve):
    server = await serve(web={"ttl": "90m"}, feishu={"mode": "stream"})
    assert f"{server.url}/webhooks/web/main" in (await server.cli("check")).out
    rows = (await server.cli("check", "--live", "--json")).rows
    assert [(row["ttl"], row["url"] is None, row["ok"]) for row in rows] == [
        (86400, False, True),
        (86400, True, True),
        (5400, False, True),
        (8 * 86400, False, True),
    ]
    server.path.write_text(server.path.read_text().replace("s3cret", "wrong"))
    assert (await server.cli("check")).code == 0
    result = await server.cli("check", "--live")
    assert (result.code, result.out.count("FAILED")) == (1, 3)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "there is no file"),
        ("def handle(:", "agent.py:1"),
        ("import nowhere", "there is no module nowhere"),
        ("handler = 1", "defines no handle"),
        ("async def handle(message): ...", "handle(message, run)"),
    ],
)
async def test_an_agent_that_cannot_be_loaded_is_a_configuration_error(tmp_path, source, cause):
    path = tmp_path / "config.yaml"
    path.write_text("agent:\n  type: python\n  handler: ./agent.py:handle\nchannels: {web: {main: {token: t}}}")
    if source:
        (tmp_path / "agent.py").write_text(source)
    result = await command(tmp_path, "check", "-c", path)
    assert (result.code, "config.yaml:3 agent.handler: " in result.err, cause in result.err) == (2, True, True)


async def test_a_missing_store_is_not_created_and_is_no_all_clear(tmp_path):
    (path := tmp_path / "config.yaml").write_text("store: mistyped.db")
    codes = [(await command(tmp_path, "messages", "list", *more, "-c", path)).code for more in ([], ["--needs-person"])]
    assert (codes, [*tmp_path.iterdir()]) == ([0, 3], [path])


async def test_a_port_in_use_is_named(serve, configure, tmp_path):
    first, second = await serve(), await serve(folder=tmp_path / "second")
    await second.stop()
    second.path.write_text(second.path.read_text().replace(second.url[-5:], first.url[-5:]))
    result = await second.cli("serve")
    assert (result.code, "server.port: cannot listen" in result.err) == (2, True)


@pytest.mark.every_store
async def test_an_operator_can_see_and_mend_with_the_server_down_and_no_secrets(serve, fakes):
    server, fake = await serve(), fakes.dingtalk
    fake.script.append(HANG_UP)
    for delivery in (
        lost := fake.message("work", id="a+b/1=="),
        lost,
        failed := fake.message("raise why"),
        done := fake.message("hi"),
    ):
        await server.deliver(delivery)
        await server.quiet()
    await server.stop()
    server.path.write_text(server.path.read_text().replace("ding-s3cret", "${NOT_SET}"))

    (shown,) = (await server.cli("messages", "show", lost.id, "--json")).rows
    events = [f"{step['subject']} {step['event']}" for step in shown["timeline"]]
    assert (events[:2], events[-1]) == (["message received", "message running"], "message duplicate")
    assert {"action mail started", "action mail done", "reply unknown", "message done", "reply done"} <= {*events}
    assert "RuntimeError: why" in (await server.cli("messages", "show", failed.id)).out

    async def count(*filters):
        return len(await server.messages(*filters))

    assert [await count("--state", "failed"), await count("--needs-person"), await count("--channel", "feishu")] == [
        1,
        1,
        0,
    ]
    assert [
        await count("--since", "1h"),
        await count("--until", "2020-01-01"),
        await count("--session", shown["session"]),
    ] == [3, 0, 3]
    assert len((await server.cli("messages", "list", "--json", "--limit", "2")).rows) == 2

    assert "need a person: 1" in (await server.cli("messages", "list")).err
    assert (await server.cli("messages", "list", "--session", "chat1")).code == 2

    refusals = [("messages", "retry", done.id), ("messages", "dismiss", done.id), ("messages", "show", "nothing")]
    assert [(await server.cli(*args)).code for args in refusals] == [1, 1, 1]
    assert (await server.cli("actions", "resolve", shown["key"])).code == 2
    for args in (
        ("messages", "dismiss", failed.id),
        ("messages", "forget", done.id),
        ("actions", "resolve", shown["key"], "--not-done"),
    ):
        assert (await server.cli(*args)).code == 0
    assert await server.messages("--needs-person") == await server.actions("--needs-person") == []
    assert f"by {getpass.getuser()}" in (await server.cli("messages", "show", failed.id)).out

    await server.start()
    await fake.sees(5)
    for delivery in (failed, done):
        await server.deliver(delivery)
    await server.reaches("done", "failed", "done", "done")
    assert fake.shown[4] == fake.shown[0]


@pytest.mark.every_store
async def test_what_would_run_twice_is_refused(serve, fakes):
    server = await serve()
    await server.deliver(fakes.web.message("block", id="busy", chat="other"))
    for _ in range(2):
        await server.deliver(fakes.web.message("raise", id="k", wait=30))
        assert (await server.cli("messages", "forget", "k")).code == 0
    _, old, _ = await server.messages()
    assert "would run twice" in (await server.cli("messages", "retry", old["id"])).err
    assert "until its message is finished" in (await server.cli("messages", "forget", "busy")).err
    await server.deliver(fakes.web.message("hi", id="busy"))
    assert "several messages have this id" in (await server.cli("messages", "show", "busy")).err


async def test_users_text_stays_text_in_the_terminal(serve, fakes):
    server, nasty = await serve(log={"format": "json"}), "\x1b]0;x\x07\x9b2J\u202e[bold]x[/]"
    await server.deliver(fakes.feishu.message(f"raise {nasty}", id=nasty))
    await until(lambda: server.messages("--state", "failed"))
    for args in (
        ("messages", "list"),
        ("messages", "show", nasty),
        ("actions", "list"),
        ("messages", "dismiss", nasty),
    ):
        output = (await server.cli(*args)).out
        assert "[bold]x[/]" in output
        assert output.replace("\n", "").isprintable()
