"""A command for many acts only on what was listed, as it was listed."""

import pytest

from gateway import Never
from gateway.admin import bulk
from gateway.admin.search import Query
from gateway.model.queries import Filter
from gateway.support.errors import Refused


async def shop(message, run):
    if message.text == "pay":
        await run.once("charge", lambda: 1 / 0)
    raise ConnectionError


async def needy(chat):
    effects = [view["name"] async for view in chat.operations.actions(Filter(needs_person=True))]
    return [view["text"] for view in await chat.messages(needs_person=True)], effects


@pytest.mark.every_store
async def test_dismissing_all_messages_leaves_unknown_actions_their_messages_and_replies(world):
    chat = await world(shop)
    await chat.say("pay", session_key="a")
    await chat.say("lost", session_key="b")
    paying, lost = [view["id"] for view in await chat.messages()]
    chat.refuse = lambda text: Never("blocked")
    await chat.say("unheard", session_key="c")
    texts, effects = await needy(chat)
    assert effects == ["notice", "charge"]

    found = await chat.operations.eligible("dismiss", Query(Filter()))
    assert (found["ids"][0], [(group["kind"], group["ids"]) for group in found["left"]]) == (
        lost,
        [("blocked", [paying])],
    )
    done = await chat.operations.change_all("dismiss", [paying, *found["ids"]])
    assert (done["ids"], len(done["refused"])) == (found["ids"], 1)
    assert await needy(chat) == (["pay"], effects)

    ids = [view["id"] async for view in chat.operations.actions(Filter(needs_person=True))]
    await chat.operations.change_all("dismiss", ids, replies=True)
    await chat.operations.change_all("undismiss", done["ids"])
    assert await needy(chat) == (texts, ["charge"])


async def test_what_has_changed_since_the_count_is_refused_but_a_duplicate_is_no_change(world):
    chat = await world(shop)
    await chat.say("retried", session_key="a")
    copy = await chat.deliver(chat.type("copied", session_key="b"))
    await chat.work()
    found = await chat.operations.eligible("retry", Query(Filter()))
    retried, copied = found["ids"]
    await chat.retry()
    await chat.work()
    await chat.deliver(copy)
    assert (await chat.operations.change_all("retry", bulk.as_seen(found["ids"], found["seen"])))["ids"] == [copied]
    for command in ("retry", "dismiss", "forget"):
        with pytest.raises(Refused, match="has changed since it was shown"):
            await chat.operations.change_message(command, retried, found["seen"][retried])


async def test_the_command_line_says_what_dismiss_all_has_left(serve, fakes):
    server = await serve()
    for text in ("swallow", "raise"):
        await server.deliver(fakes.web.message(text, chat=text))
    await server.reaches("interrupted", "failed")
    result = await server.cli("messages", "dismiss", "--all", "--yes")
    assert "Dismissed 1 message." in result.out and "Left out: 1 stopped at an unknown action" in result.err
    assert [action["name"] for action in await server.actions("--needs-person")] == ["risky"]
