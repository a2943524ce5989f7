"""Finds what an operator names, and does what they ask."""

from collections.abc import Awaitable, Callable

from ..ledger import operator
from ..ledger.tx import Tx
from ..model.documents import Action, Record
from ..model.queries import Filter
from ..store.base import Store
from ..support.errors import Refused
from ..support.ids import join
from ..support.logs import log
from .views import View, action_view, detail_view, record_view, shown_key

MESSAGE_COMMANDS: dict[str, Callable[[Tx, int, str], Awaitable[Record]]] = {
    "retry": operator.retry,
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


class Operations:
    def __init__(self, store: Store, who: str) -> None:
        self.store = store
        self._who = who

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
        keys = list(dict.fromkeys(record.key for record in records))
        if not keys:
            raise NotFound(f"no message has the key or id {name}; it never arrived, was denied, or is past `history`")
        if len(keys) > 1:
            raise Refused("\n".join(["several messages have this id; name one by its key:", *keys]))
        return records[0]

    async def find_action(self, name: str) -> Action:
        """By id, or by the key that a list shows. Of several with one key, those that need a person come first."""
        if action := await self.store.view(lambda tx: tx.get(Action, name)):
            return action
        for among in (Filter(needs_person=True), Filter()):
            if found := [action async for action in self.store.scan(Action, among) if shown_key(action) == name]:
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

        async def actions(tx: Tx) -> list[Action]:
            own = await tx.actions_of(record.id)
            met = [await tx.get(Action, id) for id in record.blocked_on if all(action.id != id for action in own)]
            return own + [action for action in met if action]

        return detail_view(record, await self.store.view(actions))

    async def change_message(self, command: str, name: str) -> View:
        record = await self.store.write(MESSAGE_COMMANDS[command], (await self.find_message(name)).id, self._who)
        log.info("operator", command=command, key=record.key, by=self._who)
        return record_view(record)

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
