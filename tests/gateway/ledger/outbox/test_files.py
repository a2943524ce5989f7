"""Which bytes of a file are kept, and for how long."""

import pytest

from gateway import File
from gateway.ledger.operator import upkeep
from gateway.ledger.outbox import files
from gateway.model.documents import Chunk, StoredReply
from gateway.model.queries import Filter
from gateway.support.errors import Never


@pytest.mark.every_store
async def test_the_bytes_are_kept_for_as_long_as_they_may_be_sent_and_no_longer(world):
    async def is_stored():
        chat.clock.now += files.LOOK_AGAIN
        await chat.store.transact(upkeep.purge)
        return bool(await chat.store.view(lambda tx: tx.get(Chunk, f"{reply.file.id} 0")))

    chat = await world(lambda message, run: run.reply(files=[File("a.txt", b"a")]))
    chat.refuse = lambda text: Never("no", unreachable=True)
    await chat.say("hi")
    (reply,) = await chat.store.page(StoredReply, Filter(), 9)
    assert await is_stored()
    chat.refuse = lambda text: None
    await chat.operations.change_action("not-done", reply.id)
    await chat.work()
    assert (chat.texts, await is_stored()) == (["[a]"], False)


async def test_a_file_made_anew_on_each_entry_is_sent_once_but_a_yes_covers_its_bytes(world):
    async def handler(message, run):
        await run.reply(files=[File("a.txt", next(versions))])
        return str(await (run.approve("Sign?") if message.text == "sign" else run.ask("Name?")))

    chat, versions = await world(handler), iter([b"1", b"2", b"2"])
    said = [await chat.say("sign"), *[await chat.say("yes", quoted_id=chat.shown[-1].id) for _ in range(2)]]
    assert [[text[:5] for text in texts] for texts in said] == [["[1]", "Sign?"], ["[2]", "Sign?"], ["True"]]


async def test_a_file_from_an_action_is_the_same_on_every_entry(world):
    async def handler(message, run):
        sheet = await run.once("sheet", lambda: File("a.txt", next(versions)), idempotent=True)
        await run.reply(files=[sheet])
        return f"{await run.approve('Mail it?')} {sheet.data}"

    chat, versions = await world(handler), iter([b"1", b"2"])
    assert [await chat.say(text) for text in ("go", "yes")] == [["[1]", "Mail it?"], ["True b'1'"]]
