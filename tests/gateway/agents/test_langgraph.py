import json

import pytest

from tests.support.process import command
from tests.support.waiting import until


@pytest.fixture
def fake(fakes):
    return fakes.feishu


@pytest.fixture
def serve_graph(serve):
    return lambda name="graph", **agent: serve(
        agent={"type": "langgraph", "graph": f"tests.support.graph:{name}", **agent}
    )


async def converse(server, fake, *texts, **fields):
    """Send each text after the reply to the one before."""
    for text in texts:
        count = len(fake.shown)
        delivery = await server.deliver(fake.message(text, **fields))
        await fake.sees(count + 1)
    return delivery


async def test_a_thread_is_a_session_or_a_sender_in_a_group_and_a_reply_is_this_turns(serve_graph, fake):
    server = await serve_graph()
    await converse(server, fake, "a")
    await server.deliver(fake.message("silent"))
    await server.quiet()
    await server.crash()
    await converse(server, fake, "b")
    for sender, text in (("ada", "c"), ("bo", "d"), ("ada", "e")):
        await converse(server, fake, text, chat="team", group=True, sender=sender)
    assert fake.shown == ["a", "a+silent+b", "c", "d", "c+e"]


@pytest.mark.parametrize("policy", ["resume", "hold"])
async def test_after_a_crash_finished_nodes_and_actions_do_not_run_again(serve_graph, fake, policy):
    server = await serve_graph(on_crash=policy)
    message = await server.deliver(fake.message("block"))
    await until(lambda: server.actions("--state", "done"))
    await server.kill()
    server.open_gate()
    await server.start()
    if policy == "hold":
        await server.reaches("interrupted")
        await server.cli("messages", "retry", message.id)
    await server.quiet()
    assert (fake.shown[-1], server.runs, server.effects) == ("block", ["first block"], ["mail"])


async def test_a_retry_after_later_turns_continues_from_its_checkpoint_and_drops_none_of_them(serve_graph, fake):
    server = await serve_graph()
    failed = await converse(server, fake, "before", "raise")
    await converse(server, fake, "later")
    server.open_gate()
    await server.cli("messages", "retry", failed.id)
    await fake.sees(4)
    await converse(server, fake, "end")
    assert fake.shown[2:] == ["before+raise+later", "before+raise", "before+raise+later+end"]
    assert server.runs == [f"first {text}" for text in ("before", "raise", "later", "end")]


async def test_a_turn_that_stops_inside_a_tool_does_not_break_its_session(serve_graph, fake):
    server = await serve_graph("tools")
    failed = await converse(server, fake, "pay")
    await converse(server, fake, "hi", "again")
    server.open_gate()
    await server.cli("messages", "retry", failed.id)
    assert (await fake.sees(4))[1:] == ["after hi", "after again", "after paid"]
    assert sorted(server.effects) == ["bad", "good"]


async def test_no_other_input_enters_a_thread_while_it_waits(serve_graph, fake):
    server = await serve_graph()
    for text in ("block", "ask", "early one", "early two"):
        await server.deliver(fake.message(text))
    server.open_gate()
    await server.reaches("done", "waiting", "waiting", "waiting")
    await server.quiet()
    await server.crash()
    await server.deliver(fake.message("Ada"))
    assert (await fake.sees(5))[1:] == ["Name?", "block+ask", "block+ask+early one", "block+ask+early one+early two"]
    assert server.effects == ["mail", "name Ada"]


@pytest.mark.parametrize("name", ["graph", "nested", "hidden"])
@pytest.mark.parametrize("crash", [False, True])
async def test_one_answer_never_settles_two_interrupts(serve_graph, fake, name, crash):
    server = await serve_graph(name, on_crash="resume")
    await converse(server, fake, "twice")
    yes = await server.deliver(fake.message("yes"))
    await until(lambda: "between" in server.runs)
    if crash:
        await server.crash()
    server.open_gate()
    await fake.sees(2)
    await server.deliver(yes)
    await converse(server, fake, "no")
    assert (fake.shown, server.effects) == (["Sure?", "Sure?", "twice"], ["True False"])


async def test_parallel_interrupts_are_asked_one_at_a_time(serve_graph, fake):
    server = await serve_graph("parallel")
    await converse(server, fake, "go", "one", "two")
    assert (fake.shown, server.effects) == (["a?", "b?", "go"], ["a one", "b two"])


async def test_an_answer_is_bound_to_the_text_of_its_interrupt(serve_graph, fake):
    server = await serve_graph()
    await converse(server, fake, "price")
    server.open_gate()
    await converse(server, fake, "yes", "no")
    assert (fake.shown[:2], server.effects) == (["Pay 10?", "Pay 900?"], ["900 no"])


async def test_a_later_nodes_reply_and_action_are_not_taken_for_an_earlier_ones(serve_graph, fake):
    server = await serve_graph()
    await server.deliver(fake.message("chatty"))
    await fake.sees(2)
    await server.deliver(fake.message("Ada"))
    assert await fake.sees(4) == ["from first", "Name?", "from middle", "chatty"]
    await converse(server, fake, "reuse", "Bo")
    assert "already used" in (await server.messages())[2]["reason"]


