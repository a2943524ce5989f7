"""Gets an attachment's text once, and stores it with its message, so that every entry has the same."""

import asyncio
from functools import partial
from weakref import WeakValueDictionary

from ..channel.channel import Channel
from ..channel.client import Client
from ..config.schema import TranscribeSettings
from ..ledger.tx import Tx
from ..model.documents import Body, Record
from ..model.message import Attachment, Reading
from ..store.base import Store
from ..support.errors import AttachmentError
from ..support.logs import log
from .documents import read_document
from .transcriber import transcribe


class AttachmentTexts:
    def __init__(self, store: Store, client: Client, transcriber: TranscribeSettings | None) -> None:
        self._store, self._client, self._transcriber = store, client, transcriber
        self._locks: WeakValueDictionary[tuple[int, str], asyncio.Lock] = WeakValueDictionary()

    def bind(self, attachment: Attachment, channel: Channel, record: Record) -> None:
        attachment.bind(channel.download, partial(self._reading, record))

    async def _reading(self, record: Record, attachment: Attachment) -> Reading:
        async with self._locks.setdefault((record.id, attachment.ref), asyncio.Lock()):
            keep = partial(_keep, id=record.id, ref=attachment.ref)
            if stored := await self._store.view_with_retry(partial(keep, reading=None)):
                return stored
            reading = await self._read(record, attachment)
            return await self._store.transact_with_retry(partial(keep, reading=reading), record.session) or reading

    async def _read(self, record: Record, attachment: Attachment) -> Reading:
        try:
            if attachment.kind not in ("audio", "file"):
                raise AttachmentError("only voice notes and documents have a text")
            if attachment.is_speech:
                data = await attachment.read() if self._transcriber else b""
                return Reading(await transcribe(self._client, self._transcriber, data))
            return Reading(await read_document(await attachment.read(), attachment.name, attachment.mime_type))
        except AttachmentError as error:
            log.warning("attachment_unread", key=record.key, kind=attachment.kind, reason=str(error))
            return Reading(problem=str(error))


async def _keep(tx: Tx, id: int, ref: str, reading: Reading | None) -> Reading | None:
    """Return the attachment's stored reading. If it has none, store this one, unless its message has been erased."""
    body = await tx.get(Body, id) if await tx.get(Record, id) else None  # the record's lock guards the body
    own = [file for file in body.whole().attachments if file.ref == ref] if body else []
    if stored := next((file.reading for file in own if file.reading), None):
        return stored
    if body and own and reading:
        for file in own:
            file.reading = reading
        tx.put(body)
    return reading
