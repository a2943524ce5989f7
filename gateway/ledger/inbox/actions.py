"""The log behind `run.once`. An action's intent is stored before its function is called, and its outcome afterwards."""

from msgspec.structs import replace

from ...model.content import FileRef
from ...model.documents import Action, Record, owner_digest
from ...model.message import Message
from ...model.states import EffectState
from ...support.ids import derive
from .. import audit
from ..tx import Tx
from . import runs


def token_of(action: Action, record: Record) -> str:
    """The idempotency token that an action passes to other systems.

    It derives from the action's id, so it stays the same even after the store has forgotten the action. It changes only
    when an operator has freed the business key.
    """
    if action.state == "removed":
        return derive("token", action.id, record.id)
    return action.token or derive("token", action.id)


def owners_for(message: Message) -> list[str]:
    """The digests of the sender's ids, under which the result of a business key is theirs."""
    ids = sorted({message.sender, *message.sender_ids})
    return [owner_digest(message.provider, message.account_id, id) for id in ids]


def is_withheld(action: Action, message: Message, *, shared: bool) -> bool:
    """Whether an action has a result that this sender may not have. It belongs to whoever first got it."""
    if action.is_erased:
        return True
    if shared or action.scope == "message" or action.state != "done" or action.result == "null":
        return False
    # An earlier format may not say who the sender was. The result then belongs to their chat, if it is a direct one.
    chats = [] if message.group else [owner_digest(message.provider, message.account_id, message.session)]
    return {*chats, *owners_for(message)}.isdisjoint(action.owners)


async def look_up(tx: Tx, claimed: Record, id: str) -> Action | None:
    await runs.may_go_on(tx, claimed)
    return await tx.get(Action, id)


def may_start(action: Action | None) -> bool:
    return action is None or action.state in ("failed", "removed") or (action.state == "unknown" and action.idempotent)


async def begin(tx: Tx, record: Record, wanted: Action) -> tuple[Action, bool]:
    """Store the intent to do an action, unless it is done, running or in doubt.

    Returns the stored action, and whether this run must now call its function.
    """
    action = await tx.get(Action, wanted.id)
    if action and not may_start(action):
        return action, False
    action = action or replace(wanted, seq=await tx.next_id(), timeline=[], blocked=[])
    action.token, action.owners, action.is_erased = token_of(action, record), wanted.owners, False
    action.record_id, action.message_key, action.channel = record.id, record.key, record.channel
    action.idempotent, action.task, action.rule = wanted.idempotent, wanted.task, wanted.rule
    await audit.enter(tx, action, "started")
    action.attempts += 1
    record.open_actions.append(action.id)
    tx.put(action)
    tx.put(record)
    return action, True


async def end(
    tx: Tx,
    record: Record,
    id: str,
    state: EffectState,
    reason: str,
    result: str | FileRef | None,
    is_error: bool = False,
) -> Action:
    action = await tx.need(Action, id)
    action.result, action.file = ("null", result) if isinstance(result, FileRef) else (result, None)
    action.is_error = is_error
    await audit.enter(tx, action, state, reason)
    record.open_actions.remove(id)
    tx.put(action)
    tx.put(record)
    return action
