"""Copies what the bot has sent to a chat into a graph's thread, and blanks the copies of sends that were erased.

A copy is kept while `GraphThread.sends` lists it. Of any other copy, only those paragraphs are kept that the store
still holds as sent to that chat. This needs no knowledge of who was erased, so any later erasure finishes one that was
cut short. It also covers the unlisted copies of release 0.3, which joined several sends into one message.

Likewise, a remark from a chat's thread is kept while `GraphThread.speakers` lists its speaker.
"""

import asyncio
import dataclasses
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Send
from pydantic import BaseModel

from ...ledger.inbox.conversations import EXCERPT, NO_MESSAGE, Sent
from ...model import remarks
from ...model.address import Address, plain_id
from ...model.documents import GraphThread, Record, StoredReply
from ...model.key import Key
from ...model.queries import Filter
from ...store.base import Store
from ...support.ids import derive
from . import rows

ERASED = "(This message was erased.)"  # the message itself stays, so that the roles still alternate
TURNS_END_WITHIN = 15  # seconds
_BREAK = "\n\n"


def as_turns(sent: Iterable[Sent]) -> list[BaseMessage]:
    """Make each send a turn of its own, so that it can be erased alone."""
    messages: list[BaseMessage] = []
    for one in sent:
        id = _copy_id(one.id)
        messages += [HumanMessage(NO_MESSAGE, id=_id_before(id)), AIMessage(one.text, id=id)]
    return messages


def _copy_id(reply_id: str) -> str:
    """Not the reply's own id, which a message of several joined sends may have."""
    return derive(reply_id, "copy")


def _id_before(copy_id: str) -> str:
    return derive(copy_id, "before")


async def erase_copies(store: Store, saver: BaseCheckpointSaver[Any], threads: list[GraphThread]) -> str:
    """Blank the copies of erased sends in these threads. Returns what is left to do by hand, if anything."""
    paragraphs, left = await _paragraphs_by_chat(store), []
    for thread in threads:
        chat = Key.parse(f"{thread.session}|")
        kept = set[str]().union(*(paragraphs[chat.provider, id] for id in (plain_id(chat.session_key), *thread.people)))
        try:
            await _erase_from(store, saver, thread, kept)
        except TimeoutError:
            left.append(f"the graph thread {thread.id!r} is in use, and may hold an erased send; run this again")
        except rows.UnknownSaver:
            left.append(f"the graph thread {thread.id!r} holds an erased send; delete it from your own checkpointer")
    return "\n".join(left)


async def _paragraphs_by_chat(store: Store) -> defaultdict[tuple[str, str], set[str]]:
    """The paragraphs of the sends that the store holds, by the provider and the id in their address."""
    paragraphs = defaultdict(set)
    async for reply in store.every(StoredReply):
        if reply.belongs_in_history and not reply.erased:
            address = Address.parse(reply.address)
            chat = address.channel.partition("/")[0], plain_id(address.id)
            paragraphs[chat].update(_paragraphs(reply.summary[:EXCERPT]))
    return paragraphs


def _paragraphs(text: str) -> list[str]:
    return [paragraph for piece in text.split(_BREAK) if (paragraph := piece.strip("\n"))]


async def _erase_from(store: Store, saver: BaseCheckpointSaver[Any], thread: GraphThread, kept: set[str]) -> None:
    """A running turn has the thread in memory and writes it back, so repeat until a pass finds nothing to change."""
    stored = await rows.read(saver, thread.id)
    unlisted = _find_copies(saver, stored) - {*map(_copy_id, thread.sends)}
    erased = _find_speakers(saver, stored)
    if erased and (latest := await store.view(lambda tx: tx.get(GraphThread, thread.id))):  # a turn may have added some
        erased -= {*map(remarks.label, latest.speakers)}
    deadline = time.monotonic() + TURNS_END_WITHIN
    while unlisted or erased:
        await _wait_for_running_turn(store, thread, deadline)
        if not await _blank(saver, thread.id, unlisted, kept, erased):
            return


def _find_copies(saver: BaseCheckpointSaver[Any], stored: list[rows.Row]) -> set[str]:
    """The ids of a thread's copies. Each came with a message before it, whose id is derived from its own."""
    # Decoding is slow, so it is skipped where the bytes are readable and show that there is no copy.
    values = (row.value for row in stored if row.value[0] != "msgpack" or NO_MESSAGE.encode() in row.value[1])
    ids = {message["id"] for value in values for message in _messages_in(saver.serde.loads_typed(value))}
    return {id for id in ids if _id_before(id) in ids}


def _find_speakers(saver: BaseCheckpointSaver[Any], stored: list[rows.Row]) -> set[str]:
    values = (row.value for row in stored if row.value[0] != "msgpack" or remarks.MARK.encode() in row.value[1])
    messages = (message for value in values for message in _messages_in(saver.serde.loads_typed(value)))
    return {speaker for message in messages for speaker in remarks.speakers(_prompt_of(message))}


def _prompt_of(message: dict[str, Any]) -> str:
    return message["content"] if message.get("type") != "ai" and isinstance(message["content"], str) else ""


async def _wait_for_running_turn(store: Store, thread: GraphThread, deadline: float) -> None:
    """Wait until the turn that is running now has ended or stopped at a question. Raises `TimeoutError`."""

    async def running() -> set[int]:
        records = await store.page(Record, Filter(session=thread.session, state="running"), 100)
        return {record.id for record in records if plain_id(record.sender) in thread.people}

    turns = await running()
    while turns := turns and turns & await running():
        if time.monotonic() > deadline:
            raise TimeoutError
        await asyncio.sleep(0.1)


async def _blank(
    saver: BaseCheckpointSaver[Any], thread: str, copies: set[str], kept: set[str], erased: set[str]
) -> bool:
    """Cut these copies down to the paragraphs in `kept`, and drop the remarks of `erased`, wherever they are stored.

    Returns whether anything changed.
    """
    has_changed = False
    for row in await rows.read(saver, thread):
        state = saver.serde.loads_typed(row.value)
        if sum(_cut(one, kept) if one["id"] in copies else _drop(one, erased) for one in _messages_in(state)):
            await rows.overwrite(saver, row, saver.serde.dumps_typed(state))
            has_changed = True
    return has_changed


def _drop(message: dict[str, Any], erased: set[str]) -> bool:
    if erased.isdisjoint(remarks.speakers(_prompt_of(message))):
        return False
    message["content"] = remarks.without(message["content"], erased)
    return True


def _cut(message: dict[str, Any], kept: set[str]) -> bool:
    paragraphs = _paragraphs(AIMessage(message["content"]).text)
    if paragraphs == [ERASED] or kept.issuperset(paragraphs):
        return False
    message["content"] = _BREAK.join(paragraph for paragraph in paragraphs if paragraph in kept) or ERASED
    return True


def _messages_in(value: object) -> Iterator[dict[str, Any]]:
    """The fields of each message in a stored value. Within a pydantic state, a message is stored as a plain dict."""
    is_message = isinstance(value, dict) and (value.get("type") in ("ai", "human") or value.get("role") == "user")
    if isinstance(value, dict) and is_message and "content" in value and isinstance(value.get("id"), str):
        yield value
    else:
        for part in _parts_of(value):
            yield from _messages_in(part)


def _parts_of(value: object) -> Iterable[object]:
    match value:
        case dict():
            return value.values()
        case list() | tuple() | deque():
            return value
        case Send():
            return [value.arg]
        case BaseModel():
            return [vars(value)]
        case _ if dataclasses.is_dataclass(value):
            return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return ()
