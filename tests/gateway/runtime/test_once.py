"""`run.once` and the action log."""

import re

import pytest

from tests.support.process import STOPPABLE
from tests.support.waiting import until


async def own_actions(server):
    return [action for action in await server.actions() if action["kind"] == "action"]


@pytest.mark.every_store
@pytest.mark.parametrize(("scope", "charges"), [("message", 3), ("session", 2), ("global", 1)])
async def test_a_key_is_once_in_its_scope(serve, fakes, scope, charges):
    server = await serve()
    server.open_gate()
    for chat in ("a", "a", "b"):
        await server.deliver(fakes.feishu.message(f"pay {scope} 42", chat=chat))
    assert await fakes.feishu.sees(3) == ["paid ch_42"] * 3
    assert server.effects == ["charge 42"] * charges


@pytest.mark.every_store
async def test_a_business_key_outlives_its_message_until_an_operator_removes_it(serve, fakes):
    server = await serve(history=0.2, account={"ttl": 0.2})
    server.open_gate()
    for count in (1, 2):
        await server.deliver(fakes.feishu.message("pay global 42"))
        await fakes.feishu.sees(count)
        await server.reaches()
    assert server.effects == ["charge 42"]
    assert (await server.cli("actions", "remove", "42")).code == 0
    await server.deliver(fakes.feishu.message("pay global 42"))
    await fakes.feishu.sees(3)
    assert server.effects == ["charge 42"] * 2


@pytest.mark.every_store
async def test_of_two_at_once_one_calls_and_the_other_waits_for_its_result(serve, fakes):
    server = await serve()
    for chat in ("a", "b"):
        await server.deliver(fakes.feishu.message("pay global 42", chat=chat))
    await server.deliver(fakes.whatsapp.message("twins"))
    await server.reaches("running", "running", "done")
    server.open_gate()
    assert await fakes.feishu.sees(2) == ["paid ch_42"] * 2
    assert await fakes.whatsapp.sees(1) == ["[7, 7]"]
    assert sorted(server.effects) == ["charge 42", "twin"]


async def test_a_loop_cannot_silently_send_one_mail(serve, fakes):
    server = await serve()
    await server.deliver(fakes.web.message("loop"))
    await server.deliver(fakes.web.message("loop keyed"))
    await server.reaches("failed", "done")
    assert "used twice" in (await server.messages())[0]["reason"]
    assert server.effects == ["ada", "ada", "bo"]


@pytest.mark.every_store
async def test_a_later_entry_repeats_no_reply_and_swallows_no_new_one(serve, fakes):
    server = await serve()
    message = await server.deliver(fakes.feishu.message("branch"))
    await server.reaches("failed")
    server.open_gate()
    await server.cli("messages", "retry", message.id)
    await server.quiet()
    assert [text.split()[0] for text in fakes.feishu.shown] == ["looking", "the", "Sorry,", "your"]


async def test_a_key_and_a_scope_come_together(serve, fakes):
    server = await serve()
    for options in (
        '{"key": "a"}',
        '{"scope": "global"}',
        '{"key": "", "scope": "global"}',
        '{"key": 1, "scope": "all"}',
    ):
        await server.deliver(fakes.web.message(f"misuse {options}"))
    await server.reaches(*["failed"] * 4)
    assert server.effects == []


