"""The action log behind `run.once`: intent, then outcome."""

from enum import Enum, auto

from msgspec.structs import replace

from ..model.documents import Action, ActionState, Record
from ..support.errors import Refused
from ..support.ids import derive
from . import runs
from .tx import Tx


class Permit(Enum):
    """Which actions an entry may start where it now is."""

    ANY = auto()
    RETRY = auto()  # only one that this message has tried before
    NONE = auto()


class NotInJournal(Refused):
    pass


async def begin(tx: Tx, claimed: Record, wanted: Action, permit: Permit = Permit.ANY) -> tuple[Action, bool]:
    """The action as stored, and whether the intent is now this run's, which must then call the function."""
    record = await runs.may_go_on(tx, claimed)
    action = await tx.get(Action, wanted.id)
    if action and not (action.state in ("failed", "removed") or (action.state == "unknown" and action.idempotent)):
        return action, False
    tried_before = action is not None and action.record_id == record.id and action.state != "removed"
    if permit is Permit.NONE or (permit is Permit.RETRY and not tried_before):
        name = f"{wanted.name} {wanted.key}".rstrip()
        raise NotInJournal(
            f"the handler would start the action {name!r} where its journal has none, or on a yes to other text; its "
            "code or its data has changed since it asked. Nothing was called. A retry asks for consent afresh"
        )
    action = action or replace(wanted, seq=await tx.next_id(), timeline=[], blocked=[])
    if not action.token or action.state == "removed":
        # A shared action's token outlives the store's memory of it, unless an operator has asked for a fresh start.
        action.token = derive("token", action.id, *([record.id] if action.state == "removed" else []))
    action.record_id, action.message_key, action.channel = record.id, record.key, record.channel
    action.idempotent, action.task = wanted.idempotent, wanted.task
    action.enter("started", tx.now)
    record.open_actions.append(action.id)
    tx.put(action)
    tx.put(record)
    return action, True


async def end(tx: Tx, claimed: Record, id: str, state: ActionState, reason: str, result: str | None) -> Action:
    record = await runs.held(tx, claimed)
    action = await tx.need(Action, id)
    action.enter(state, tx.now, reason)
    action.result = result
    record.open_actions.remove(id)
    tx.put(action)
    tx.put(record)
    return action
