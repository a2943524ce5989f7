"""An agent that fails, or never starts."""

import pytest

from tests.support import child

FAILED = "Sorry, something went wrong while handling your message."


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("text", ["raise private words", "exit", "cancel", "number", "block"])
async def test_an_agent_that_fails_is_not_run_again_and_the_sender_is_told_once(serve, fakes, text):
    server = await serve(agent={"timeout": 0.5 if text == "block" else 60})
    for delivery in (first := fakes.feishu.message(text), first, fakes.feishu.message("next")):
        await server.deliver(delivery)
    await server.reaches("failed", "done")
    assert await fakes.feishu.sees(2) == [FAILED, "re: next"]
    assert server.runs == [text, "next"]
    assert "private words" not in server.log


@pytest.mark.every_store
async def test_an_agent_that_never_starts_is_retried_and_then_fails(configure, fakes):
    server = await configure().start((child.patch, "gateway.ledger.inbox.runs", "UNREACHABLE_FOR", 1))
    await server.deliver(fakes.feishu.message("unreachable"))
    await server.deliver(fakes.feishu.message("next"))
    assert await fakes.feishu.sees(2) == [FAILED, "re: next"]
    assert server.runs.count("unreachable") >= 2
