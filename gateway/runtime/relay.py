"""Passes a hand-over's messages between the customer and the desk: each once, in order, and through the outbox.

Whatever a customer, or the bot on their account, has written is shown in a block of code, under a heading of ours.
So it cannot pass for anyone else's words, or for markup.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import filetype

from ..channel.channel import Channel, locate
from ..ledger.inbox import conversations, desk, handovers, runs
from ..ledger.inbox.turns import GOES_ON
from ..ledger.outbox import replies
from ..ledger.outbox.replies import Content
from ..ledger.tx import Tx
from ..model import remarks
from ..model.content import File, FileRef, Part
from ..model.documents import Body, Passing, Question, Record, Send, StoredReply
from ..model.key import session_of
from ..model.message import Attachment, Message, as_text
from ..store.files import reference, save_file
from ..store.lease import Lease
from ..support.background import in_background
from ..support.errors import AttachmentError
from .completion import fetch

LAST_TURNS, LONGEST_IN_CARD = 5, 400
LONGEST_TEXT = 100_000


class Post(NamedTuple):
    """What is to be posted for one `Passing`."""

    parts: list[Part] = []
    is_whole: bool = True


def _name(text: str) -> str:
    return " ".join("".join(c for c in text[:80] if c.isprintable() and c not in "`*_~<>[]\\").split())


def _block(text: str) -> str:
    """Backticks would end the block, and platforms have no escape for them."""
    shown = conversations.shortened(text.strip(), LONGEST_TEXT).replace("`", "ˋ")
    return f"```\n{shown}\n```" if shown else ""


async def from_our_team(channel: Channel, relay: Record, name: str, text: str) -> list[str]:
    """The parts of a colleague's words, as the customer gets them."""
    team = channel.renderer.wording(channel.language_for(relay))["colleague"]
    heading = " · ".join(filter(None, [team, _name(name)]))
    return await channel.renderer.render(f"**{heading}**\n\n{text}".strip(), is_bots=False)


