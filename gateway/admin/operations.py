"""The operator's commands, shared by the console and the command line."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from copy import copy
from functools import partial

from msgspec.structs import replace

from ..ledger.inbox import keys
from ..ledger.operator import effects as on_effect
from ..ledger.operator import messages as on_message
from ..ledger.operator import restoration
from ..ledger.outbox.waits import explain
from ..ledger.tx import Tx, origin_of
from ..model.documents import Action, Body, Operator, Question, Record, StoredReply
from ..model.queries import Filter
from ..model.states import TROUBLED
from ..store.base import Store
from ..support.errors import Refused
from ..support.ids import join
from ..support.logs import log
from . import bulk, retries
from .search import Query, is_record_id, search
from .views import View, action_view, changes_of, detail_view, iso, name_of, readable_json, record_view, shown_key

PAGE = 500

MESSAGE_COMMANDS: dict[str, Callable[[Tx, int, Operator], Awaitable[Record]]] = {
    "retry": on_message.retry,
    "cancel": on_message.cancel,
    "dismiss": on_message.dismiss,
    "undismiss": on_message.undismiss,
    "forget": on_message.forget,
}
_ACTION_COMMANDS: dict[str, Callable[[Tx, str, Operator], Awaitable[Action | StoredReply]]] = {
    "remove": on_effect.remove,
    "dismiss": on_effect.dismiss,
    "undismiss": on_effect.undismiss,
}
DISMISS_WARNING = "Their unknown actions and undelivered replies still need a person."
FORGET_WARNING = (
    "If the message is delivered again it runs as new, and its actions can repeat unless they have a business key."
)
_OUTCOMES = {
    "retry": "Queued to run again.",
    "cancel": "Cancelled, and its sender is told.",
    "dismiss": "Dismissed.",
    "undismiss": "No longer dismissed, so it needs a person again.",
    "forget": f"Its key is forgotten. {FORGET_WARNING}",
    "remove": "Its key is removed, so it can happen again.",
}


def counted(number: int, *, replies: bool) -> str:
    one, many = ("reply", "replies") if replies else ("message", "messages")
    return f"{number} {one if number == 1 else many}"


def _resolution(effect: Action | StoredReply) -> str:
    if isinstance(effect, StoredReply):
        return "Recorded as arrived." if effect.state == "done" else "Queued to be sent again."
    if effect.state == "done":
        return f"Recorded as done, with the result {readable_json(effect.result or 'null')[:100]}."
    return "Recorded as not done."


class NotFound(Refused):
    pass


class Operations:
    def __init__(self, store: Store, who: Operator | str) -> None:
        self.store = store
        self._who = Operator(who) if isinstance(who, str) else who

    async def views(self, ids: Sequence[int]) -> list[View]:
        """Describe these messages, skipping any that have been deleted meanwhile."""

        async def read(tx: Tx) -> list[View]:
            bodies = {body.id: body for body in await tx.get_many(Body, ids)}
            records = [record for record in await tx.get_many(Record, ids) if record.id in bodies]
            return [
                record_view(r, bodies[r.id], await explain(tx, await tx.owned_by(StoredReply, r.id))) for r in records
            ]

        return await self.store.view(read)

    async def effect_views(self, effects: Sequence[Action | StoredReply]) -> list[View]:
        ids = [*{effect.record_id for effect in effects}]

        async def read(tx: Tx) -> list[View]:
            await explain(tx, [effect for effect in effects if isinstance(effect, StoredReply)])
            bodies = {body.id: body for body in await tx.get_many(Body, ids)}
            records = {record.id: record for record in await tx.get_many(Record, ids)}
            return [action_view(one, bodies.get(one.record_id), records.get(one.record_id)) for one in effects]

        return await self.store.view(read)

    async def records(
        self, query: Query, limit: int = 0, scanned: Callable[[str], None] | None = None
    ) -> AsyncIterator[list[Record]]:
        """Yield pages of matching records, newest first. A `limit` of 0 means all.

        During a long search, `scanned` is called with the time that the search has reached.
        """
        seen = set[int]()
        while not limit or len(seen) < limit:
            wanted = min(PAGE, limit - len(seen)) if limit else PAGE
            page = await search(self.store, query, wanted)
            yield [record for record in page.records if record.id not in seen]
            seen |= {record.id for record in page.records}
            if not page.before:
                return
            if scanned and len(page.records) < wanted:
                scanned(iso(page.before / 1e6))
            query = query.after(page)

    async def messages(
        self, query: Query | Filter, limit: int = 0, scanned: Callable[[str], None] | None = None
    ) -> AsyncIterator[View]:
        async for page in self.records(Query(query) if isinstance(query, Filter) else query, limit, scanned):
            for view in await self.views([record.id for record in page]):
                yield view

    async def actions(self, where: Filter, limit: int = 0) -> AsyncIterator[View]:
        async for page in self._effect_pages(where, limit):
            for view in await self.effect_views(page):
                yield view

    async def effects(self, where: Filter, limit: int = 0) -> AsyncIterator[Action | StoredReply]:
        async for page in self._effect_pages(where, limit):
            for effect in page:
                yield effect

    async def _effect_pages(
        self, where: Filter, limit: int = 0, *, replies_only: bool = False
    ) -> AsyncIterator[list[Action | StoredReply]]:
        """Yield pages of actions and replies together, newest first."""
        left = limit or float("inf")
        while size := int(min(left, PAGE)):
            actions = [] if replies_only else await self.store.page(Action, where, size)
            found: list[Action | StoredReply] = [*actions, *await self.store.page(StoredReply, where, size)]
            if not (page := sorted(found, key=lambda effect: effect.seq, reverse=True)[:size]):
                return
            yield page
            where, left = where.after(page[-1]), left - len(page)

    async def find_message(self, name: str) -> Record:
        """Find a message by record id, key or platform id. If a key was admitted twice, the latest record wins."""
        if is_record_id(name) and (record := await self.store.view(lambda tx: tx.get(Record, int(name)))):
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

    async def find_action(self, name: str) -> Action | StoredReply:
        """Find an action or reply by id or key. If several share the key, those that need a person are preferred."""
        if action := await self.store.view(lambda tx: tx.get(Action, name)):
            return action
        if reply := await self.store.view(lambda tx: tx.get(StoredReply, name)):
            return reply
        for among in (Filter(needs_person=True), Filter()):
            if found := [action async for action in self.effects(among) if shown_key(action) == name]:
                break
        else:
            raise NotFound(f"no action has the id or key {name}; see `gateway actions list`")
        if len(found) > 1:
            lines = [f"{action.id} {name_of(action)}" for action in found]
            raise Refused("\n".join(["several actions have this key; name one by its id:", *lines]))
        return found[0]

    async def show(self, name: str) -> View:
        record = await self.find_message(name)

        async def read(tx: Tx) -> View:
            replies = await explain(tx, await tx.owned_by(StoredReply, record.id))
            effects: dict[str, Action | StoredReply] = {reply.id: reply for reply in replies}
            for action in (*await tx.owned_by(Action, record.id), *await tx.get_many(Action, record.blocked_on)):
                effects[action.id] = action
            body = await tx.get(Body, record.id)
            if body is None:
                raise NotFound("the message has just been deleted")
            ordered = sorted(effects.values(), key=lambda effect: effect.seq)
            questions = await tx.owned_by(Question, record.id)
            view = detail_view(record, body, await keys.expiry(tx, record), ordered, questions)
            holder = await keys.live_record(tx, record.key)
            return view | {"holds_key": holder is not None and holder.id == record.id}

        return await self.store.view(read)

    async def change_message(self, command: str, name: str, seen: int = 0) -> View:
        """Apply an operator's command to a message. Returns its new view, with an `outcome` sentence.

        `seen` is the count of `changes` that the operator was shown. If there have been more, the command is refused.
        """
        found = await self.find_message(name)
        read_unknown = partial(on_message.own_unknown_actions, id=found.id)
        unknown = await self.store.view(read_unknown) if command == "dismiss" else []
        record = await self._change(command, found, seen)
        (view,) = await self.views([record.id])
        if names := ", ".join(action.name for action in unknown):
            return view | {"outcome": f"Dismissed, though it is still unknown whether {names} happened."}
        if command == "retry" and view["failed_again"]:
            return view | {"outcome": f"The message ran again, and is {view['state']} again: {view['reason']}"}
        is_stopping = (
            "The message starts nothing more, and ends once any running action has finished. Its sender is told."
        )
        return view | {
            "outcome": is_stopping if record.stopping and view["state"] != "cancelled" else _OUTCOMES[command]
        }

    async def _change(self, command: str, found: Record, seen: int, *, in_bulk: bool = False) -> Record:
        async def change(tx: Tx) -> Record:
            await bulk.check_unchanged(tx, found.id, seen)
            if in_bulk and command == "dismiss":
                await bulk.check_dismissable(tx, found.id)
                return await on_message.dismiss(tx, found.id, self._who, alone=True)
            if in_bulk and command == "undismiss":
                return await on_message.undismiss(tx, found.id, self._who, alone=True)
            return await MESSAGE_COMMANDS[command](tx, found.id, self._who)

        record = await self.store.transact(change, found.session)
        log.info("operator", command=command, key=record.key, by=str(self._who))
        return record

    async def eligible(self, command: str, query: Query, include: Collection[str] = ()) -> View:
        """Choose the messages for a bulk `retry` or `dismiss`. Returns their `ids`, oldest first, and what is `left`.

        Dismissed messages are chosen only if the filter asks for them. A kind in `retries.ON_REQUEST` is retried only
        if `include` or the filter's state names it. `seen` has each message's count of changes, for `change_all`.
        """
        where, query = query.where, copy(query)
        more = command == "retry" and (where.dismissed or where.state == "ignored")
        query.where = replace(where, needs_person=where.needs_person or not more)
        kinds: dict[int, str] = {}
        seen: dict[str, int] = {}
        async for page in self.records(query):
            seen |= {str(record.id): changes_of(record) for record in page}
            if command == "retry":
                stopped = [record for record in page if record.state in (*TROUBLED, "ignored")]
                kinds |= await retries.kinds(self.store, stopped)
            else:
                kinds |= await self.store.view(partial(bulk.kinds_to_dismiss, records=page))

        def ids_of(*wanted: str) -> list[str]:
            return [str(id) for id in sorted(kinds) if kinds[id] in wanted]

        taken = ("", where.state, *include)
        left = [
            {"kind": kind, "why": why, "ids": ids, "on_request": kind in retries.ON_REQUEST}
            for kind, why in (retries.ON_REQUEST | retries.NEVER).items()
            if kind not in taken and (ids := ids_of(kind))
        ]
        return {"ids": ids_of(*taken), "left": left, "seen": seen}

    async def eligible_replies(self, command: str, where: Filter) -> View:
        """Choose the replies for a bulk command, oldest first. `resend` skips any reply that may have arrived."""
        where = replace(where, needs_person=True, **({"state": "failed"} if command == "resend" else {}))
        pages = self._effect_pages(where, replies_only=True)
        seen = {reply.id: reply.changes async for page in pages for reply in page}
        return {"ids": [*reversed(seen)], "left": [], "seen": seen}

    async def change_all(self, command: str, ids: list[str], *, replies: bool = False) -> View:
        """Apply a command to each id in order, so that a session's messages run in the order they arrived.

        An id may be written `ID@CHANGES`, and is then refused if it has changed since.
        """
        done, refused = [], []
        for id, seen in map(bulk.read_seen, ids):
            try:
                if replies:
                    await self._change_reply(command, id, seen)
                else:
                    await self._change(command, await self.find_message(id), seen, in_bulk=True)
                done.append(id)
            except Refused as refusal:
                refused.append(f"{id}: {refusal}")
        past = {"dismiss": "Dismissed", "undismiss": "Brought back"}.get(command, "Queued")
        outcome = f"{past} {counted(len(done), replies=replies)}."
        return {"outcome": outcome + f" {len(refused)} were refused:" * bool(refused), "ids": done, "refused": refused}

    async def _change_reply(self, command: str, id: str, seen: int) -> None:
        reply = await self.find_action(id)
        if not isinstance(reply, StoredReply):
            raise Refused("this is an action, and not a reply")
        if command == "resend" and reply.state != "failed":
            raise Refused("the reply has changed since it was counted, so it was not resent")
        if command == "resend" and reply.changed_at <= (await self.store.view(origin_of)).restored_at:
            raise Refused("the reply failed before a restore, and may have been resent since; resolve it by itself")
        await self._change_effect("not-done" if command == "resend" else command, reply, seen=seen)

    async def change_action(self, command: str, name: str, result: str | None = None, seen: int = 0) -> View:
        """Apply done, not-done, dismiss, undismiss or remove to an action or a reply.

        `seen` is the count of `changes` that the operator was shown. If there have been more, the command is refused.
        """
        found = await self.find_action(name)
        effect = await self._change_effect(command, found, result, seen)
        (view,) = await self.effect_views([effect])
        if command in _ACTION_COMMANDS:
            blocked = effect.blocked if command == "dismiss" and isinstance(effect, Action) else []
            records = await self.store.view(lambda tx: tx.get_many(Record, blocked))
            is_holding = any(record.state == "interrupted" for record in records)
            recorded, then = _OUTCOMES[command], "Its message stays interrupted." if is_holding else ""
        else:
            recorded, then = _resolution(effect), await self._what_follows(found) if isinstance(found, Action) else ""
        return view | {"outcome": f"{recorded} {then}".strip(), "recorded": recorded}

    async def _change_effect(
        self, command: str, found: Action | StoredReply, result: str | None = None, seen: int = 0
    ) -> Action | StoredReply:
        async def change(tx: Tx) -> Action | StoredReply:
            await on_effect.check_unchanged(tx, found.id, seen or found.changes)
            if command in ("done", "not-done"):
                return await on_effect.resolve_or_correct(tx, found.id, self._who, command == "done", result)
            return await _ACTION_COMMANDS[command](tx, found.id, self._who)

        effect = await self.store.transact(change)
        log.info("operator", command=command, action=found.id, key=effect.message_key, by=str(self._who))
        return effect

    async def _what_follows(self, before: Action) -> str:
        """What becomes of the message of an action that has just been resolved."""
        records = await self.store.view(lambda tx: tx.get_many(Record, before.blocked or [before.record_id]))
        for record in (record for record in records if record.state in TROUBLED):
            if record.blocked_on:
                return "Its message still waits for another unknown action."
            if await self.store.view(partial(restoration.stopped_before_restore, record=record)):
                return "Its message waits for a retry, which repeats any action that began after the backup."
            if record.needs_person and await self.store.view(partial(on_effect.has_written_since, record=record)):
                return "Its sender has written since, or it is too old to tell. Retry or dismiss the message."
            state = record.substate or record.state
            return f"Its message is {state}, so it does not go on until you retry it."
        if any(record.state == "cancelled" for record in records):
            return "Its message was stopped, so it does not go on."
        return "Its message carries on." if before.blocked else ""
