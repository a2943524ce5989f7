"""Moves a file's bytes into the store and out again, a chunk to a transaction."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from ..ledger import files
from ..ledger.tx import Tx
from ..model.content import File, FileRef
from ..model.documents import Chunk
from ..support.ids import derive
from .base import Store, Work


def reference(file: File, owner: str) -> FileRef:
    return FileRef(derive("file", owner, file.digest), file.name, file.mime_type, len(file.data))


async def save_file(write: Callable[[Work[None]], Awaitable[None]], file: File, ref: FileRef) -> None:
    for number, id in enumerate(files.chunk_ids(ref.id, ref.size)):
        chunk = Chunk(id, file.data[number * files.CHUNK : (number + 1) * files.CHUNK])
        await write(partial(files.put_chunk, file=ref, chunk=chunk))


async def read_chunks(store: Store, ref: FileRef) -> AsyncIterator[bytes]:
    """Raises `LookupError` if the file has been deleted."""
    for id in files.chunk_ids(ref.id, ref.size):
        yield (await store.view(partial(Tx.need, kind=Chunk, id=id))).data
