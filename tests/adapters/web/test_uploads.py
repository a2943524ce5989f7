"""Files that a visitor attaches on the chat page."""

import asyncio
import base64
import sqlite3
from contextlib import closing

import pytest

from gateway import Attachment, AttachmentError, File
from gateway.admin.erasure import Person
from gateway.ledger.operator import upkeep
from gateway.ledger.outbox.files import chunk_ids
from gateway.model.documents import Chunk, Operator, StoredFile
from tests.support.agent import PICTURE, contents
from tests.support.platforms import Delivery, Visitor

PAGE = b"<script>alert(1)</script>"


async def test_files_are_stored_before_the_ack_run_once_and_go_back_only_to_their_visitor_as_downloads(serve):
    server = await serve(web={"page": True}, agent={"on_crash": "resume"})
    visitor, stranger = [await Visitor(server).arrive() for _ in range(2)]
    files = {"报告.html": PAGE, "fake.png": b"<svg onload='alert(1)'/>", "dot": PICTURE, "big.bin": contents(1_200_000)}
    await visitor.say("block")
    assert await asyncio.gather(*(visitor.attach("return", files, "k") for _ in range(2))) == [202, 202]
    await server.kill()
    server.open_gate()
    await server.start()
    assert [await visitor.attach("return", sent, "k") for sent in (files, files | {"dot": b"other"})] == [202, 422]
    await server.quiet()
    kinds = "file:报告.html:text/html file:fake.png:application/octet-stream image:dot:image/png"
    assert server.effects == [f"{kinds} file:big.bin:application/octet-stream"]

    for file in (await visitor.history())["messages"][1]["files"]:
        response = await server.get(f"/chat/{file['url']}", headers=visitor.headers)
        assert response._body == files.pop(file["name"])
        assert response.content_type == ("image/png" if file["name"] == "dot" else "application/octet-stream")
        assert response.headers["Content-Disposition"].startswith("attachment")
        assert "sandbox" in response.headers["Content-Security-Policy"]
        others = [await server.get(f"/chat/{file['url']}", headers=headers) for headers in ({}, stranger.headers)]
        assert [other.status for other in others] == [401, 404]
    assert not files


async def test_a_bad_upload_gets_a_clear_error_and_stores_nothing(serve):
    server = await serve(web={"page": True, "max_attachment_mb": 0.001})
    visitor = await Visitor(server).arrive()
    for files, status, detail in [
        ({"a": bytes(600), "b": bytes(600)}, 413, "at most 1,048 bytes"),
        ({"a": bytes(400_000)}, 413, "at most 1,048 bytes"),
        (dict.fromkeys("abcdef", b"x"), 413, "at most 5 files"),
        ({"a": b""}, 400, "0 bytes"),
        ({"../a": b"x"}, 400, "no folder"),
        ({7: b"x"}, 400, "name"),
    ]:
        assert await visitor.attach("", files) == status
        assert detail in (await visitor.last.json())["detail"]
    part = b'--b\r\nContent-Disposition: form-data; name="message"\r\n\r\n{"text": ""}\r\n'
    cut = part + b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nhalf'
    for kind, body in [("", part), *(("; boundary=b", body) for body in (b"x", part, part + b"--b--", cut))]:
        headers = visitor.headers | {"Idempotency-Key": "k", "Content-Type": f"multipart/form-data{kind}"}
        assert (await server.post(Delivery("/chat/main/messages", body, headers))).status == 400
    assert await server.messages() == []
    assert await visitor.attach("", {"a": b"x"}) == 202  # a file needs no text


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("ending", ["erase", "history", "never admitted"])
async def test_a_file_lasts_as_long_as_its_message(world, ending):
    world = await world(lambda message, run: asyncio.sleep(0), channels={"web": {"main": {"token": "t", "page": True}}})
    channel, data = world.gateway.channels["web/main"], contents(600_000)
    message = world.type("see this")
    (file,) = message.stored_files = await channel.adapter.host.sessions.store_files(message.key, [File("a", data)])

    async def wait(days):
        world.clock.now += days * 86400
        for _ in range(2):
            await world.store.write(upkeep.purge)

    if ending != "never admitted":
        await world.deliver(message)
        await world.work()
        await wait(6)
    assert await channel.download(Attachment("file", file.id)) == data
    if ending == "erase":
        await (await Person.find(world.store, "ada")).erase(world.store, Operator("op"))
    else:
        await wait(2 if ending == "history" else 0.05)
    assert await world.store.view(lambda tx: tx.get_many(Chunk, chunk_ids(file.id, file.size))) == []
    assert await world.store.view(lambda tx: tx.get(StoredFile, file.id)) is None
    with pytest.raises(AttachmentError, match="deleted"):
        await channel.download(Attachment("file", file.id))


async def test_the_files_of_a_visitor_who_is_turned_away_are_not_stored(serve, tmp_path):
    server = await serve(web={"page": True, "allow_from": ["someone"]})
    visitor = await Visitor(server).arrive()
    assert await visitor.attach("", {"a.bin": contents(1000)}) == 202
    (stranger,) = (await server.admin("/api/overview"))["denied"]
    assert stranger["sender"] == (await visitor.history())["visitor"]
    with closing(sqlite3.connect(tmp_path / "gateway.db")) as db:
        assert db.execute("SELECT count(*) FROM chunks").fetchall() == [(0,)]


async def test_a_form_of_line_breaks_is_refused_and_counts_against_its_visitor_alone(serve):
    server = await serve(web={"page": True})
    visitor, other = [await Visitor(server).arrive() for _ in range(2)]
    headers = visitor.headers | {"Idempotency-Key": "k", "Content-Type": "multipart/form-data; boundary=b"}
    for start in (b"", b"--b\r\n", b"--b\r\n" + b"a: b\r\n" * 1000, *[b""] * 4):
        assert (await server.post(Delivery("/chat/main/messages", start + b"\r\n" * 4_000_000, headers))).status == 400
    assert await visitor.attach("", {"a": b"x"}) == 429
    assert (await visitor.say("hi"), await other.attach("", {"a": b"x"})) == (202, 202)


async def test_the_api_hands_its_files_to_the_agent_once(serve, fakes):
    server = await serve()

    def post(text, content, id):
        files = [{"name": "dot", "data": base64.encodebytes(content).decode()}]
        return server.post(fakes.web.message(text, id=id, files=files, wait=30))

    first, again, other = [await post("return", content, "k") for content in (PICTURE, PICTURE, b"other")]
    assert (first.status, again.status, other.status) == (200, 200, 422)
    assert server.effects == ["image:dot:image/png"]
    (file,) = (await first.json())["files"]
    assert (await server.get(file["url"], headers=fakes.web.AUTH))._body == PICTURE
    assert (await post("", b"x", "no text")).status == 200


async def test_the_api_refuses_files_that_it_cannot_read(serve, fakes):
    server, file = await serve(), {"name": "a", "data": "eA=="}
    bad = [file | change for change in ({"data": "?"}, {"data": ""}, {"name": "../a"}, {"url": "u"})]
    for files in ("a.txt", ["a.txt"], [file] * 11, *([one] for one in bad)):
        assert (await server.post(fakes.web.message("hi", files=files))).status == 400
    assert await server.messages() == []
