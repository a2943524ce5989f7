"""How `gateway serve` stops."""

import signal

import pytest

from tests.support.waiting import until


@pytest.mark.every_store
async def test_sigterm_stops_intake_lets_the_agent_finish_and_exits_0(serve, fakes):
    server = await serve(server={"shutdown_grace": 30})
    await server.deliver(fakes.feishu.message("block"))
    await server.deliver(fakes.feishu.message("queued"))
    await until(lambda: server.runs)
    server.send_signal(signal.SIGTERM)
    await until(lambda: server.events("stopping"))
    assert (await server.post(fakes.feishu.message("late"))).status == 503
    assert (await server.get("/readyz")).status == 503
    server.open_gate()
    await until(lambda: not server.alive)
    assert (server.process.exitcode, fakes.feishu.shown, await server.states()) == (
        0,
        ["unblocked"],
        ["done", "queued"],
    )


async def test_sigterm_cuts_off_no_send_of_a_long_outbox(serve, fakes):
    server, fake = await serve(), fakes.whatsapp
    fake.send_delay = 0.4
    for _ in range(4):
        await server.deliver(fake.message("several"))
    await server.reaches(*["done"] * 4)
    assert await server.stop() == 0
    fake.send_delay = 0
    await server.start()
    await server.quiet()
    assert (len(fake.shown), {action["state"] for action in await server.actions()}) == (16, {"done"})


@pytest.mark.every_store
async def test_a_run_that_outlasts_the_grace_is_interrupted_even_in_a_thread(serve, fakes):
    server = await serve(server={"shutdown_grace": 0.2})
    await server.deliver(fakes.feishu.message("threaded"))
    await until(server.actions)
    assert await server.stop() == 0
    assert await server.states() == ["interrupted"]
    assert [action["state"] for action in await server.actions()] == ["unknown", "done"]


@pytest.mark.parametrize("nohup", [False, True])
async def test_sighup_drains_like_sigterm_unless_it_is_ignored(configure, fakes, nohup):
    server = await configure().start(*[(signal.signal, signal.SIGHUP, signal.SIG_IGN)] * nohup)
    await server.deliver(fakes.feishu.message("block"))
    await until(lambda: server.runs)
    server.send_signal(signal.SIGHUP)
    await until(lambda: nohup or server.events("stopping"))
    server.open_gate()
    assert await fakes.feishu.sees(1) == ["unblocked"]
    if nohup:
        await server.deliver(fakes.feishu.message("still there"))
    else:
        assert await until(lambda: not server.alive) and server.process.exitcode == 0


async def test_after_a_kill_an_empty_list_says_that_cut_runs_are_missing(serve, fakes):
    server = await serve()
    assert (await server.cli("actions", "list", "--needs-person")).err == "Nothing matches.\n"
    await server.deliver(fakes.web.message("block"))
    await server.reaches("running")
    await server.kill()
    for command in ("actions", "messages"):
        assert "cut short" in (await server.cli(command, "list", "--needs-person")).err


@pytest.mark.parametrize(("name", "code"), [("handle", 0), ("missing", 2)])
async def test_a_command_exits_though_the_handlers_module_has_started_a_thread(configure, name, code):
    server = configure()
    module = "import threading\nthreading.Thread(target=threading.Event().wait).start()\nasync def handle(m, r): ...\n"
    (server.folder / "threaded.py").write_text(module)
    server.config["agent"] = {"type": "python", "handler": f"{server.folder / 'threaded.py'}:{name}"}
    server.save()
    assert (await server.cli("check")).code == code