class Relay:
    """One worker's turn at a hand-over's record."""

    def __init__(self, lease: Lease[Record], customer: Message, channels: Mapping[str, Channel]) -> None:
        self._lease, self._customer, self._channels = lease, customer, channels
        self._own = channels[lease.item.channel]
        settings = self._own.account.settings.desk
        self._desk = locate(channels, settings.to) if settings and settings.to else None

    async def work(self) -> None:
        assert self._lease.item.desk_work
        for item in self._lease.item.desk_work.pending:
            post = await self._prepare(item)
            await self._lease.write(partial(self._store, item=item, post=post))
        await self._lease.end(self._rest)

    async def _rest(self, tx: Tx) -> None:
        await desk.rest(tx, await runs.require_lease(tx, self._lease.item))

    def _words(self, notice: str) -> str:
        assert self._desk
        return self._desk[0].renderer.wording(self._own.language_for(self._lease.item))[notice]

    async def _prepare(self, item: Passing) -> Post:
        body = await self._lease.store.view_with_retry(partial(_still_wanted, id=item.record_id))
        if body is None or item.kind == "customer notice":
            return Post()
        if item.kind == "colleague":
            return await self._for_customer(body)
        if self._desk is None:
            return Post()
        match item.kind:
            case "card":
                text = await self._lease.store.view_with_retry(self._card)
                return Post(await self._headed("desk_card", self._customer, text))
            case "bot":
                return Post(await self._headed("desk_bot", self._customer, _block(item.text)))
            case "desk notice":
                return Post(await self._headed(item.text, self._customer, ""))
        return await self._for_desk(item, body)

    async def _headed(self, notice: str, customer: Message, text: str) -> list[Part]:
        """Every part names the customer, since a desk without threads shows many conversations together."""
        assert self._desk
        channel, name = self._desk[0], _name(customer.sender_name)
        who = f"`{customer.channel}:user:{customer.sender[:100].replace('`', 'ˋ')}`"
        heading = channel.adapter.format(f"**{self._words(notice)}** {f'`{name}` ' if name else ''}{who}")
        parts = await channel.renderer.render(text, channel.adapter.measure(f"{heading}\n\n"), is_bots=False)
        return [f"{heading}\n\n{part}" for part in parts] or [heading]

    async def _for_desk(self, item: Passing, body: Body) -> Post:
        assert self._desk
        if isinstance(body.content, Send):
            said = "\n".join([body.content.text, *(f"[{name}]" for name, _ in body.content.files)])
            text = f"{_block(said)}\n\n`{_name(str(body.content.operator))}`"
            return Post(await self._headed("desk_team", self._customer, text))
        for part in (body.message, *body.merged):
            if part.partial:
                await fetch(self._own, part)
        message = body.whole()
        files, problems = await self._files(message, self._own, self._desk[0], body.id)
        text = "" if message.recalls else _block(as_text(message))
        text += f"\n\n{self._words('desk_tapped')}" if message.choice else ""
        problems += [message.unreadable] if message.unreadable else []
        text += "".join(f"\n\n{self._words('desk_unpassed')} `{_name(problem)}`" for problem in problems)
        notice = "desk_recalled" if message.recalls else "desk_edited" if message.edits else "desk_customer"
        return Post([*await self._headed("desk_team" if item.kind == "team" else notice, message, text), *files])

    async def _for_customer(self, body: Body) -> Post:
        message = body.message
        if (source := self._channels.get(message.channel)) is None:
            return Post(is_whole=False)
        if message.partial:
            await fetch(source, message)
        files, problems = await self._files(message, source, self._own, body.id)
        if not (files or message.text.strip()):
            return Post(is_whole=False)
        parts = await from_our_team(self._own, self._lease.item, message.sender_name, message.text)
        return Post([*parts, *files], is_whole=not problems)

    async def _files(
        self, message: Message, source: Channel, to: Channel, owner: int
    ) -> tuple[list[FileRef], list[str]]:
        """Store the message's files, to be sent on. Also returns why any could not be."""
        stored, problems = [], []
        for attachment in (one for one in message.attachments if one.ref):
            try:
                (file,) = to.check_files(_as_file(attachment, await source.download(attachment)))
            except (AttachmentError, ValueError) as error:
                problems.append(str(error))
                continue
            stored.append(ref := await in_background(None, reference, file, str(owner)))
            await save_file(self._lease.write, file, ref, owner)
        return stored, problems

    async def _card(self, tx: Tx) -> str:
        """Why the customer is here, their last turns, and what is open. In a group, nobody else's words are in it."""
        relay = await tx.need(Record, self._lease.item.id)
        assert relay.desk_work
        coming = {item.record_id for item in relay.desk_work.pending if item.kind == "customer"}
        turns = await conversations.turns_of(tx, session_of(relay.owner), relay.thread, relay.sender)
        lines = []
        for turn in [turn for turn in turns if turn.record_id not in coming and not turn.at_desk][-LAST_TURNS:]:
            if turn.said != GOES_ON:  # a model needs that filler, but the customer did not write it
                lines.append(_line(self._words("desk_said"), remarks.own_words(turn.said)))
            lines.append(_line(self._words("desk_answered"), turn.answered))
        waiting = await tx.find(Record, "waiting", session_of(relay.owner))
        theirs = [one.question for one in waiting if (one.sender, one.thread) == (relay.sender, relay.thread)]
        asked = [_line("-", question.text) for question in await tx.get_many(Question, [*filter(None, theirs)])]
        sections = {"desk_why": self._customer.text, "desk_turns": "\n".join(lines), "desk_open": "\n".join(asked)}
        texts = [f"{self._words(name)}\n\n{_block(text)}" for name, text in sections.items() if text.strip()]
        return "\n\n".join([*texts, self._words("desk_how")])

    async def _store(self, tx: Tx, item: Passing, post: Post) -> None:
        """Post it and take it off the list, in one write."""
        relay = await runs.require_lease(tx, self._lease.item)
        assert relay.desk_work
        relay.desk_work.pending.remove(item)
        tx.put(relay)
        source = await tx.get(Record, item.record_id)
        if source is None or source.kind in ("erased", "recalled"):
            return
        if item.kind == "customer notice":
            await handovers.post_notice(tx, relay, item.text)
        elif item.kind == "colleague":
            target = await handovers.customer_target(tx, relay)
            await replies.post(tx, source, Content("reply", "colleague", post.parts, target=target, handover=relay.id))
            if not post.is_whole:
                await replies.notify(tx, source, "desk_undelivered", "undelivered")
        elif self._desk:
            await self._post_at_desk(tx, relay, relay if source.kind == "send" else source, item, post)

    async def _post_at_desk(self, tx: Tx, relay: Record, owner: Record, item: Passing, post: Post) -> None:
        assert relay.desk_work and self._desk
        target = self._desk[1]._replace(to="")
        card = await tx.get(StoredReply, relay.desk_work.card) if relay.desk_work.card else None
        under = card.id if card and card.session == target.session else ""  # the desk may have moved
        # A message that has called a person is listed again if its run is stopped later, and is still posted once.
        step = f"desk {relay.id if item.kind == 'customer' else item.id}"
        content = Content("desk", step, post.parts, target=target, handover=relay.id, under=under)
        posted = await replies.post(tx, owner, content)
        if item.kind == "card":
            relay.desk_work.card = posted[0]
            tx.put(relay)


def _line(speaker: str, text: str) -> str:
    return f"{speaker} {conversations.shortened(' '.join(text.split()), LONGEST_IN_CARD)}"


def _as_file(attachment: Attachment, data: bytes) -> File:
    name = "".join(c for c in attachment.name if c.isprintable() and c not in '/\\"')[-200:]
    return File(name or f"{attachment.kind}.{filetype.guess_extension(data) or 'bin'}", data)


async def _still_wanted(tx: Tx, id: int) -> Body | None:
    record = await tx.get(Record, id)
    return await tx.get(Body, id) if record and record.kind not in ("erased", "recalled") else None
