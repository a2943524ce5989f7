"""Finds what an operator names, and does what they ask."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import TypeVar

from ..ledger import keys, operator
from ..ledger.tx import Tx
from ..model.documents import Action, Body, Question, Record, Reply
from ..model.queries import Filter
from ..store.base import Store
from ..support.errors import Refused
from ..support.ids import join
from ..support.logs import log
from .views import View, action_view, detail_view, record_view, shown_key

T = TypeVar("T", bound=Record | Action | Reply)
PAGE = 500

MESSAGE_COMMANDS: dict[str, Callable[[Tx, int, str], Awaitable[Record]]] = {
    "retry": operator.retry,
    "cancel": operator.cancel,
    "dismiss": operator.dismiss,
    "forget": operator.forget,
}


class NotFound(Refused):
    pass


def search_filter(text: str) -> Filter:
    """A key, a session, or a platform's bare message id."""
    match text.count("|"):
        case 3:
            session, _, message_id = text.rpartition("|")
            return Filter(session=session, message_id=message_id)
        case 2:
            return Filter(session=text)
    return Filter(message_id=join(text))


async def in_pages(
    read: Callable[[Filter, int], Awaitable[list[T]]], where: Filter, limit: int
) -> AsyncIterator[list[T]]:
    left = limit or float("inf")
    while left and (page := await read(where, int(min(left, PAGE)))):
        yield page
        where, left = where.after(page[-1]), left - len(page)


class Operations:
    def __init__(self, store: Store, who: str) -> None:
        self.store = store
        self._who = who

    async def messages(self, where: Filter, limit: int = 0) -> AsyncIterator[View]:
        """Everything that matches, or the newest `limit`."""
        async for page in in_pages(partial(self.store.page, Record), where, limit):
            for record, message in await self.store.with_messages(page):
                yield record_view(record, message)

    async def effects(self, where: Filter, limit: int = 0) -> AsyncIterator[Action | Reply]:
        """Actions and replies together, likewise."""

        async def page(where: Filter, size: int) -> list[Action | Reply]:
            both: list[Action | Reply] = [*await self.store.page(Action, where, size)]
            both += await self.store.page(Reply, where, size)
            return sorted(both, key=lambda effect: effect.seq, reverse=True)[:size]

        async for found in in_pages(page, where, limit):
            for effect in found:
                yield effect

    async def find_message(self, name: str) -> Record:
        """By record id, key or bare message id. A key that was admitted more than once means its latest record."""
        if (
            name.isdecimal()
            and len(name) < 19
            and (record := await self.store.view(lambda tx: tx.get(Record, int(name))))
        ):
            return record
        if record := await self.store.view(lambda tx: tx.newest(name)):
            return record
        records = await self.store.page(Record, Filter(message_id=join(name)), 20) if name else []
        found_keys = list(dict.fromkeys(record.key for record in records))
        if not found_keys:
            raise NotFound(f"no message has the key or id {name}; it never arrived, was denied, or is past `history`")
        if len(found_keys) > 1:
            raise Refused("\n".join(["several messages have this id; name one by its key:", *found_keys]))
        return records[0]

    async def find_action(self, name: str) -> Action | Reply:
        """By id, or by the key that a list shows. Of several with one key, those that need a person come first."""
        if action := await self.store.view(lambda tx: tx.get(Action, name)):
            return action
        if reply := await self.store.view(lambda tx: tx.get(Reply, name)):
            return reply
        for among in (Filter(needs_person=True), Filter()):
            if found := [action async for action in self.effects(among) if shown_key(action) == name]:
                break
        else:
            raise NotFound(f"no action has the id or key {name}; see `gateway actions list`")
        if len(found) > 1:
            raise Refused(
                "\n".join(["several actions have this key; name one by its id:", *(f"{a.id} {a.name}" for a in found)])
            )
        return found[0]

    async def show(self, name: str) -> View:
        record = await self.find_message(name)

        async def read(tx: Tx) -> View:
            effects: dict[str, Action | Reply] = {reply.id: reply for reply in await tx.steps_of(Reply, record.id)}
            for action in (*await tx.steps_of(Action, record.id), *await tx.get_many(Action, record.blocked_on)):
                effects[action.id] = action
            body = await tx.get(Body, record.id)
            if body is None:
                raise NotFound("the message has just been deleted")
            ordered = sorted(effects.values(), key=lambda effect: effect.seq)
            questions = await tx.steps_of(Question, record.id)
            return detail_view(record, body.message, await keys.expiry(tx, record), ordered, questions)

        return await self.store.view(read)

    async def change_message(self, command: str, name: str) -> View:
        found = await self.find_message(name)

        async def change(tx: Tx) -> tuple[Record, Body]:
            return await MESSAGE_COMMANDS[command](tx, found.id, self._who), await tx.need(Body, found.id)

        record, body = await self.store.transact(change, found.session)
        log.info("operator", command=command, key=record.key, by=self._who)
        return record_view(record, body.message)

    async def change_action(self, command: str, name: str, result: str = "null") -> View:
        """`command` is done, not-done, dismiss or remove."""
        id = (await self.find_action(name)).id
        if command in ("done", "not-done"):
            action = await self.store.write(operator.resolve, id, self._who, command == "done", result)
        else:
            action = await self.store.write(
                operator.remove if command == "remove" else operator.dismiss_action, id, self._who
            )
        log.info("operator", command=command, action=id, key=action.message_key, by=self._who)
        return action_view(action)