async def test_replies_and_actions_before_an_interrupt_do_not_repeat(serve_graph, fake):
    server = await serve_graph()
    await server.deliver(fake.message("draft"))
    await fake.sees(2)
    await converse(server, fake, "yes")
    assert (fake.shown[2:], server.effects) == (["draft"], [fake.shown[1]])


async def test_an_unknown_action_in_a_node_interrupts_and_carries_on_when_settled(serve_graph, fake):
    server = await serve_graph()
    await converse(server, fake, "risky")
    (action,) = await server.actions("--needs-person")
    await server.cli("actions", "resolve", action["id"], "--done")
    assert ((await fake.sees(2))[1], server.runs) == ("risky", ["first risky"])


@pytest.mark.parametrize(
    ("name", "store", "cause"),
    [("graph", "", "shared checkpointer"), ("forgetful", "a.db", "in-memory")],
)
async def test_a_checkpointer_that_would_break_the_promises_is_refused(tmp_path, shared_redis, name, store, cause):
    agent = {"type": "langgraph", "graph": f"tests.support.graph:{name}"}
    (tmp_path / "c.yaml").write_text(
        json.dumps({"store": store or shared_redis.url, "agent": agent, "channels": {"web": {"a": {"token": "t"}}}})
    )
    result = await command(tmp_path, "check", "-c", tmp_path / "c.yaml")
    assert (result.code, cause in result.err) == (2, True)


async def test_the_guides_approval_shows_its_details_and_no_means_no(serve_graph, fake):
    server = await serve_graph()
    await converse(server, fake, "guide", "no")
    assert ('"to": "bob_*x*"' in fake.shown[0], "500" in fake.shown[0], server.effects) == (True, True, [])
    await converse(server, fake, "guide", "yes please")
    assert server.effects == ["transferred"]


@pytest.mark.parametrize(("plain", "answers"), [(None, []), ("text", ["'no'"]), ("approval", ["False"])])
async def test_an_interrupt_of_no_known_form_fails_before_it_asks(serve_graph, fake, plain, answers):
    server = await serve_graph(plain_interrupt=plain)
    await converse(server, fake, "odd", "bare", "no")
    odd, bare, _ = await server.messages()
    assert (odd["state"], server.effects) == ("failed", answers)
    assert ("plain_interrupt: text | approval" in bare["reason"], "Go?" in fake.shown) == (not plain, bool(plain))


async def test_a_yes_covers_the_replies_of_its_node(serve_graph, fake):
    server = await serve_graph()
    await server.deliver(fake.message("covered"))
    await fake.sees(2)
    server.open_gate()
    for count in (4, 5):
        await server.deliver(fake.message("yes"))
        await fake.sees(count)
    assert (fake.shown[:4], server.effects) == (["it costs 10", "Pay it?", "it costs 900", "Pay it?"], ["True"])


@pytest.mark.parametrize(("answer", "paid"), [("no", "A"), ("yes", "AB")])
async def test_a_node_whose_list_shrinks_gets_each_items_own_answer(serve_graph, fake, answer, paid):
    server = await serve_graph()
    await converse(server, fake, "invoices", "yes", answer)
    assert sorted(path.name[-1] for path in server.folder.glob("paid *")) == [*paid]
    assert fake.shown == ["Pay A?", "Pay B?", "invoices"]


@pytest.mark.parametrize("name", ["graph", "nested", "hidden"])
async def test_a_nodes_earlier_yes_is_checked_at_its_next_answer_and_at_a_retry(serve_graph, fake, name):
    server = await serve_graph(name)
    await converse(server, fake, "two steps", "yes")
    failed = await converse(server, fake, "flaky", chat="other")
    await converse(server, fake, "yes", chat="other")
    server.open_gate()
    await converse(server, fake, "ref 1")
    await server.cli("messages", "retry", failed.id)
    assert ((await fake.sees(6))[4:], server.effects) == (["Pay 900?"] * 2, [])
    await converse(server, fake, "yes")
    assert server.effects == ["900 ref 1"]


async def test_a_node_may_ask_through_run_and_through_interrupt(serve_graph, fake):
    server = await serve_graph()
    await converse(server, fake, "mixed", "yes", "no")
    assert (fake.shown, server.effects) == (["First?", "Second?", "mixed"], ["True False"])


async def test_each_topic_has_its_own_thread(serve_graph, fake):
    server = await serve_graph()
    for topic, text in (("omt_a", "a"), ("omt_b", "b"), ("omt_a", "c")):
        await converse(server, fake, text, group=True, thread_id=topic)
    assert fake.shown == ["a", "b", "a+c"]


@pytest.mark.parametrize("wanted", "AB")
async def test_parallel_tool_calls_each_get_their_own_answer(serve_graph, fake, wanted):
    server = await serve_graph("tools")
    await converse(server, fake, "refund")
    for _ in range(2):
        await converse(server, fake, "yes" if wanted in fake.shown[-1] else "no")
    assert (sorted(fake.shown), server.effects) == (["Refund A?", "Refund B?", "after settled"], [wanted])


async def test_an_answer_to_a_node_that_has_been_renamed_does_not_vanish(serve_graph, fake):
    server = await serve_graph()
    await converse(server, fake, "guide")
    server.config["agent"]["graph"] = "tests.support.graph:renamed"
    await server.quiet()
    await server.crash()
    await converse(server, fake, "yes")
    assert (await server.states(), server.effects) == (["interrupted", "done"], [])
