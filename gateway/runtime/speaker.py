"""Carries out a run's replies, sends and previews."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from ..channel.channel import Channel, locate
from ..ledger.consent.showing import Said
from ..ledger.inbox import runs
from ..ledger.outbox import edits, replies
from ..ledger.outbox.replies import Content, Target
from ..ledger.tx import Tx
from ..model.content import File, FileRef, Part
from ..model.documents import Record, Step
from ..model.mentions import mentions_of
from ..model.message import Message
from ..store.files import reference, save_file
from ..store.lease import Lease
from ..support.errors import Fenced
from .arguments import check_text, step_key
from .calls import RunCalls
from .covers import Covers, Uncovered
from .journal import Journal
from .preview import Preview


class Speaker:
    def __init__(
        self, lease: Lease[Record], message: Message, channels: Mapping[str, Channel], journal: Journal, calls: RunCalls
    ) -> None:
        self._lease = lease
        self._record = lease.item
        self._message = message
        self._channels = channels
        self._channel = channels[lease.item.channel]
        self._journal = journal
        self._calls = calls
        self._entry = calls.entry
        self.covers = Covers(journal.stored.replies)

    def locate(self, address: object) -> tuple[Channel, Target | None]:
        """Return the account and target for an address.

        The message's own chat has no target, so that a send to it keeps its order among the replies.
        """
        if address is None or (address == self._message.address and not self._message.thread):
            return self._channel.for_replies()
        channel, target = locate(self._channels, address)
        return channel, None if target.session in self._message.sessions and not self._message.thread else target

    async def say(
        self,
        address: object,
        text: str,
        files: Sequence[File],
        key: object,
        mention: Iterable[str] = (),
        variables: object = None,
    ) -> None:
        self._calls.check()
        people = mentions_of(mention, self._message)
        channel, target = self.locate(address)
        text, key, files = check_text(text), step_key(key), channel.check_files(files)
        is_reply = address is None or target is None
        values = channel.check_variables(variables or {}) if variables or not is_reply else None
        async with self._calls.reply_lock:
            refs = [await asyncio.to_thread(reference, file, str(self._record.id)) for file in files]
            parts: list[Part] = [*await channel.renderer.reply(text, people), *refs]
            if is_reply:
                await self._calls.end_preview()
        if not parts:
            return await asyncio.sleep(0)
        strand = self._journal.strands.here()
        call, said = self.covers.identify(
            text, key, parts, target, strand.name if strand.order == "inner" else strand.node
        )
        opening = (text or " ".join(ref.name for ref in refs))[:60]
        self._journal.texts.setdefault(call.mark, opening)
        self._entry.note_reply(said.step, text)
        step = await self._journal.meet(self._journal.place(call))
        said.variables, said.in_action = values, strand.order == "inner" or step.optional
        self.covers.add(Uncovered(said, opening, step.strand, step.node))
        return await self._carry_out(step, said, parts, [*zip(files, refs, strict=True)])

    async def _carry_out(self, step: Step, said: Said, parts: list[Part], files: list[tuple[File, FileRef]]) -> None:
        """Post a reply that is new. Of any other, keep what a question would need to show it."""
        is_sent = step.state == "begun" and not self._journal.is_upgraded
        if is_sent:
            await self._journal.clear(step)
        async with self._calls.reply_lock:
            for file, ref in files if said.parts else ():
                await save_file(partial(self._calls.write, self._lease), file, ref, self._record.id)
            if is_sent and self.covers.is_new(said):
                said.parts = []
                await self._post(step, said, parts)
        self._journal.note_reply(step, said)
        await asyncio.sleep(0)

    async def _post(self, step: Step, said: Said, parts: list[Part]) -> None:
        self._entry.check()
        content = Content(
            "reply",
            said.step,
            parts,
            said.digest,
            target=said.target,
            in_action=said.in_action,
            variables=said.variables,
        )

        async def post(tx: Tx, record: Record) -> None:
            posted = await replies.post(tx, record, content)
            if said.target is None:
                await edits.replace_preview(tx, record, posted)

        async def post_alone(tx: Tx) -> None:
            await post(tx, await runs.may_go_on(tx, self._record))

        # An entry that resumes after a crash must read what this reply was made from, or it would send another.
        resumes = self._lease.store.rules.accounts[self._record.channel].on_crash == "resume"
        if self._journal.is_stored or (resumes and self._journal.has_unsaved):
            self._journal.note_reply(step, said)
            await self._journal.write(post)
        else:
            await self._calls.write(self._lease, post_alone)

    async def preview(self, text: str) -> None:
        """Show the text so far. A replay shows nothing, since those words have been replaced already."""
        self._entry.check()
        if not (check_text(text).strip() and self._channel.has_previews) or self._journal.is_replaying:
            return
        async with self._calls.reply_lock:
            self._entry.check()
            self._calls.preview = self._calls.preview or Preview(self._lease, self._channel)
            try:
                await self._calls.preview.show(text)
            except Fenced:
                raise self._entry.stop() from None
        await asyncio.sleep(0)
