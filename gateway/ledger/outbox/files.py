"""The bytes of outgoing files and of uploads. They are stored in chunks, so that no write holds up acks for long."""

from ...model.content import FileRef
from ...model.documents import PURGE, Chunk, Record, StoredFile, StoredReply
from ...model.states import IN_OUTBOX, TROUBLED, UNFINISHED
from ..tx import Tx

CHUNK = 512 * 1024
UNCLAIMED_FOR = 3600  # the process may die between storing a file and storing its reply
LOOK_AGAIN = 600


def chunk_ids(id: str, size: int) -> list[str]:
    return [f"{id} {start // CHUNK}" for start in range(0, size, CHUNK)]


async def put_chunk(tx: Tx, file: FileRef, chunk: Chunk, record_id: int) -> None:
    stored = await tx.get(StoredFile, file.id) or StoredFile(file.id, file.size, record_id)
    stored.due = tx.now + UNCLAIMED_FOR
    tx.put(stored)
    tx.put(chunk)


async def attach(tx: Tx, reply: StoredReply) -> None:
    assert reply.file
    if stored := await tx.get(StoredFile, reply.file.id):  # or the reply fails, and says why
        stored.replies.append(reply.id)
        tx.put(stored)


async def detach(tx: Tx, reply: StoredReply) -> None:
    assert reply.file
    if stored := await tx.get(StoredFile, reply.file.id):
        stored.replies = [id for id in stored.replies if id != reply.id]
        tx.put(stored) if stored.replies else delete(tx, stored)


async def keep_with_message(tx: Tx, file: FileRef, record_id: int) -> None:
    """Keep an uploaded file until its message is purged or erased."""
    if stored := await tx.get(StoredFile, file.id):  # or `Attachment.read` fails, and says why
        stored.record_id, stored.is_attachment, stored.due = record_id, True, None
        tx.put(stored)


async def delete_by_id(tx: Tx, id: str) -> None:
    if stored := await tx.get(StoredFile, id):
        delete(tx, stored)


async def release(tx: Tx, file: FileRef) -> None:
    """Ask upkeep to check whether the file is still needed."""
    if stored := await tx.get(StoredFile, file.id):
        stored.due = tx.now
        tx.put(stored)


async def purge(tx: Tx) -> bool:
    """Delete one file that is due, unless it is still needed. Returns True if there may be more."""
    for stored in await tx.due(StoredFile, PURGE, 1):
        replies = await tx.get_many(StoredReply, stored.replies)
        record = await tx.get(Record, stored.record_id)  # a question may show it again, or an action return it
        may_go_on = record is not None and (stored.is_attachment or record.state in (*UNFINISHED, *TROUBLED))
        if may_go_on or any([await _needs_its_file(tx, reply) for reply in replies]):
            stored.due = tx.now + min(LOOK_AGAIN, tx.rules.history)
            tx.put(stored)
        else:
            delete(tx, stored)
        return True
    return False


def delete(tx: Tx, stored: StoredFile) -> None:
    for id in chunk_ids(stored.id, stored.size):
        tx.delete(Chunk(id, b""))
    tx.delete(stored)


async def _needs_its_file(tx: Tx, reply: StoredReply) -> bool:
    """Whether the reply has yet to leave, may be sent again, or has its file served from the store."""
    if reply.state in IN_OUTBOX or reply.needs_person:
        return True
    kept_until = reply.changed_at + (await tx.profile(reply.channel)).keeps_files
    return reply.state == "done" and reply.receipt != "delivered" and tx.now < kept_until
