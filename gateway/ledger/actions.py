"""The action log behind `run.once`: intent, then outcome."""

from msgspec.structs import replace

from ..model.documents import Action, ActionState, Record
from ..support.ids import derive
from . import runs
from .tx import Tx


async def begin(tx: Tx, claimed: Record, wanted: Action) -> tuple[Action, bool]:
    """The action as stored, and whether the intent is now this run's, which must then call the function."""
    record = await runs.held(tx, claimed)
    action = await tx.get(Action, wanted.id)
    if action is None:
        action = replace(wanted, seq=await tx.next_id(), steps=[], blocked=[])
    elif not (action.state in ("failed", "removed") or (action.state == "unknown" and action.idempotent)):
        return action, False
    if not action.token or action.state == "removed":
        # A shared action's token outlives the store's memory of it, unless an operator has asked for a fresh start.
        action.token = derive("token", action.id, *([record.id] if action.state == "removed" else []))
    action.record_id, action.message_key, action.channel = record.id, record.key, record.channel
    action.idempotent, action.site = wanted.idempotent, wanted.site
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
