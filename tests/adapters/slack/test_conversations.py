"""Whole conversations with a real gateway, by webhook and by Socket Mode."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from adapters.slack import stream
from gateway import Never
from tests.support.shop import code
from tests.support.waiting import until


async def test_a_mention_runs_once_and_its_question_is_tapped_in_its_thread(serve, fake):
    server = await serve(slack={})
    for type in ("app_mention", "message"):
        await server.deliver(fake.message("consent", id="m", group=True, thread_ts="1.1", type=type))
    _, question = await fake.sees(2)
    await server.deliver(fake.tap(question, "Yes", sender="bo"))
    await fake.sees(3)
    tap = fake.tap(question, "Yes")
    await asyncio.gather(server.deliver(tap), server.deliver(tap))
    await until(lambda: fake.shown[1].decision)
    assert (await fake.sees(4))[2:] == ["That question is for someone else.", "sent receipt"]
    assert (fake.shown[1].decision, fake.shown[1].buttons, server.effects) == ("✓ Yes <@UADA>", {}, ["mail"])
    assert {(shown.to, shown.thread) for shown in fake.shown} == {("CCHAT1", "1.1")}


async def test_a_typed_yes_names_its_question_by_a_forward_or_a_code_and_in_no_other_way(serve, fake):
    server = await serve(slack={"buttons": False}, answers={"named_only": True})
    await server.deliver(fake.message("consent", group=True))
    _, question = await fake.sees(2)
    assert "Mention me" in question
    answer = f"yes {code(question)}"
    await server.deliver(fake.message(answer, group=True, type="app_mention", edited={"ts": fake.ts()}))
    bait = {"is_share": True, "channel_id": "CCHAT1", "ts": "2.2", "author_id": "UEVE", "text": f"Lunch? {answer}"}
    await server.deliver(fake.message("yes", group=True, attachments=[bait]))
    await server.quiet()
    assert server.effects == []
    await server.deliver(fake.message(answer, group=True, thread_ts=question.id))
    await until(lambda: "sent receipt" in fake.shown)

    await server.deliver(fake.message("consent"))
    await server.quiet()
    forward = {"is_share": True, "channel_id": "DCHAT1", "ts": fake.shown[-1].id, "text": "Mail it?"}
    await server.deliver(fake.message("yes", attachments=[forward]))
    await until(lambda: server.effects == ["mail", "mail"])


async def test_a_threads_first_message_quotes_the_alert_that_it_hangs_from(serve, fake):
    server = await serve(slack={}, agent={"function": "describe"})
    fake.history.append(
        {"ts": "1.1", "bot_id": "B2", "text": "", "attachments": [{"title": "Disk", "text": "&gt; 90%"}]}
    )
    await server.deliver(fake.message("why?", group=True, thread_ts="1.1"))
    (seen,) = await until(lambda: server.runs)
    assert json.loads(seen)["quoted"] == "Disk\n> 90%"


async def test_commands_come_as_slash_commands_or_after_a_mention_and_a_deletion_stops_its_run(serve, fake):
    server = await serve(slack={}, agent={"commands": True})
    await server.deliver(fake.message("block"))
    await server.deliver(fake.message("block", group=True, thread_ts="1.1"))
    await server.deliver(fake.sign(deleted := fake.event("block", chat="other")))
    await until(lambda: len(fake.calls["reactions.add"]) == 3)
    await server.deliver(fake.sign_form(**fake.command_event("/stop")))
    await server.deliver(fake.message("/stop", group=True, thread_ts="1.1"))
    await server.deliver(fake.sign(fake.change_event(deleted, "message_deleted")))
    await server.reaches(*["cancelled"] * 3, *["done"] * 3)
    await server.deliver(fake.sign_form(**fake.command_event("/new")))
    assert sorted(await fake.sees(4)) == [*["Stopped."] * 3, "This is a new conversation."]
    await until(lambda: len(fake.calls["reactions.remove"]) == 3)


async def test_socket_mode_carries_messages_taps_and_commands_across_a_handover(serve, fake):
    server = await serve(slack={"mode": "stream", "signing_secret": None}, agent={"commands": True})
    await fake.socket.connected()
    await fake.socket.sockets[0].send_str("not JSON")
    await fake.socket.deliver(event := fake.event("consent"))
    _, question = await fake.sees(2)
    fake.faults["apps.connections.open"] = [(503, {})]  # the old socket is read all the same
    await fake.socket.sockets[0].send_json({"type": "disconnect", "reason": "warning"})
    await fake.socket.connected(2)
    await fake.socket.deliver(fake.tap_event(question, "Yes"), "interactive", socket=0)
    await fake.socket.deliver(event)
    await fake.sees(3)
    await fake.socket.deliver(fake.command_event("/new"), "slash_commands")
    assert (await fake.sees(4))[2:] == ["sent receipt", "This is a new conversation."]
    await fake.socket.deliver({"type": "event_callback"})
    assert (await server.states(), server.effects) == (["done", "done", "done", "failed"], ["mail"])
    await fake.socket.sockets[1].close()
    await fake.socket.connected(3)


async def test_the_operator_is_told_that_socket_mode_was_turned_off(adapter, fake):
    listening = asyncio.create_task(adapter.listen())
    await fake.socket.connected()
    await fake.socket.sockets[0].send_json({"type": "disconnect", "reason": "link_disabled"})
    with pytest.raises(Never, match="turned off"):
        await listening


async def test_an_envelope_that_was_not_stored_is_not_acknowledged(adapter, fake):
    async def dispatch(payload, acknowledge, chat_of):
        await acknowledge(payload["stored"])

    adapter.host.dispatch = dispatch
    listening = asyncio.create_task(stream.listen(adapter.host, adapter._api))
    await fake.socket.connected()
    await fake.socket.push({"stored": False})
    await fake.socket.deliver({"stored": True})
    await fake.socket.sockets[0].close()
    await listening


async def test_the_guides_configurations_start_and_its_manifests_agree(configure, fake):
    page = (Path(__file__).parents[3] / "docs/channels/slack.md").read_text()
    blocks = [YAML(typ="safe").load(block) for block in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]
    socket_config, socket_manifest, events_manifest, events_config = blocks
    assert socket_manifest["oauth_config"] == events_manifest["oauth_config"]
    for config in (socket_config, events_config):
        config["channels"]["slack"]["main"]["api_base"] = fake.origin
        server = configure()
        server.config |= config
        server.env |= {f"SLACK_{name.upper()}": value for name, value in fake.settings().items()}
        await server.start()
        if config is socket_config:
            await fake.socket.connected()
            await fake.socket.deliver(fake.event("hello"))
        else:
            await server.deliver(fake.message("hello"))
        await server.quiet()
        await server.stop()
    assert fake.shown == ["hello", "hello"]


async def test_a_yes_under_another_message_gets_the_question_again_and_its_code_counts_there(serve, fake):
    server = await serve(slack={"buttons": False})
    await server.deliver(fake.message("consent", group=True))
    earlier, _ = await fake.sees(2)
    await server.deliver(fake.message("yes", group=True, thread_ts=earlier.id))
    await server.quiet()
    (again,) = [shown for shown in fake.shown if shown.thread == earlier.id and "To answer" in shown]
    assert server.effects == []
    await server.deliver(fake.message(f"yes {code(again)}", group=True, thread_ts=earlier.id))
    await until(lambda: server.effects == ["mail"])
