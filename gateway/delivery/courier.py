"""Makes the adapter's call that a reply needs: a text, a file, buttons, or a change to what shows already."""

import asyncio
from typing import Any

from ..channel import outgoing
from ..channel.adapter import Adapter
from ..ledger.outbox import sending
from ..model.content import File, FileRef
from ..model.documents import StoredReply
from ..model.mentions import before, names
from ..model.message import Receipt
from ..store.base import Store
from ..store.files import load_file
from ..store.lease import Lease
from ..support.errors import Never, Retry, StoreUnavailable

DEADLINE = 60  # seconds for one attempt
PREVIEW_DEADLINE = 10  # shorter, because the reply waits behind its preview
UPLOAD_DEADLINE = 300
UPLOADS = 4  # at once, since each is held in memory
# Above any sequence of a run's updates
FINAL_SEQUENCE, BLANK_SEQUENCE = 1_100_000_000, 1_200_000_000


class Courier:
    def __init__(self, adapter: Adapter[Any]) -> None:
        self._adapter = adapter
        self._uploads = asyncio.Semaphore(UPLOADS)

    async def attempt(self, lease: Lease[StoredReply], shown: StoredReply | None) -> str | Receipt | None:
        """Make one attempt at a reply, and return the platform's id for it.

        `shown` is the reply that it edits, if any.
        """
        reply = lease.item
        if reply.thread_root:
            reply.route = self._adapter.in_thread(reply.route, reply.thread_root)
        if reply.needs_handle:
            handle = str(await self._prepare(lease)) or reply.id
            await lease.write(lambda tx: sending.take_handle(tx, reply, handle))
            reply.handle = handle
            await lease.confirm()
        if reply.file and self._adapter.sends_content:
            return await self._send_content(lease, reply.file)
        async with asyncio.timeout(PREVIEW_DEADLINE if reply.kind == "preview" or shown else DEADLINE):
            return await (self._edit(reply, shown) if shown else self._send(reply))

    async def _prepare(self, lease: Lease[StoredReply]) -> str:
        reply = lease.item
        if reply.file is None:
            return await asyncio.wait_for(self._adapter.create_preview(_outgoing(reply)), PREVIEW_DEADLINE)
        if self._adapter.sends_content:
            return ""
        async with self._uploads, asyncio.timeout(UPLOAD_DEADLINE):
            return await self._adapter.upload(await _load(lease.store, reply.file), reply.route)

    async def _send_content(self, lease: Lease[StoredReply], file: FileRef) -> str | Receipt | None:
        """Send a file with its bytes.

        This call shows the file, so unlike an upload it is not repeated when in doubt.
        """
        part = _outgoing(lease.item)
        async with self._uploads:
            part.content = await _load(lease.store, file)
            await lease.confirm()
            return await asyncio.wait_for(self._adapter.send_file(part), UPLOAD_DEADLINE)

    async def _send(self, reply: StoredReply) -> str | Receipt | None:
        adapter, part = self._adapter, _outgoing(reply)
        if reply.mentions and type(adapter).mention is Adapter.mention:
            part.text = before(adapter.format(names(reply.mentions)), part.text)
        else:
            part.mentions = reply.mentions
        if reply.kind == "preview":
            return await adapter.open_preview(part)
        if reply.kind == "invitation":
            return await adapter.invite(part)
        return await (adapter.send_file if reply.file else adapter.send_buttons if reply.choices else adapter.send)(
            part
        )

    async def _edit(self, reply: StoredReply, shown: StoredReply) -> str:
        part = _outgoing(reply)
        part.text, part.handle, part.platform_id = reply.text, shown.handle, shown.platform_id
        if shown.kind == "preview":
            part.sequence = (BLANK_SEQUENCE if reply.kind == "edit" else FINAL_SEQUENCE) + 2 * reply.attempts
            await self._adapter.finish_preview(part)
        else:
            part.decision, part.decided_by = reply.hint, reply.to
            await self._adapter.show_decision(part)
        return "" if reply.kind == "edit" else shown.platform_id


async def _load(store: Store, file: FileRef) -> File:
    try:
        return await load_file(store, file)
    except LookupError:
        raise Never("the reply's file is no longer stored") from None
    except StoreUnavailable as error:
        raise Retry(str(error)) from None


def _outgoing(reply: StoredReply) -> outgoing.Reply:
    return outgoing.Reply(
        id=reply.id,
        text=reply.text if reply.choices else reply.as_text,
        route=reply.route,
        attempt=reply.attempts,
        doubtful=bool(reply.doubt_since),
        session=reply.session,
        file=reply.file,
        choices=reply.choices,
        handle=reply.handle,
        variables=reply.variables,
    )