@pytest.mark.stores_in_turn
@pytest.mark.parametrize(
    ("verdict", "charges", "reply"),
    [(["--done", "--result", '"by hand"'], 1, "paid by hand"), (["--not-done"], 2, "paid ch_42")],
)
async def test_an_unknown_action_stops_every_run_until_it_is_settled(serve, fakes, verdict, charges, reply):
    server = await serve()
    server.open_gate("timeout")
    await server.deliver(fakes.feishu.message("pay global 42", chat="leaves"))
    await server.deliver(fakes.feishu.message("pay global 42", chat="waits"))
    await server.reaches("running", "running")
    server.open_gate()
    await server.deliver(fakes.feishu.message("pay global 42", chat="meets"))
    await server.deliver(fakes.web.message("free", chat="leaves"))
    await server.reaches("interrupted", "interrupted", "interrupted", "done")
    (action,) = await server.actions("--needs-person")
    assert (action["key"], action["state"], server.effects) == ("42", "unknown", ["charge 42"])
    assert not re.search(r"\b4242\b", f"{action}{server.log}")  # a time or an id may hold those digits
    assert "the bank is silent" in (await server.cli("messages", "show", action["message_key"])).out

    (server.folder / "timeout").unlink()
    assert (await server.cli("actions", "resolve", action["id"], *verdict)).code == 0
    await server.reaches(*["done"] * 4)
    assert (await fakes.feishu.sees(6))[3:] == [reply] * 3
    assert server.effects == ["charge 42"] * charges
    statuses = [step["status"] for step in (await own_actions(server))[0]["log"]]
    assert statuses == ["started", "unknown", *(["done"] if charges == 1 else ["failed", "started", "done"])]


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("how", ["crash", "timeout"])
async def test_an_action_cut_short_is_unknown_and_a_retry_does_not_repeat_it(configure, fakes, how):
    server = await configure(agent={"on_crash": "resume", "timeout": 1 if how == "timeout" else 60}).start(STOPPABLE)
    with server.clock_stopped():
        message = await server.deliver(fakes.web.message("pay message 42"))
        await until(lambda: server.effects)
    if how == "crash":
        await server.crash()
    await server.reaches("interrupted")
    server.open_gate()
    assert "say first whether that happened" in (await server.cli("messages", "retry", message.id)).err
    assert (await server.states(), server.effects) == (["interrupted"], ["charge 42"])
    assert [action["state"] for action in await own_actions(server)] == ["unknown"]


@pytest.mark.every_store
async def test_settling_an_action_does_not_revive_a_message_that_has_been_admitted_again(serve, fakes):
    server = await serve()
    await server.deliver(fakes.web.message("swallow", id="k", wait=30))
    await server.cli("messages", "forget", "k")
    await server.deliver(fakes.web.message("work", id="k", wait=30))
    (action,) = await server.actions("--needs-person")
    assert (await server.cli("actions", "resolve", action["id"], "--done")).code == 0
    assert await server.states() == ["interrupted", "done"]


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("text", ["swallow", "impatient"])
async def test_a_handler_cannot_hide_an_unknown_action(serve, fakes, text):
    server = await serve()
    await server.deliver(fakes.feishu.message(text))
    await server.reaches("interrupted")
    (notice,) = await fakes.feishu.sees(1)
    assert ("interrupted" in notice, server.effects) == (True, [])
    assert [action["state"] for action in await own_actions(server)] == ["unknown"]


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("kind", ["notdone", "idempotent"])
async def test_what_is_safe_to_repeat_is_repeated_under_the_same_token(serve, fakes, kind):
    server = await serve()
    message = await server.deliver(fakes.feishu.message(f"flaky {kind}"))
    await server.reaches("failed")
    assert await server.actions("--needs-person") == []
    server.open_gate()
    await server.cli("messages", "retry", message.id)
    shown = await fakes.feishu.sees(3)
    assert (shown[0], shown[2]) == ("that failed", "that worked")
    await server.deliver(fakes.feishu.message(f"flaky {kind}"))
    await fakes.feishu.sees(4)
    first, repeat, other = server.effects
    assert first == repeat != other


@pytest.mark.stores_in_turn
@pytest.mark.parametrize(("kind", "cause"), [("set", "not JSON"), ("nan", "not JSON"), ("big", "too large")])
async def test_a_result_that_cannot_be_stored_is_an_error_and_the_action_is_done(serve, fakes, kind, cause):
    server = await serve()
    message = await server.deliver(fakes.web.message(f"result {kind}"))
    await server.reaches("failed")
    assert cause in (await server.messages())[0]["reason"]
    (action,) = await own_actions(server)
    assert action["state"] == "done"
    await server.cli("actions", "resolve", action["id"], "--done")
    await server.cli("messages", "retry", message.id)
    await server.reaches("done")
    assert server.effects == ["odd"]
