"""Reads, replays and documents, where they meet `/stop`, recalls, groups, erasure, a restore and the audit trail."""

import asyncio
import base64
import itertools
import uuid

import pytest

from gateway import Attachment, File, Reading
from gateway.model.documents import AuditEntry, Body, Chunk, Conversation, Question, Step, StoredReply
from gateway.runtime import attachment_texts
from tests.support.shop import code
from tests.support.world import ACCOUNT, World

ORDER = {"attachments": [Attachment("file", "f1", "order.txt")]}


class Shop:
    """Reads an order and a price, asks, and pays."""

    def __init__(self):
        self.prices, self.paid, self.downloads = itertools.count(40), [], 0
        self.on_download = None

    async def download(self, attachment):
        self.downloads += 1
        if self.on_download:
            await self.on_download()
        return b"zinc lamps"

    async def handle(self, message, run):
        if not message.attachments:
            return str(await run.history())
        order = await message.attachments[0].text()
        price = await run.read(lambda: next(self.prices))
        await run.read(lambda: File("offer.txt", order.encode()))
        if await run.approve(f"Pay {price} for {order}?"):
            await run.once("pay", lambda: self.paid.append(price))
            await run.sleep("1m")
        return "over"


@pytest.fixture
def shop(monkeypatch):
    async def read_document(data, name, mime_type):  # a child process for each would slow the suite
        return data.decode()

    monkeypatch.setattr(attachment_texts, "read_document", read_document)
    return Shop()


@pytest.fixture
async def world(tmp_path, shop):
    async with World(tmp_path, shop.handle, agent={"commands": True}, notices={"language": "auto"}) as world:
        world.gateway.channels[ACCOUNT].download = shop.download
        yield world


async def stored(world, *kinds):
    return [item for kind in kinds async for item in world.store.every(kind)]


async def traces(world):
    return str(await stored(world, AuditEntry, Body, Chunk, Conversation, Question, Step, StoredReply))


async def test_the_audit_trail_has_what_was_shown_and_paid_and_no_read(world, shop):
    await world.say("buy this", **ORDER)
    await world.say("yes")
    assert (shop.paid, shop.downloads) == ([40], 1)
    assert [outcome for _, outcome in await world.audit()] == ["approved", "done"]
    assert "Pay 40 for zinc lamps?" in str(await stored(world, AuditEntry))


@pytest.mark.parametrize("ending", [{"text": "/stop"}, {"text": "", "recalls": "in0"}], ids=["stop", "recall"])
async def test_a_stopped_message_keeps_no_step_and_takes_no_yes(world, shop, ending):
    (question,) = await world.say("buy this", **ORDER)
    await world.say(**ending)
    await world.say("yes", quoted_id="out0", quoted=question)
    assert (shop.paid, await stored(world, Step), (await world.states())[0]) == ([], [], "cancelled")


async def test_the_history_forgets_the_document_of_a_message_that_was_recalled_while_it_waited(world):
    await world.say("buy this", **ORDER)
    await world.say("", recalls="in0")
    assert "its text follows" not in (await world.say("and now"))[0]


@pytest.mark.parametrize("ending", [{"text": "/stop"}, {"text": "", "recalls": "in0"}], ids=["stop", "recall"])
async def test_a_message_that_is_stopped_while_its_document_is_read_asks_nothing(world, shop, ending):
    shop.on_download = lambda: world.deliver(world.type(**ending))
    assert "Pay" not in str(await world.say("buy this", **ORDER))
    assert (await world.states())[0] == "cancelled"


@pytest.mark.parametrize("answers", [[], ["yes"]], ids=["asking", "asleep"])
async def test_erasure_takes_a_documents_text_and_what_was_read(world, answers):
    await world.say("buy this", group=True, **ORDER)
    for answer in answers:
        await world.say(answer, group=True)
    assert "zinc" in await traces(world)
    await world.erase("ada")
    assert "zinc" not in await traces(world) + str(await world.say("and now", sender="bo", group=True))


async def test_a_document_that_is_read_while_its_sender_is_erased_is_not_stored(world, shop):
    async def erase_meanwhile():
        erasing.append(asyncio.create_task(world.erase("ada")))
        await asyncio.wait(erasing, timeout=0.1)  # it waits for this run to end

    erasing, shop.on_download = [], erase_meanwhile
    await world.say("buy this", **ORDER)
    await erasing[0]
    assert "zinc" not in await traces(world)


async def test_two_people_in_a_group_each_keep_their_own_read(world, shop):
    await world.say("buy this", group=True, **ORDER)
    (to_bo,) = await world.say("buy this", sender="bo", group=True, **ORDER)
    await world.say(f"yes {code(to_bo)}", group=True)
    await world.say(f"yes {code(to_bo)}", sender="bo", group=True)
    await world.say("yes", group=True, quoted_id="out0")
    assert shop.paid == [41, 40]


async def test_after_a_restore_a_retry_asks_again_and_reads_no_document_again(world, shop):
    await world.say("buy this", **ORDER)
    await world.restore()
    (again,) = await world.retry()
    assert shop.paid == []
    await world.say("yes", quoted_id=world.shown[-1].id)
    assert (again.startswith(f"Pay {shop.paid[0]} for zinc lamps?"), shop.downloads) == (True, 1)


async def test_a_redaction_is_made_afresh_on_each_entry(world):
    async def redacting(message, run):
        file = message.attachments[0]
        file.reading = Reading(f"<{await file.text()}>")
        return await run.approve(await file.text()) and await file.text()

    world.handler = redacting
    assert await world.say("buy this", **ORDER) + await world.say("yes") == ["<zinc lamps>"] * 2


@pytest.mark.parametrize(("text", "is_chinese"), [("please buy this", False), ("请买这个", True)])
async def test_a_replay_that_differs_is_told_in_the_senders_language_and_pays_nothing(world, shop, text, is_chinese):
    async def deployed(message, run):
        await run.once("pay", lambda: shop.paid.append(0))

    await world.say(text, **ORDER)
    world.handler = deployed
    (notice,) = await world.say("yes", quoted_id="out0")
    assert (notice.isascii(), shop.paid, (await world.states())[0]) == (not is_chinese, [], "interrupted")


BOT = """
import uuid

async def handle(message, run):
    offer = f"{await message.attachments[0].text()} for {await run.read(lambda: uuid.uuid4().hex)}"
    return await run.approve(offer) and offer
"""


@pytest.mark.exhaustive
async def test_a_document_and_a_read_go_through_a_move_to_another_replica(serve, fakes, shared_postgres, tmp_path):
    (tmp_path / "bot.py").write_text(BOT)
    agent, web = {"type": "python", "handler": f"{tmp_path}/bot.py:handle"}, fakes.web
    config = {"agent": agent, "postgres": {"schema": f"t{uuid.uuid4().hex}"}}
    first = await serve(**config)
    files = [{"name": "order.txt", "data": base64.b64encode("锌灯".encode()).decode()}]
    await first.deliver(web.message("buy this", files=files, wait=30))
    await first.stop()
    assert (await first.cli("store", "move", shared_postgres.url)).code == 0
    one, other = [await serve(store=shared_postgres.url, **config) for _ in "ab"]
    (question,) = await web.replies(one)
    await other.deliver(web.tap(question, "Yes"))
    await other.quiet()
    offer = (await web.replies(one))[-1]
    assert offer.startswith("锌灯 for ") and question.startswith(offer) and await one.states() == ["done", "done"]
