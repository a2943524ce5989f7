"""Removes what one person wrote and was told."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from ..ledger import erasure
from ..ledger.tx import D
from ..model.address import Address, plain_id
from ..model.documents import Body, Contact, Conversation, Reply, Strangers
from ..model.message import Message
from ..store.base import Store
from .search import needle

RUNS_END_WITHIN = 15


@dataclass
class Person:
    ids: set[str]
    messages: dict[int, Message] = field(default_factory=dict)  # by record
    sent_to_them: dict[str, Reply] = field(default_factory=dict)  # by other people's runs, or by a send

    @classmethod
    async def find(cls, store: Store, id: str) -> Self:
        """By any one of their ids."""
        person, searched = cls({plain_id(id)}), set[str]()
        while person.ids != searched:
            searched = {*person.ids}
            async for body in person.mentions(store, Body):
                if not body.message.sender_ids.isdisjoint(searched):
                    person.messages[body.id] = body.message
                    person.ids |= body.message.sender_ids
        chats = {session for message in person.messages.values() if not message.group for session in message.sessions}
        for chat in {session.rpartition("|")[2].rpartition(":")[2] for session in chats} | person.ids:
            async for reply in store.every(Reply, [needle(chat)]):
                if reply.record_id not in person.messages and (reply.to in person.ids or reply.session in chats):
                    person.sent_to_them[reply.id] = reply
        return person

    def mentions(self, store: Store, kind: type[D]) -> AsyncIterator[D]:
        return store.every(kind, [needle(id) for id in self.ids])

    async def stop_runs(self, store: Store, who: str) -> None:
        deadline = time.monotonic() + RUNS_END_WITHIN
        for id in sorted(self.messages, reverse=True):
            while await store.write(erasure.stop, id, who) and time.monotonic() < deadline:
                await asyncio.sleep(0.2)

    async def erase(self, store: Store, who: str) -> None:
        """Their messages go last, so that it can be run again if it is cut short."""
        for reply in self.sent_to_them.values():
            await store.transact(partial(erasure.erase_reply, id=reply.id), reply.session)
        async for conversation in self.mentions(store, Conversation):
            await store.write(erasure.erase_turns, conversation.id, self.ids)
        async for contact in self.mentions(store, Contact):
            if Address.id_of_session(contact.id) in self.ids:
                await store.write(erasure.delete, Contact, contact.id)
        async for bucket in self.mentions(store, Strangers):
            await store.write(erasure.erase_stranger, bucket.id, self.ids)
        for id, message in self.messages.items():
            await store.transact(partial(erasure.erase_message, id=id, who=who), message.session)
