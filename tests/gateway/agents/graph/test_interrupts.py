"""What a graph's `interrupt` asks, and which answer it gets."""

import pytest

from gateway.ledger.tx import origin_of
from gateway.store import rewind
from tests.support.graph import journal, open_gate
from tests.support.model import FAILED, starts


@pytest.mark.parametrize("name", ["graph", "nested", "hidden"])
async def test_one_answer_never_settles_two_interrupts(graph_chat, name):
    open_gate()
    async with graph_chat(name) as chat:
        await chat.say("twice")
        await chat.tap("Yes")
        await chat.deliver_again()
        await chat.tap("No")
    assert (starts(chat.replies), journal("effects")) == (["Sure?", "Sure?", "twice"], ["True False"])


async def test_parallel_interrupts_are_asked_one_at_a_time(graph_chat):
    async with graph_chat("parallel") as chat:
        for text in ("go", "one", "two"):
            await chat.say(text)
    assert (starts(chat.replies), journal("effects")) == (["a?", "b?", "go"], ["a one", "b two"])


async def test_an_answer_is_bound_to_the_text_of_its_interrupt(graph_chat):
    async with graph_chat() as chat:
        await chat.say("price")
        open_gate()
        await chat.say("by card")
        await chat.say("in cash")
    assert (starts(chat.replies[:2]), journal("effects")) == (["Pay 10?", "Pay 900?"], ["900 in cash"])


async def test_a_yes_does_not_hold_when_a_reply_of_its_node_is_gone(graph_chat):
    async with graph_chat("voucher") as chat:
        await chat.say("buy")
        open_gate()
        assert (starts(await chat.tap("Yes")), journal("effects")) == (["It is 900", "Pay it?"], [])


async def test_a_later_nodes_reply_and_action_are_not_taken_for_an_earlier_ones(graph_chat):
    async with graph_chat() as chat:
        for text in ("chatty", "Ada", "reuse", "Bo"):
            await chat.say(text)
        assert starts(chat.replies[:4]) == ["from first", "Name?", "from middle", "chatty"]
        assert "already used" in (await chat.messages())[2]["reason"]


async def test_replies_and_actions_before_an_interrupt_do_not_repeat(graph_chat):
    async with graph_chat() as chat:
        _, question = await chat.say("draft")
        assert (await chat.tap("Yes"), journal("effects")) == (["draft"], starts([question]))


async def test_the_guides_approval_shows_its_details_and_no_means_no(graph_chat):
    async with graph_chat() as chat:
        (question,) = await chat.say("guide")
        await chat.say("no")
        assert ('"to": "bob_*x*"' in question, "500" in question, journal("effects")) == (True, True, [])
        await chat.wait("5m")
        await chat.say("guide")
        await chat.say("yes please")
    assert journal("effects") == ["transferred"]


@pytest.mark.parametrize(("plain", "answers"), [(None, []), ("text", ["'no'"]), ("approval", ["False"])])
async def test_an_interrupt_of_no_known_form_fails_before_it_asks(graph_chat, plain, answers):
    async with graph_chat(plain_interrupt=plain) as chat:
        for text in ("odd", "bare", "no"):
            await chat.say(text)
        odd, bare, _ = await chat.messages()
    assert (odd["state"], journal("effects")) == ("failed", answers)
    assert ("plain_interrupt: text | approval" in bare["reason"]) == (not plain)
    assert ("Go?" in starts(chat.replies)) == bool(plain)


async def test_an_approval_is_shown_whole_or_not_at_all(graph_chat):
    async with graph_chat() as chat:
        assert await chat.say("thoughtful") == [FAILED]
        assert "reasoning tag" in (await chat.messages())[0]["reason"]


async def test_a_yes_covers_the_replies_of_its_node(graph_chat):
    async with graph_chat() as chat:
        assert starts(await chat.say("covered")) == ["it costs 10", "Pay it?"]
        open_gate()
        assert (starts(await chat.tap("Yes")), journal("effects")) == (["it costs 900", "Pay it?"], [])
        await chat.tap("Yes")
    assert journal("effects") == ["True"]


