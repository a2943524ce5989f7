"""What has become of a call on an account that serves tools, and for how long a repeat of the call joins it."""

import json
from typing import Any, Literal, NamedTuple

from ...model.documents import Action, CallState, Record
from ...model.key import Key
from ...model.message import Message
from ...model.states import UNFINISHED
from ..consent import showing
from ..tx import Tx
from . import conversations, keys

_NOTICES = {"done": "call_done", "error": "call_answered_with_error", "unknown": "call_in_doubt"}


class CallOutcome(NamedTuple):
    id: int  # of its record
    state: CallState | Literal["queued", "running", "failed", "erased"]
    text: str = ""  # the result's, or else why there is none; empty if the state says it all
    kept: dict[str, Any] = {}  # what its action has stored

    @property
    def is_open(self) -> bool:
        return self.state in ("waiting", "queued", "running")


async def under_key(tx: Tx, key: str) -> CallOutcome:
    record = await tx.newest(key)
    assert record
    if record.state in UNFINISHED:
        return CallOutcome(
            record.id, "waiting" if record.question else "queued" if record.unreachable_since else "running"
        )
    return await _of_finished(tx, record)


async def _of_finished(tx: Tx, record: Record) -> CallOutcome:
    """The action log knows best. Only the history knows why a call was never begun."""
    actions = await tx.owned_by(Action, record.id)
    may_have_lost_one = record.may_have_got_further(tx.rules.restored_at)
    if record.kind == "erased":
        is_unknown = may_have_lost_one or any(action.state == "unknown" for action in actions)
        return CallOutcome(record.id, "unknown" if is_unknown else "erased")
    for action in actions:
        if action.record_id == record.id and action.state == "done":
            stored = json.loads(action.result or "null")
            kept = stored if isinstance(stored, dict) and "call" in stored else {}
            by_hand = "" if stored is None else f"An operator has confirmed that this was done: {action.result}"
            return CallOutcome(record.id, "error" if action.is_error else "done", kept.get("text", by_hand), kept)
        if action.record_id == record.id and action.state in ("started", "unknown"):
            return CallOutcome(record.id, "unknown")
    if may_have_lost_one:
        return CallOutcome(record.id, "unknown")
    # A call that its server did not take is `not_done` in the history, however its message has ended.
    ended_early = record.state == "cancelled" or (record.state == "failed" and bool(actions))
    turns = (await conversations.of(tx, record)).turns
    for call in (call for turn in turns if turn.record_id == record.id for call in turn.calls):
        if call.state in ("refused", "expired", "done") or (call.state == "not_done" and not ended_early):
            return CallOutcome(record.id, call.state, call.result)
    return CallOutcome(record.id, "failed" if record.needs_person else "stopped")


async def end(tx: Tx, record: Record) -> None:
    """Keep a finished call's outcome for a client that comes back late, and tell it to whoever approved the call."""
    keys.reserve(tx, record, tx.rules.history)
    if record.waits and (state := (await _of_finished(tx, record)).state) != "stopped":
        await showing.tell_of_closing(tx, record, "1", _NOTICES.get(state, "call_not_made"))


async def _is_settled(tx: Tx, record: Record) -> bool:
    """Whether a call's outcome is known, and cannot change any more."""
    if record.state in UNFINISHED or record.may_be_carried_on:
        return False
    return (await _of_finished(tx, record)).state != "unknown"


async def note_collected(tx: Tx, id: int) -> None:
    """A client has had the outcome. If that is settled, the same call is a new one after one more TTL.

    A call that has neither asked nor begun anything has nothing to repeat, so the next one is judged afresh.
    """
    record = await tx.get(Record, id)
    if record and await _is_settled(tx, record):
        if record.state == "done" and not (record.waits or await tx.owned_by(Action, id)):
            record.forgotten_at = tx.now
        expires = tx.now + max(0, tx.clock.step) + (await tx.profile(record.channel)).ttl
        if expires < record.expires:
            record.expires = expires
            record.note(tx.now, "collected")
            tx.put(record)


async def id_to_join(tx: Tx, message: Message) -> str:
    """The message id for a call without `again`: that of the latest equal call, which may have had `again`."""
    latest = await tx.find(Record, "session", message.session, 1, newest=True)
    return Key.parse(latest[0].key).message_id if latest else message.id


async def why_not_again(tx: Tx, message: Message, again: str) -> str:
    """Why this message may not repeat the call with this id on purpose. Empty if it may."""
    if await keys.live_record(tx, message.key):  # it is a retry of that second call
        return ""
    match await tx.find(Record, "session", message.session, 1, newest=True):
        case [latest] if str(latest.id) == again:
            if latest.state in UNFINISHED:
                return f"the call {again} is not finished; leave out `again` to get its outcome"
            return "" if await _is_settled(tx, latest) else f"an operator must first deal with the call {again}"
    return "`again` must be the id of your latest call with the same arguments; leave it out"
