"""Removes what one person wrote and was told."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Self, TypeVar

from msgspec.structs import replace

from ..ledger import audit
from ..ledger.operator import erasure
from ..ledger.outbox import files
from ..ledger.tx import D, Tx
from ..model import remarks
from ..model.address import plain_id
from ..model.documents import (
    Action,
    AuditEntry,
    Body,
    Contact,
    Conversation,
    GraphThread,
    Operator,
    Pace,
    Party,
    Question,
    Record,
    Step,
    StoredFile,
    StoredReply,
    Strangers,
    Usage,
    conversation_id,
    member_history_id,
    owner_digest,
)
from ..model.key import Key
from ..model.message import Message
from ..store.base import Store
from ..support.errors import Refused
from .search import id_needles, needle

RUNS_END_WITHIN = 15
BATCH = 20  # messages in a transaction; acks wait for each
R = TypeVar("R")


@dataclass
class Person:
    ids: set[str]
    provider: str  # empty for any provider
    spellings: set[str]
    messages: dict[int, Message] = field(default_factory=dict)  # by record id
    heard_in: dict[int, Message] = field(default_factory=dict)  # the messages that have a remark of theirs
    sent_to_them: dict[str, StoredReply] = field(default_factory=dict)  # by other people's runs, or by a send
    mentioned_in: dict[str, StoredReply] = field(default_factory=dict)
    # each entry's id, and the providers it names them on
    audit_entries: dict[int, set[str]] = field(default_factory=dict)
    namesakes: set[str] = field(default_factory=set)  # conversations of people with the same id elsewhere

    @classmethod
    async def find(cls, store: Store, id: str, provider: str = "") -> Self:
        """Collect everything that is stored about a person, starting from any one of their ids."""
        person = cls({plain_id(id)}, provider, {id})
        await person._search(store)
        return person

    async def _search(self, store: Store) -> None:
        searched = set[str]()
        while self.ids != searched:
            searched = {*self.ids}
            async for body in self._documents_naming(store, Body):
                self._find_remarks(body)
                if (message := body.inbound) is None or message.sender_ids.isdisjoint(searched):
                    continue
                if self._is_on_provider(message.provider):
                    self.messages[body.id] = message
                    self.ids |= message.sender_ids
                else:
                    shared = conversation_id(message.session, message.thread)
                    self.namesakes |= {shared, member_history_id(shared, message.sender)}
            await self._find_linked_ids(store)
            await self._find_audit_entries(store)
        await self._find_replies(store)
        providers = {item.channel.partition("/")[0] for item in self._items()}.union(*self.audit_entries.values())
        providers |= {_provider_of(name) async for name in self._other_traces(store) if self._is_on_provider(name)}
        if len(providers) > 1:
            (id,) = self.spellings
            raise Refused(f"{id} is on {' and '.join(sorted(providers))}, and may be several people; give --provider")
        self.provider = self.provider or next(iter(providers), "")

    def _find_remarks(self, body: Body) -> None:
        for remark in body.inbound.earlier if body.inbound else ():
            if self.ids & remark.sender_ids and self._is_on_provider(body.message.provider):
                self.heard_in[body.id] = body.message
                self.ids |= remark.sender_ids

    def _items(self) -> list[Message | StoredReply]:
        return [
            *self.messages.values(),
            *self.heard_in.values(),
            *self.sent_to_them.values(),
            *self.mentioned_in.values(),
        ]

    def _is_on_provider(self, name: str) -> bool:
        """Whether a channel, session or key belongs to this person's provider."""
        return self.provider in ("", _provider_of(name))

    def _documents_naming(self, store: Store, kind: type[D]) -> AsyncIterator[D]:
        return store.every(kind, [*{piece for id in self.ids | self.spellings for piece in id_needles(id)}])

    def _is_party(self, party: Party) -> bool:
        return not self.ids.isdisjoint(party.ids) and self._is_on_provider(party.provider)

    async def _other_traces(self, store: Store) -> AsyncIterator[str]:
        """Where the id is known though no message of theirs may be stored. Each name begins with a provider."""
        async for contact in self._documents_naming(store, Contact):
            if any(map(self._is_their_address, [contact.id, *contact.ids])):
                yield contact.id
        async for bucket in self._documents_naming(store, Strangers):
            if any(plain_id(id) in self.ids for one in bucket.senders for id in (one.sender, *one.aliases)):
                yield bucket.id
        async for thread in self._documents_naming(store, GraphThread):
            if self.ids.intersection([*thread.people, *thread.speakers]):
                yield thread.id
            for author in filter(self._is_party, filter(None, thread.sends.values())):
                yield author.provider
        async for action in self._owned_actions(store):
            yield action.message_key
        async for usage in self._usages(store):
            yield usage.channel

    async def _usages(self, store: Store) -> AsyncIterator[Usage]:
        async for usage in self._documents_naming(store, Usage):
            if plain_id(usage.sender) in self.ids and self._is_on_provider(usage.channel):
                yield usage

    async def _owned_actions(self, store: Store) -> AsyncIterator[Action]:
        """The actions with a business key whose result is this person's. They outlast their messages."""
        async for action in store.every(Action, [b'"owners"']):
            key = Key.parse(action.message_key)
            is_theirs = any(owner_digest(key.provider, key.account_id, id) in action.owners for id in self.ids)
            if is_theirs and self._is_on_provider(key.provider):
                yield action

    def _is_their_address(self, session: str) -> bool:
        """Whether this is the session of the person's `user` address. A `chat` with the same id may be a group."""
        kind, id = _kind_and_id(session)
        return kind == "user" and id in self.ids and self._is_on_provider(session)

    def _private_chats(self) -> set[str]:
        # A tap, an edit or a recall may not say whether it came from a group, so it does not prove a chat private.
        direct = [one for one in self.messages.values() if not (one.group or one.choice or one.amends)]
        return {session for message in direct for session in message.sessions}

    async def _find_linked_ids(self, store: Store) -> None:
        """Find the ids that a platform has linked. A send may have gone to one that no stored message has."""
        async for contact in self._documents_naming(store, Contact):
            linked = [contact.id, contact.owner]  # not `ids`, which may list a number that is now someone else's
            if any(map(self._is_their_address, linked)):
                self.ids |= {id for kind, id in map(_kind_and_id, linked) if kind == "user"}

    async def _find_audit_entries(self, store: Store) -> None:
        """Find the person's audit entries. These outlast messages, and may be the only link between two ids."""
        async for entry in self._documents_naming(store, AuditEntry):
            for party in filter(self._is_party, entry.parties):
                self.audit_entries.setdefault(entry.id, set()).add(party.provider)
                self.ids.update(party.ids)

    async def _find_replies(self, store: Store) -> None:
        chats = self._private_chats()
        names = {session.rpartition("|")[2].rpartition(":")[2] for session in chats} | self.ids | self.spellings
        async for reply in store.every(StoredReply, [*map(needle, names)]):
            is_theirs = plain_id(reply.to) in self.ids if reply.to else reply.session in chats
            if is_theirs and reply.record_id not in self.messages and self._is_on_provider(reply.channel):
                self.sent_to_them[reply.id] = reply
            elif any(person.id in self.ids for person in reply.mentions) and self._is_on_provider(reply.channel):
                self.mentioned_in[reply.id] = reply

    async def stop_runs(self, store: Store, who: Operator) -> None:
        """Stop the person's messages, and find what has been stored since `find`, such as a reminder."""
        await self._stop_found(store, who)
        await self._search(store)
        await self._stop_found(store, who)

    async def _stop_found(self, store: Store, who: Operator) -> None:
        deadline, running = time.monotonic() + RUNS_END_WITHIN, sorted(self.messages, reverse=True)
        stop = partial(erasure.stop, who=who)
        while running := [*compress(running, await _write_each(store, stop, running))]:
            if time.monotonic() > deadline:
                raise Refused(
                    "an action for this person is still under way, so nothing was erased; run this again when it ends"
                )
            await asyncio.sleep(0.2)

    async def erase(self, store: Store, who: Operator) -> None:
        """Erase the person. Messages and audit entries go last, so that a second run can still find the rest."""
        counts = {"messages": len(self.messages), "replies": len(self.sent_to_them), "entries": len(self.audit_entries)}
        # the entry must not name the person
        own_entry = await store.write(audit.begin_change, "erase", who, "", counts)
        await store.write(erasure.note_erased, self.provider, self.ids)
        async for body in self._documents_naming(store, Body):  # a run may have read a thread meanwhile
            self._find_remarks(body)
        for id, message in self.heard_in.items():
            await store.transact(partial(erasure.erase_remarks, id=id, people=self.ids), message.session)
        await self._unlist_sends(store)
        sources = await self._sources(store)
        await _erase_steps(store, sources)
        async for action in self._owned_actions(store):
            await store.write(erasure.erase_result, action.id)
        async for question in self._documents_naming(store, Question):
            asker = await store.view(partial(Tx.get, kind=Record, id=question.record_id))
            if asker and self._is_on_provider(question.session or asker.key):
                await store.transact(partial(erasure.erase_approver, id=question.id, people=self.ids), asker.session)
        for reply in self.sent_to_them.values():
            await store.transact(partial(erasure.erase_reply, id=reply.id), reply.session)
        for reply in self.mentioned_in.values():
            await store.transact(partial(erasure.erase_mentions, id=reply.id, people=self.ids), reply.session)
        async for conversation in self._documents_naming(store, Conversation):
            if conversation.id not in self.namesakes:
                await store.write(erasure.erase_turns, conversation.id, self.ids)
        await self._erase_addresses(store)
        async for bucket in self._documents_naming(store, Strangers):
            if self._is_on_provider(bucket.id):
                await store.write(erasure.erase_stranger, bucket.id, self.ids)
        async for file in store.every(StoredFile):  # a file that a read has returned outlasts its step
            if owner := self.messages.get(file.record_id):
                await store.transact(partial(files.delete_by_id, id=file.id), owner.session)
        await _write_each(store, partial(erasure.erase_message, who=who), [*self.messages])
        async for usage in self._usages(store):
            await store.write(erasure.erase_usage, usage.id)
        await self._unlist_sends(store)  # a turn may have copied one meanwhile
        await _erase_steps(store, sources)  # or a handler may have read one
        await self._find_audit_entries(store)  # stopping their runs has added more entries
        for id in self.audit_entries:
            await store.write(erasure.erase_audit_entry, id, self._is_party)
        await store.write(audit.finish_change, own_entry)

    async def _sources(self, store: Store) -> set[str]:
        """The ids of the documents from which another person's handler may have read this person's words."""
        sources = {conversation_id(message.session, message.thread) for message in self.messages.values()}
        sources |= {action.id async for action in self._owned_actions(store)} | self.sent_to_them.keys()
        labels = {*map(remarks.label, self.ids)}
        async for conversation in self._documents_naming(store, Conversation):
            is_in = any(plain_id(t.by) in self.ids or labels & remarks.speakers(t.said) for t in conversation.turns)
            if is_in and conversation.id not in self.namesakes:
                sources.add(conversation.id)
        for ids in _batches([*self.messages]):
            sources |= {reply.id for reply in await store.view(partial(_replies_of, ids=ids)) if reply.outbox}
        return sources

    async def _unlist_sends(self, store: Store) -> None:
        """Take the person's sends and remarks off each graph thread's lists, so that their copies are blanked."""

        def of_others(thread: GraphThread) -> GraphThread:
            sends = thread.sends.items()
            kept = {id: by for id, by in sends if not (id in self.sent_to_them or (by and self._is_party(by)))}
            speakers = [id for id in thread.speakers if not (id in self.ids and self._is_on_provider(thread.id))]
            return replace(thread, sends=kept, speakers=speakers)

        async def unlist(tx: Tx, id: str) -> None:
            if thread := await tx.get(GraphThread, id):
                tx.put(of_others(thread))

        async for thread in store.every(GraphThread):
            if of_others(thread) != thread:
                await store.transact(partial(unlist, id=thread.id), thread.session)

    async def _erase_addresses(self, store: Store) -> None:
        """Delete what is kept about writing to the person: when they last wrote, and the counts for rate limits."""
        async for contact in self._documents_naming(store, Contact):
            if any(map(self._is_their_address, [contact.id, *contact.ids])):
                await store.write(erasure.delete, Contact, contact.id)
        chats = self._private_chats()
        async for pace in store.every(Pace):
            # Its id ends in the limit's seconds. It may also begin with an account, or be a digest.
            session = pace.id.rpartition(" ")[0].removesuffix(" invitation")
            if session in chats or (session.count("|") == 2 and self._is_their_address(session)):
                await store.write(erasure.delete, Pace, pace.id)


def _batches(ids: list[int]) -> list[list[int]]:
    return [ids[start : start + BATCH] for start in range(0, len(ids), BATCH)]


async def _write_each(store: Store, change: Callable[[Tx, int], Awaitable[R]], ids: list[int]) -> list[R]:
    """Change these records in order, a batch to a commit."""

    async def change_all(tx: Tx, batch: list[int]) -> list[R]:
        return [await change(tx, id) for id in batch]

    return [result for batch in _batches(ids) for result in await store.write(change_all, batch)]


async def _replies_of(tx: Tx, ids: list[int]) -> list[StoredReply]:
    return await tx.owned_by(StoredReply, *ids)


async def _erase_steps(store: Store, sources: set[str]) -> None:
    async for step in store.every(Step, [b'"sources"']):
        if sources.intersection(step.sources):
            await store.write(erasure.erase_step, step.record_id, step.id)


def _kind_and_id(session: str) -> tuple[str, str]:
    """The parts of the address that a session is named after."""
    kind, _, id = Key.parse(f"{session}|").session_key.partition(":")
    return kind, id


def _provider_of(name: str) -> str:
    return re.split("[|/]", name)[0]
