"""/new and /stop."""

import pytest

from gateway.testing import Chat
from tests.support.waiting import until

COMMANDS = {"agent": {"commands": {"stop": ["/stop", "停止"]}}}


@pytest.mark.every_store
async def test_stop_overtakes_the_senders_own_messages_and_no_others(serve, fakes):
    server, fake = await serve(**COMMANDS), fakes.feishu
    await server.deliver(fake.message("manager feishu/main:user:ou_boss", group=True))
    await fake.sees(1)
    for text, sender in (("block", "ada"), ("work", "ada"), ("hi", "bo")):
        await server.deliver(fake.message(text, sender=sender, group=True))
    await until(lambda: "block" in server.runs)
    stop = await server.deliver(fake.message("停止", group=True))
    await server.deliver(stop)
    await server.reaches("cancelled", "cancelled", "cancelled", "done", "done")
    await server.deliver(fake.message("/STOP", group=True))
    await server.quiet()
    assert (fake.shown[1:], server.effects) == (["Stopped.", "re: hi", "There is nothing to stop."], [])


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("who", ["sender", "operator"])
async def test_an_action_under_way_gets_its_true_outcome(serve, fakes, who):
    server, fake = await serve(**COMMANDS), fakes.feishu
    paying = await server.deliver(fake.message("pay global A"))
    await until(lambda: server.effects)
    await (server.deliver(fake.message("/stop")) if who == "sender" else server.cli("messages", "cancel", paying.id))
    (notice,) = await fake.sees(1)
    server.open_gate()
    await server.quiet()
    assert (await server.states())[0] == "cancelled" and fake.shown == [notice]
    assert [action["state"] for action in await server.actions() if action["kind"] == "action"] == ["done"]


async def test_the_sender_is_told_that_a_finished_step_is_not_undone(serve, fakes):
    server, fake = await serve(**COMMANDS), fakes.feishu
    await server.deliver(fake.message("stages"))
    await fake.sees(1)
    await server.deliver(fake.message("/stop"))
    assert (await fake.sees(2))[1] == "Stopped. These steps had already started, and have not been undone:\n\nfirst"


async def test_a_stopped_run_is_not_resumed_after_a_crash(serve, fakes):
    server = await serve(agent={"on_crash": "resume"})
    blocked = await server.deliver(fakes.web.message("block"))
    await until(lambda: server.runs)
    await server.kill()
    await server.cli("messages", "cancel", blocked.id)
    await server.start()
    await server.reaches("cancelled")
    assert server.runs == ["block"]


async def count(message, run):
    await run.state.set("n", number := await run.state.get("n", 0) + 1)
    if message.text == "ask":
        await run.ask("Name?")
    if message.text == "fail":
        raise ValueError
    return f"{number} after {len(await run.history()) // 2}"


async def test_state_is_written_once_with_a_runs_end_and_new_clears_it_with_the_history():
    async with Chat(count, commands=True) as chat:
        said = [(await chat.say(text))[0] for text in ("a", "ask", "Ada", "fail", "b", "ask", "/new", "c")]
        assert await chat.say("d", sender="bo") == ["1 after 0"]
    assert [said[index] for index in (0, 2, 4, 7)] == ["1 after 0", "2 after 1", "3 after 4", "1 after 0"]
    assert said[6].startswith("This is a new conversation. I have cancelled my earlier question")


async def test_the_words_are_a_handlers_own_by_default_and_a_models_commands(model):
    async with Chat(count) as chat:
        assert await chat.say("/new") == ["1 after 0"]
    async with Chat(**model.agent()) as chat:
        for text in ("a", "/new", "b"):
            await chat.say(text)
    assert model.prompts == [["a"], ["b"]] and model.requests[0]["user"] != model.requests[1]["user"]
