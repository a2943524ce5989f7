"""SIGKILL before and after every durable write from webhook to reply, then restart, redeliver and count."""

import aiohttp
import pytest

from tests.support import child
from tests.support.waiting import until


async def crash_at(point, configure, tmp_path, fake, policy, *faults):
    """What the outside world saw, and the store's account of it. None if the path has fewer writes."""
    chat, folder = f"chat{point}", tmp_path / str(point)
    server = configure(agent={"on_crash": policy}, folder=folder)
    if "redis" in server.config:
        server.config["redis"]["lease"] = 0.6
    fake.shown.clear()
    await server.start(*faults, (child.die_at_write, point, folder / "killed"))
    try:
        acked = (await server.post(fake.message("work", id="the-one", chat=chat))).status < 300
    except aiohttp.ClientError:
        acked = False
    await until(lambda: not server.alive or len(server.events("reply_sent")) == 2)
    await server.kill()
    if not (folder / "killed").exists():
        return None
    assert not acked or await server.messages(), "acknowledged before it was durable"

    await server.start(*faults)
    await server.deliver(fake.message("work", id="the-one", chat=chat))
    await server.quiet()
    seen = [*await fake.replies(server, chat)], await server.messages(), await server.actions()
    await server.kill()
    return server.runs, server.effects, *seen


def check(policy, runs, effects, shown, messages, actions):
    (message,) = messages
    assert len(effects) <= 1, "an effect was doubled"
    assert len({text.split()[0] for text in shown}) == len(shown), "a reply was doubled"
    assert len(runs) <= (1 if policy == "hold" else 2)

    replies = [action for action in actions if action["kind"] == "reply"]
    assert all(reply["text"] in shown or reply["needs_person"] for reply in replies), "a reply vanished"
    if message["state"] == "done":
        assert effects == ["mail"]
        assert [reply["text"].split()[0] for reply in replies] == ["working", "sent"]
    else:
        assert (message["state"], message["needs_person"]) == ("interrupted", True)
        assert replies[-1]["name"] == "notice", "the sender was not told"
    states = [action["state"] for action in actions if action["kind"] == "action"]
    assert states in ([["done"], ["unknown"]] if effects else [[], ["unknown"]]), "the log and the world disagree"
    if policy == "resume":
        assert message["state"] == "done" or states == ["unknown"]


async def sweep(configure, tmp_path, fake, policy, *faults):
    states = []
    while seen := await crash_at(len(states), configure, tmp_path, fake, policy, *faults):
        check(policy, *seen)
        states.append(seen[3][0]["state"])
    return states


@pytest.mark.both_stores
@pytest.mark.parametrize("policy", ["hold", "resume"])
async def test_no_crash_doubles_anything_or_loses_it_unrecorded(configure, tmp_path, channel, policy):
    states = await sweep(configure, tmp_path, channel, policy)
    assert len(states) >= 14
    assert set(states) == {"done", "interrupted"}


async def test_the_suite_goes_red_without_the_intent_write(configure, tmp_path, fakes):
    with pytest.raises(AssertionError, match="an effect was doubled"):
        await sweep(configure, tmp_path, fakes.feishu, "resume", (child.skip_intent_write,))