@pytest.mark.parametrize(("answer", "paid"), [("No", "A"), ("Yes", "AB")])
async def test_a_node_whose_list_shrinks_gets_each_items_own_answer(graph_chat, tmp_path, answer, paid):
    async with graph_chat() as chat:
        await chat.say("invoices")
        await chat.tap("Yes")
        await chat.tap(answer)
    assert sorted(path.name[-1] for path in tmp_path.glob("paid *")) == [*paid]
    assert starts(chat.replies) == ["Pay A?", "Pay B?", "invoices"]


@pytest.mark.parametrize("name", ["graph", "nested", "hidden"])
async def test_a_nodes_earlier_yes_is_checked_at_its_next_answer_and_at_a_retry(graph_chat, name):
    async with graph_chat(name) as chat:
        await chat.say("two steps")
        await chat.tap("Yes")
        await chat.say("flaky", sender="bo")
        await chat.tap("Yes")
        open_gate()
        assert starts(await chat.retry()) == ["Pay 900?"]
        assert "interrupted" in (await chat.say("ref 1"))[0]
        assert (starts(await chat.retry()), journal("effects")) == (["Pay 900?"], [])
        await chat.tap("Yes")
        await chat.say("ref 1")
    assert journal("effects") == ["900 ref 1"]


async def test_a_node_may_ask_through_run_and_through_interrupt(graph_chat):
    async with graph_chat() as chat:
        await chat.say("mixed")
        await chat.tap("Yes")
        await chat.tap("No")
    assert (starts(chat.replies), journal("effects")) == (["First?", "Second?", "mixed"], ["True False"])


@pytest.mark.parametrize("wanted", "AB")
async def test_parallel_tool_calls_each_get_their_own_answer(graph_chat, wanted):
    async with graph_chat("tools") as chat:
        await chat.say("refund")
        for _ in range(2):
            await chat.tap("Yes" if chat.replies[-1].startswith(f"Refund {wanted}?") else "No")
    assert (sorted(starts(chat.replies)), journal("effects")) == (["Refund A?", "Refund B?", "after settled"], [wanted])


@pytest.mark.parametrize("name", ["graph", "nested", "hidden"])
@pytest.mark.parametrize(("answer", "tries"), [("No", 1), ("Yes", 2)])
async def test_a_nodes_failed_action_is_tried_again_only_after_a_yes(graph_chat, name, answer, tries):
    async with graph_chat(name) as chat:
        await chat.say("declined")
        assert (await chat.tap(answer), len(journal("effects"))) == (["declined"], tries)


async def test_a_node_starts_nothing_new_before_its_interrupt(graph_chat):
    async with graph_chat() as chat:
        await chat.say("new step")
        open_gate()
        await chat.tap("Yes")
        assert (journal("effects"), (await chat.messages())[0]["state"]) == ([], "interrupted")


async def test_a_node_that_its_retry_policy_starts_again_replays_its_steps(graph_chat):
    async with graph_chat("retried") as chat:
        await chat.say("go")
        await chat.tap("Yes")
    assert (starts(chat.replies), journal("effects")) == (["Working", "Go on?"], ["hold", "True"])


async def test_a_subgraphs_branches_each_get_their_own_answer(graph_chat):
    async with graph_chat("parallel_inside") as chat:
        await chat.say("go")
        for _ in range(2):
            await chat.say(f"for {chat.replies[-1][0]}")
    assert (chat.replies[2:], sorted(journal("effects"))) == (["go"], ["a for a", "b for b"])


async def test_after_a_restore_a_graph_does_not_go_on_from_a_finished_nodes_yes(graph_chat):
    async with graph_chat("two_nodes") as chat:
        await chat.say("go")
        await chat.tap("Yes")
        store = chat._gateway.store
        await rewind.hold_unfinished(store, await store.view(origin_of))
        open_gate()
        await chat.retry()
        assert ("node that asked for it has finished" in (await chat.messages())[0]["reason"]) and not journal(
            "effects"
        )
