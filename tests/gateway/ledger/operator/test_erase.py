"""`gateway erase`."""

import pytest

from tests.support.waiting import until

GRAPH = {"type": "langgraph", "graph": "tests.support.graph:graph"}


def stored(folder):
    return b"".join(file.read_bytes() for file in folder.glob("gateway*.db*"))


@pytest.mark.every_store
async def test_erasing_a_person_leaves_their_keys_and_everyone_else(serve, fakes, tmp_path):
    server, fake = await serve(), fakes.dingtalk
    server.open_gate()
    theirs = [fake.message(text) for text in ("remember SECRET", "pay global 7", "go SECRET")]
    for delivery in (*theirs, fake.message("SECRET too", chat="team", group=True)):
        await server.deliver(delivery)
    await server.deliver(fake.message("stays", chat="team", group=True, sender="bo"))
    await server.send("dingtalk/main:user:ada", "your SECRET result", "k1")
    await server.quiet()
    assert (await server.cli("erase", "--sender", "ada")).code == 1
    erased = await server.cli("erase", "--sender", "ada", "--yes")
    assert "Erased 4 messages" in erased.out, erased.err
    if server.config["store"] == "gateway.db":
        assert (erased.code, b"SECRET" in stored(tmp_path), b"stays" in stored(tmp_path)) == (0, False, True)
    assert "SECRET" not in str([await server.messages(), await server.actions()])
    runs = server.runs
    for delivery in (*theirs, fake.message("pay global 7"), fake.message("remember again")):
        await server.deliver(delivery)
    await server.quiet()
    assert (server.runs, server.effects) == ([*runs, "pay global 7", "remember again"], ["charge 7"])
    assert (sum("already been done" in text for text in fake.shown), fake.shown[-1]) == (1, "after 2")  # that notice


@pytest.mark.every_store
async def test_a_question_that_is_erased_with_its_approver_takes_no_yes_and_is_asked_afresh(serve, fakes):
    server, web = await serve(), fakes.web
    await server.deliver(web.message("manager web/main:user:boss", chat="ada"))
    await until(lambda: web.replies(server, "boss"))
    assert "1 reply from elsewhere" in (await server.cli("erase", "--sender", "boss", "--yes")).out
    await server.quiet()
    assert [text[:7] for text in await web.replies(server, "boss")] == ["Refund?"]
    await server.send("web/main:user:boss", "Coffee?", "k")
    await server.quiet()
    await server.deliver(web.message("yes", chat="boss"))
    await server.quiet()
    shown = [text[:7] for text in await web.replies(server, "boss")]
    assert (shown, server.effects) == (["Refund?", "Coffee?", "Refund?", "re: yes"], [])


@pytest.mark.parametrize("agent_now", [GRAPH, {"type": "echo"}])
async def test_erasing_a_person_removes_their_graph_threads(serve, fakes, tmp_path, agent_now):
    server = await serve(agent=GRAPH)
    for text, chat in (("SECRET", "ada"), ("stays", "bo")):
        await server.deliver(fakes.web.message(text, chat=chat, wait=30))
    server.config["agent"] = agent_now
    server.save()
    assert (await server.cli("erase", "--sender", "ada", "--yes")).code == 0
    assert b"SECRET" not in stored(tmp_path)
    await server.deliver(fakes.web.message("too", chat="bo", wait=30))
    assert (await fakes.web.replies(server, "bo"))[-1] == "stays+too"


async def test_erasing_takes_nothing_of_a_namesake_or_of_a_group_that_was_tapped_in(serve, fakes):
    server, fake = await serve(feishu={"buttons": True}), fakes.feishu
    for delivery in (fakes.dingtalk.message("mine", sender="1001"), fakes.web.message("stays", chat="1001")):
        await server.deliver(delivery)
    for text, sender in (("stays", "bo"), ("go on", "ada")):
        await server.deliver(fake.message(text, chat="team", group=True, sender=sender))
    await server.deliver(fake.tap((await fake.sees(2))[1], "Yes", chat="team"))
    await server.quiet()
    assert "give --provider" in (await server.cli("erase", "--sender", "1001", "--yes")).err
    for person in (("1001", "--provider", "dingtalk"), ("ou_ada",)):
        assert (await server.cli("erase", "--sender", *person, "--yes")).code == 0
    assert [reply["text"] for reply in await server.actions() if reply["text"]] == ["re: stays"] * 2


@pytest.mark.every_store
async def test_a_phone_number_is_found_however_it_was_punctuated(serve, fakes):
    server = await serve()
    for chat in ("+1 555-010-0111", "+1 555-010-0112"):
        await server.deliver(fakes.web.message("hi", chat=chat, wait=30))
    assert len(await server.messages("--sender", "+15550100111")) == 1
    await server.deliver(
        fakes.web.message("hi", chat="sms:+1 555-010-0111", sender="+1 555-010-0111", group=True, wait=30)
    )
    assert "Erased 2 messages" in (await server.cli("erase", "--sender", "+15550100111", "--yes")).out


async def test_punctuation_alone_is_nobodys_id(configure):
    refused = await configure().cli("erase", "--sender", "+()", "--yes")
    assert (refused.code, "is empty" in refused.err) == (2, True)
