"""Lists a graph's threads, and deletes those that are idle and those of someone who is erased."""

import asyncio
import re
import time
from collections.abc import Sequence
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from ...ledger.inbox.conversations import Sent
from ...ledger.operator import erasure
from ...ledger.tx import Tx
from ...model.documents import Body, GraphThread, Party, Record, StoredReply
from ...model.message import Message
from ...model.queries import Filter
from ...store.base import Store
from ...support.ids import join
from .checkpoints import Checkpoints
from .sends import erase_copies

# What may follow the base of a thread's id: a topic, a `/new`, and the run that finishes on a copy.
_AFTER_BASE = re.compile(r"(\|topic\|[^|]*)?(\|new\|\d+)?(\|[0-9a-f]{32})?")


def base_thread(message: Message) -> str:
    return f"{message.session}|{join(message.sender)}" if message.group else message.session


class ThreadIndex:
    """The store lists the threads that the gateway has used, since a checkpointer may hold others too."""

    def __init__(
        self, store: Store, saver: BaseCheckpointSaver[Any], agent: str, others: set[str], default: Checkpoints | None
    ) -> None:
        """A thread is this agent's unless one of the `others` has used it, so it is found after a renaming."""
        self._store = store
        self._saver = saver
        self._agent = agent
        self._others = others
        self._default = default

    @property
    def is_in_default_checkpointer(self) -> bool:
        return self._default is not None

    async def note(
        self, thread: str, people: list[str], sent: Sequence[Sent] = (), speakers: Sequence[str] = ()
    ) -> None:
        """Record that a thread is in use, by whom, and which sends and whose remarks are about to be copied into it."""
        new = GraphThread(thread, self._agent)

        async def note(tx: Tx) -> None:
            known = await tx.get(GraphThread, thread) or new
            sends = known.sends | await _authors(tx, [one.id for one in sent if one.id not in known.sends])
            heard = sorted({*known.speakers, *speakers})
            tx.put(GraphThread(thread, self._agent, sorted({*known.people, *people}), tx.now, sends, heard))

        await self._store.transact_with_retry(note, new.session)

    async def _adopt(self) -> None:
        """Add the default checkpointer's unlisted threads to the list. They date from before the list was kept."""
        listed = {thread.id async for thread in self._store.every(GraphThread)}
        for thread in await self._default.threads() if self._default else ():
            if thread not in listed:
                await self.note(thread, [])

    async def expire(self, ttl: float) -> None:
        await self._adopt()
        while True:
            await asyncio.sleep(min(600, ttl / 2))
            async for thread in self._store.every(GraphThread):
                is_old = thread.used_at < time.time() - ttl
                if is_old and thread.agent not in self._others and await self._is_idle(thread):
                    await self._delete(thread.id)

    async def _is_idle(self, thread: GraphThread) -> bool:
        """Whether no message needs the thread. A message that waits, or may be retried, goes on from its checkpoint."""
        session = thread.session

        async def is_unused(tx: Tx) -> bool:
            is_busy = await tx.queue_length(session) or await tx.find(Record, "waiting", session, 1)
            return not is_busy and await tx.get(GraphThread, thread.id) == thread

        needy = await self._store.page(Record, Filter(session=session, needs_person=True), 1)
        return not needy and await self._store.view(is_unused)

    async def erase(self, people: set[str], provider: str, messages: list[Message]) -> None:
        await self._adopt()
        bases = {*map(base_thread, messages)}
        async for thread in self._store.every(GraphThread):
            unlisted = not thread.people and _is_named_for(thread, people, bases)
            listed = thread.agent not in self._others and people.intersection(thread.people)
            if (listed or unlisted) and provider in ("", thread.id.partition("|")[0]):
                await self._delete(thread.id)

    async def erase_sends(self) -> str:
        """Blank the copies of erased sends. Returns what is left to do by hand, if anything."""
        threads = [thread async for thread in self._store.every(GraphThread) if thread.agent not in self._others]
        return await erase_copies(self._store, self._saver, threads)

    async def _delete(self, thread: str) -> None:
        await self._saver.adelete_thread(thread)
        await self._store.write(erasure.delete, GraphThread, thread)


async def _authors(tx: Tx, reply_ids: list[str]) -> dict[str, Party | None]:
    """For each of these replies that is not erased, the person whose message made it. `POST /send` has nobody."""
    replies = [reply for reply in await tx.get_many(StoredReply, reply_ids) if not reply.erased] if reply_ids else []
    bodies = await tx.get_many(Body, [*{reply.record_id for reply in replies}]) if replies else []
    authors = {
        body.id: Party(message.provider, message.sender, ids=sorted(message.sender_ids))
        for body in bodies
        if (message := body.inbound)
    }
    return {reply.id: authors.get(reply.record_id) for reply in replies}


def _is_named_for(thread: GraphThread, people: set[str], bases: set[str]) -> bool:
    """Whether a thread's id shows that it is of these people's direct chat, or is theirs as members of a group."""
    account = thread.session.rpartition("|")[0]
    named = {f"{start}|{join(id)}" for start in (account, thread.session) for id in people}
    return any(thread.id.startswith(base) and _AFTER_BASE.fullmatch(thread.id, len(base)) for base in bases | named)
