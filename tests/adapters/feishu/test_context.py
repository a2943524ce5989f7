"""What Feishu's events lack is fetched after the ack: names, topics, and cards in full."""

import asyncio
import json

import pytest

from adapters import names
from gateway import Gateway, Never
from tests.support.shop import code
from tests.support.waiting import until


@pytest.fixture
def fake(fakes):
    return fakes.feishu


@pytest.fixture
async def adapter(tmp_path, fake):
    (tmp_path / "config.yaml").write_text(json.dumps({"channels": {"feishu": {"main": fake.settings()}}}))
    gateway = Gateway.from_file(tmp_path / "config.yaml")
    yield gateway.channels["feishu/main"].adapter
    await gateway.client.close()


async def parsed(adapter, fake, id="om_1", sender="ada", **extra):
    (message,) = await adapter.parse(fake.event("sum up", id, "chat1", sender, 1000, True, **extra))
    return message


def said(id, text="", kind="text", at=999, **more):
    return {
        "message_id": id,
        "msg_type": kind,
        "create_time": str(at * 1000),
        "body": {"content": json.dumps({"text": text or id} if kind == "text" else text)},
        "sender": {"id": "ou_bo", "sender_name": "Bo"},
        **more,
    }


async def seen(server, name):
    await server.quiet()
    return [json.loads(run)[name] for run in server.runs]


async def test_a_name_is_looked_up_once_and_after_the_ack(serve, fake):
    server = await serve(agent={"function": "describe"})
    fake.names, fake.gates["basic_batch"] = {"ou_ada": "Ada\nLee"}, asyncio.Event()
    for sender in ("ada", "ada", "stranger", "stranger"):
        await server.deliver(fake.message("hi", sender=sender))
    await until(lambda: fake.calls["at a gate"])
    fake.gates["basic_batch"].set()
    assert await seen(server, "sender_name") == ["Ada Lee", "Ada Lee", "", ""]
    assert fake.calls["names"] == [["ou_ada"], ["ou_stranger"]]


async def test_without_the_permission_ids_are_used_and_it_is_not_asked_again(serve, fake):
    server = await serve(agent={"function": "describe"})
    for sender in ("ada", "bo", "ada"):
        await server.deliver(fake.message("hi", sender=sender))
    assert await seen(server, "sender_name") == [""] * 3
    assert len(fake.calls["names"]) == 1


async def test_only_so_many_names_are_kept_and_a_kept_one_needs_no_completing(adapter, fake, monkeypatch):
    monkeypatch.setattr(names, "MAX_KNOWN", 2)
    fake.names = {f"ou_{who}": who.upper() for who in "abc"}
    for who in "abc":
        await adapter.complete(await parsed(adapter, fake, sender=who))
    again = [await parsed(adapter, fake, sender=who) for who in "abc"]
    assert [(message.sender_name, message.partial) for message in again] == [("", True), ("B", False), ("C", False)]


async def test_a_topic_is_its_root_and_the_latest_before_the_message(adapter, fake):
    earlier, later = [said(f"om_e{n}") for n in range(200)], [said(f"om_l{n}", at=1000 + n) for n in range(70)]
    fake.topics, fake.stored["om_root"] = {"omt_a": [*earlier, said("om_1", at=1000), *later]}, [said("om_root")]
    thread = await adapter.read_thread(await parsed(adapter, fake, thread_id="omt_a", root_id="om_root"))
    ids = ["om_root", *(f"om_e{n}" for n in range(150, 200))]
    assert [(m.id, m.text, m.sender, m.sender_name) for m in thread] == [(id, id, "ou_bo", "Bo") for id in ids]
    assert len(fake.calls["topics"]) == 3


async def test_a_topic_keeps_files_and_forwards_and_leaves_out_what_was_recalled(adapter, fake):
    forward = said("om_f", kind="merge_forward")
    fake.stored["om_f"] = [forward, said("om_c", "Move it", upper_message_id="om_f")]
    picture, notice = said("om_p", {"image_key": "k"}, "image"), said("om_s", {"template": "joined"}, "system")
    fake.topics = {"omt_a": [picture, notice, said("om_d", deleted=True), forward]}
    thread = await adapter.read_thread(await parsed(adapter, fake, thread_id="omt_a", root_id="om_gone"))
    assert [(message.text, [file.ref for file in message.attachments]) for message in thread] == [
        ("[a message that could not be fetched]", []),
        ("", ["om_p k"]),
        ("[forwarded messages]\nBo: Move it", []),
    ]


async def test_a_refused_topic_is_asked_for_once_and_an_opening_message_needs_no_call(adapter, fake):
    assert await adapter.read_thread(await parsed(adapter, fake, chat_type="topic_group")) == []
    for topic in ("omt_a", "omt_b"):
        with pytest.raises(Never, match="permission"):
            await adapter.read_thread(await parsed(adapter, fake, thread_id=topic, root_id="om_root"))
    assert fake.calls["topics"] == ["omt_a"]


async def test_a_cut_down_card_is_fetched_in_full_and_stays_if_that_gives_nothing(serve, fake):
    server = await serve(agent={"function": "describe"})
    fake.stored["om_a"] = [said("om_a", {"body": {"elements": [{"tag": "markdown", "content": "All"}]}}, "interactive")]
    fake.stored["om_b"] = [said("om_b", {"type": "card", "data": {"card_id": "7"}}, "interactive")]
    for id in ("om_a", "om_b", "om_gone"):
        await server.deliver(fake.message("", id=id, message_type="interactive", content='{"title": "Part"}'))
    assert await seen(server, "text") == ["[card] All", *["[card] Part\n[the full card could not be fetched]"] * 2]


async def test_an_answer_from_someone_not_yet_named_is_only_an_answer(serve, fake):
    server = await serve()
    await server.deliver(fake.message("approve"))
    await fake.sees(2)
    await server.quiet()
    await server.stop()
    server = await serve(**server.store)  # it has looked nobody up
    await server.deliver(fake.message("yes"))  # too soon, so the question is shown again with its code
    await server.quiet()
    await server.deliver(fake.message(f"yes {code(fake.shown[-1])}"))
    await server.quiet()
    assert "approved" in fake.shown[-1]
    assert set(server.runs) == {"approve"}


async def test_an_edited_message_of_a_topic_has_the_date_of_its_edit(adapter, fake):
    fake.topics = {"omt_a": [said(f"om_{flag}", updated=flag, update_time="7000") for flag in (False, True)]}
    thread = await adapter.read_thread(await parsed(adapter, fake, thread_id="omt_a", root_id="om_False"))
    assert [message.edited_at for message in thread] == [None, 7]
