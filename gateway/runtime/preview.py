"""Shows a run's text so far, in a card that is edited less often as the run goes on.

The card is stored, and its edits are not.
"""

import asyncio
import itertools
from contextlib import suppress
from contextvars import Context

from ..channel import outgoing
from ..channel.channel import Channel
from ..ledger.inbox import runs
from ..ledger.outbox import edits
from ..ledger.tx import Tx
from ..model.documents import Record, StoredReply
from ..model.states import IN_OUTBOX
from ..store.lease import Lease
from ..support.errors import Fenced, Never, PlatformError, Retry
from ..support.logs import log, trace

DEADLINE = 5  # seconds for one edit; the reply waits for the last edit, which could otherwise overwrite it
SLOWER = 0.1  # each pause grows by this share of the first, until it is five times as long
EDITS_OF_AN_ENTRY = 50_000


class Preview:
    def __init__(self, lease: Lease[Record], channel: Channel) -> None:
        self._lease = lease
        self._channel = channel
        self._text = ""
        self._changed = asyncio.Event()
        self._showing: asyncio.Task[None] | None = None
        self._editing: asyncio.Task[float] | None = None
        self._in_doubt = False
        self._numbers = itertools.count(1)

    async def show(self, text: str) -> None:
        """Set the text to show, and open the card on the first call. Raises `Fenced` if the run was lost."""
        self._text = text
        self._changed.set()
        if self._showing is None:
            card = await self._lease.write(self._open) if self._channel.can("open_preview") else ""
            self._showing = asyncio.create_task(self._keep_showing(card), context=Context())

    async def end(self) -> None:
        if self._showing:
            self._showing.cancel()
            self._showing = None
        if self._editing and not self._editing.done():
            await asyncio.wait([self._editing])
        if self._in_doubt:  # that edit may yet land, and would overwrite the reply
            self._in_doubt = False
            with suppress(Fenced):
                await self._lease.write(self._close)

    async def _close(self, tx: Tx) -> None:
        await edits.close_preview(tx, await runs.require_lease(tx, self._lease.item))

    async def _open(self, tx: Tx) -> str:
        return await edits.open_preview(tx, await runs.require_lease(tx, self._lease.item))

    async def _keep_showing(self, card: str) -> None:
        record, adapter = self._lease.item, self._channel.adapter
        part = outgoing.Reply(id=card or record.key, text="", route={}, session=record.session)
        try:
            if card:
                shown = await self._wait_until_sent(card)
                if shown.state != "done":
                    return
                part.route, part.handle, part.platform_id = shown.route, shown.handle, shown.platform_id
            for count in itertools.count():
                await self._changed.wait()
                self._changed.clear()
                parts = await self._channel.renderer.render(self._text[: min(adapter.reply_limit, 50_000)])
                if not parts or parts[0] == part.text or (number := next(self._numbers)) >= EDITS_OF_AN_ENTRY:
                    continue
                part.text, part.sequence = parts[0], 2 * (min(record.attempts, 10_000) * EDITS_OF_AN_ENTRY + number)
                await self._lease.confirm()
                self._editing = asyncio.create_task(self._edit(part))
                wait = await asyncio.shield(self._editing)
                await asyncio.sleep(max(wait, adapter.preview_interval * min(5, 1 + SLOWER * count)))
        except Exception as error:
            log.warning("preview_failed", key=record.key, **trace(error))

    async def _wait_until_sent(self, card: str) -> StoredReply:
        with self._lease.store.signals.watch(self._lease.item.session) as wakeup:
            while (shown := await self._lease.store.view(lambda tx: tx.need(StoredReply, card))).state in IN_OUTBOX:
                await wakeup.wait(1)
        return shown

    async def _edit(self, part: outgoing.Reply) -> float:
        """Edit the card once, and return the least number of seconds to wait before the next edit."""
        try:
            await asyncio.wait_for(self._channel.adapter.update_preview(part), DEADLINE)
        except Exception as error:
            self._in_doubt |= isinstance(error, TimeoutError)
            reason = str(error) if isinstance(error, PlatformError) else type(error).__name__
            log.warning("preview_failed", key=self._lease.key, reason=reason)
            return 86400 if isinstance(error, Never) else max(2, error.after if isinstance(error, Retry) else 0)
        return 0
