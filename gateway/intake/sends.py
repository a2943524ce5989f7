"""Admits the messages that the bot starts, from `POST /send` or the command line."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ..channel.channel import Channel, locate
from ..ledger.inbox.keys import is_in_doubt, live_record
from ..ledger.inbox.sends import NewSend
from ..ledger.outbox.replies import Content
from ..ledger.tx import Tx
from ..model.content import File
from ..model.documents import Send, StoredReply
from ..model.mentions import mentions_of
from ..model.outcome import Outcome
from ..model.states import IN_OUTBOX
from ..store.base import Store
from ..store.cache import StoreCache
from ..store.files import reference, save_file
from ..support.clock import SETTLE
from ..support.errors import Refused, StoreUnavailable
from ..support.ids import join
from ..support.jsonio import well_formed
from .chain import accepted
from .dedupe import Dedupe

LEAST_TTL = 86400
MAX_KEY = 4000
NOTHING_TO_SEND = "there is nothing to send; give a text or a file"


class KeyReused(Refused):
    """The caller has used this key before, for a different send."""


class KeyInDoubt(StoreUnavailable):
    """The call may be a repeat, or a new send under an expired key. So it is neither sent nor reported as stored."""


class Sends:
    def __init__(self, store: Store, channels: Mapping[str, Channel]) -> None:
        self._store = store
        self._channels = channels

    async def admit(
        self,
        key: str,
        to: object,
        text: str,
        files: Sequence[File] = (),
        keys: str = "keys",
        about: Sequence[str] = (),
        variables: Mapping[str, str | int] | None = None,
        mention: Sequence[str] = (),
    ) -> tuple[str, Outcome]:
        """Store a send unless its key has been used. Returns its dedupe key and the outcome.

        `keys` names the key's namespace. A send without `variables`, such as an alert, need not fill the template.
        Raises `ValueError`, `KeyReused` or `StoreUnavailable`.
        """
        if not 0 < len(key) <= MAX_KEY:
            raise ValueError(f"a key holds 1 to {MAX_KEY:,} characters")
        channel, target = locate(self._channels, to)
        files, text = channel.check_files(files), well_formed(text)
        values = {} if variables is None else channel.check_variables(variables)
        people = mentions_of(mention)
        content = Content("send", "", await channel.renderer.reply(text, people), target=target, variables=values)
        # One key stands for one send, whatever its address.
        send = Send(join("send", "gateway", keys, key), target.address, text, about=[*about], variables=values)
        send.mentions = sorted(person.id for person in people)
        return send.key, await self.store(channel, send, content, files, key)

    async def store(self, channel: Channel, send: Send, content: Content, files: Sequence[File], key: str) -> Outcome:
        """Store a send whose text is rendered and whose files are checked. `key` is its caller's."""
        refs = [await asyncio.to_thread(reference, file, key) for file in files]
        content, send.files = content._replace(parts=[*content.parts, *refs]), [[ref.name, ref.id] for ref in refs]
        if not content.parts:
            raise ValueError(NOTHING_TO_SEND)
        if files and not await self._store.view(lambda tx: live_record(tx, send.key)):
            for file, ref in zip(files, refs, strict=True):
                await save_file(self._store.transact, file, ref)
        dedupe = Dedupe(StoreCache(self._store), ttl=max(LEAST_TTL, channel.account.ttl))
        outcome = await dedupe(NewSend(send, channel.id, content), accepted)
        if outcome is Outcome.DUPLICATE:
            await self._check_repeat(send)
        return outcome

    async def _check_repeat(self, send: Send) -> None:
        if await self._store.view(partial(is_in_doubt, key=send.key)):
            raise KeyInDoubt(
                "nothing was sent: this key seems to have expired, but a gateway that has just started cannot "
                f"trust its clock; send it again in {SETTLE // 60} minutes, or under a new key"
            )
        first = await StoreCache(self._store).get(send.key)
        if first and first.to and first != send:
            raise KeyReused("this key was used for another message; nothing was sent")

    async def progress(self, key: str, wait: float = 0, closing: Callable[[], bool] = bool) -> dict[str, Any]:
        """Return a send's state as soon as it is no longer queued, or after `wait` seconds."""
        deadline = time.monotonic() + wait
        with self._store.signals.watch(key) as wakeup:
            while True:
                found = await self._store.view(partial(_progress, key=key))
                if found["state"] != "queued" or closing() or time.monotonic() >= deadline:
                    return found
                await wakeup.wait(min(0.5, deadline - time.monotonic()))  # another process may announce nothing


async def _progress(tx: Tx, key: str) -> dict[str, Any]:
    if (record := await tx.newest(key)) is None:
        raise StoreUnavailable("the record has just been deleted")
    steps = await tx.owned_by(StoredReply, record.id)
    replies = [reply for reply in steps if reply.kind == "send"]
    invited = all(step.state in ("done", "unknown") for step in steps if step.kind == "invitation")
    worst = min(replies, key=lambda reply: (*IN_OUTBOX, "unknown", "failed", "done").index(reply.state))
    head = await tx.outbox_head(worst.session) if worst.state == "queued" else None
    state = "waiting" if invited and head and head.substate == "held" else worst.state
    found = {"key": key, "state": "queued" if state == "started" else state, "to": worst.address}
    reason = {"reason": worst.reason} if worst.reason and state != "done" else {}
    return {**found, **reason, "seq": record.id, "duplicates": record.duplicates}
