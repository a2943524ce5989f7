"""The audit trail: who decided, what was done, and what operators changed.

Each entry is written in the transaction that makes the change, so a crash can neither lose an entry nor double it.
An entry copies all that it shows, since it may be kept for longer than its message.
"""

import json
from collections.abc import Awaitable, Callable, Coroutine
from datetime import UTC, datetime
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from ..model.address import plain_id
from ..model.documents import (
    PURGE,
    Action,
    AuditEntry,
    Body,
    EarlierDecision,
    Operator,
    Party,
    Question,
    Record,
    StoredReply,
)
from ..model.message import Message
from ..model.states import EffectState
from ..support.jsonio import readable
from .tx import Tx

P = ParamSpec("P")
R = TypeVar("R")
Id = TypeVar("Id", int, str)

_KEPT_WITH_A_CALL = {"is_error", "whole", "file"}  # what the action of an MCP tool stores for the gateway's own use


def party_of(message: Message) -> Party:
    return Party(message.provider, message.sender, message.sender_name, sorted(message.sender_ids))


async def _add_message(tx: Tx, entry: AuditEntry, record_id: int) -> AuditEntry:
    """Tie an entry to its message and to that message's sender.

    A message's key can hold the sender's id. So the two are copied together, and an erasure finds and removes both.
    """
    entry.record_id = record_id
    record, body = await tx.get(Record, record_id), await tx.get(Body, record_id)
    if record and record.kind == "erased":
        entry.erased = True
    elif record and body:
        entry.message_key = record.key
        if message := body.inbound:
            entry.requester = party_of(message)
    return entry


def _put(tx: Tx, entry: AuditEntry) -> None:
    tx.put(entry.without_requester() if entry.erased else entry)


# Decisions


def _decider(question: Question) -> Party | None:
    if not (question.decision and (decision := question.decision).by):
        return None
    provider = (decision.key or question.session).partition("|")[0]
    return Party(provider, decision.by, decision.by_name, sorted({plain_id(decision.by), *decision.by_ids}))


def _outcome(question: Question, ending: str) -> str:
    if question.decision is None:
        return ending
    if not question.approval:
        return "answered"
    return "approved" if question.granted else "refused" if question.refused else "unanswered"


def _as_earlier(question: Question) -> EarlierDecision:
    return EarlierDecision(question.audit_entry, _outcome(question, "unanswered"), _decider(question))


def _decision_entry(question: Question, id: int, at: float, outcome: str) -> AuditEntry:
    name = "approval" if question.approval else "question"
    return AuditEntry(id=id, at=at, kind="decision", name=name, outcome=outcome, decider=_decider(question))


async def add_decision(tx: Tx, question: Question, id: int, at: float, ending: str) -> None:
    """Record how a question ended: `answered`, `expired` or `undelivered`. The caller stores the question."""
    entry = _decision_entry(question, id, at, _outcome(question, ending))
    parts = await tx.get_many(StoredReply, question.context + question.parts)
    shown = [part.summary for part in parts if question.decision or part.state not in ("queued", "failed")]
    entry.shown = "\n\n".join(filter(None, [*shown, " / ".join(question.choices) if shown else ""]))
    entry.answer = question.decision.text if question.decision else ""
    provider = question.session.partition("|")[0]
    entry.asked = [Party(provider, person, ids=[plain_id(person)]) for person in question.by]
    question.audit_entry = id
    _put(tx, await _add_message(tx, entry, question.record_id))


async def extend_answer(tx: Tx, question: Question) -> None:
    """Give a decision's entry the whole of an answer that has come in pieces."""
    if question.decision and (entry := await tx.get(AuditEntry, question.audit_entry)):
        entry.answer = question.decision.text
        _put(tx, entry)


async def add_revocation(tx: Tx, question: Question, id: int, at: float, outcome: str, reason: str) -> None:
    """Record that an answer no longer counts. The answer's own entry is left as it is."""
    if question.decision and question.audit_entry:
        entry = _decision_entry(question, id, at, outcome)
        entry.earlier, entry.reason = [_as_earlier(question)], reason
        _put(tx, await _add_message(tx, entry, question.record_id))


# Actions


async def enter(tx: Tx, action: Action, state: EffectState, reason: str = "") -> None:
    """Change an action's state. Set its result first, and store the action afterwards.

    Each attempt has one entry, which follows the attempt to its outcome. An idempotent action has one only if it
    follows a decision.
    """
    action.enter(state, tx.now, reason)
    if state == "started":
        action.audit_entry = 0
        has_asked = (await tx.need(Record, action.record_id)).waits
        decided = [q for q in await tx.owned_by(Question, action.record_id) if q.has_outcome] if has_asked else []
        if decided or not action.idempotent:
            await add_action(tx, action, await tx.next_id(), tx.now, decided)
    elif state != "removed" and (entry := await _entry_of(tx, action)):  # freeing a key undoes nothing
        _put(tx, _with_outcome(entry, action))


async def add_action(tx: Tx, action: Action, id: int, at: float, decided: list[Question]) -> None:
    """Record an attempt, with `decided`: the questions of its message that had an outcome when it began.

    All of them are listed, since only the handler knows which answer an action rests on.
    """
    entry = AuditEntry(id=id, at=at, kind="action", name=action.name, key=action.key, scope=action.scope)
    entry.earlier, entry.rule = [_as_earlier(question) for question in decided], action.rule
    action.audit_entry = id
    _put(tx, _with_outcome(await _add_message(tx, entry, action.record_id), action))


async def _entry_of(tx: Tx, action: Action) -> AuditEntry | None:
    return await tx.get(AuditEntry, action.audit_entry) if action.audit_entry else None


def _with_outcome(entry: AuditEntry, action: Action) -> AuditEntry:
    entry.outcome, entry.reason, entry.result = action.state, action.reason, result_of(action)
    return entry


def result_of(action: Action) -> str:
    """The action's result as readable JSON. Empty unless the action is done and its result was stored."""
    if action.state != "done" or action.result is None:
        return ""
    match {"file": action.file.name} if action.file else json.loads(action.result):
        case {"call": str(id), "text": str(text), **more} if len(id) == 32 and more.keys() <= _KEPT_WITH_A_CALL:
            return readable(text)
        case result:
            return readable(result)


# Hand-overs


async def add_handover(tx: Tx, record_id: int, outcome: str, who: Party | Operator | None, reason: str) -> int:
    """Record that a conversation has changed hands. Returns the entry's id."""
    entry = AuditEntry(id=await tx.next_id(), at=tx.now, kind="handover", name="conversation", outcome=outcome)
    entry.decider, entry.operator = (None, who) if isinstance(who, Operator) else (who, None)
    entry.reason = reason
    _put(tx, await _add_message(tx, entry, record_id))
    return entry.id


# Operators' changes


def _as_text(value: object) -> str:
    return "" if value is None else readable(value)


def change_entry(id: int, at: float, command: str, who: Operator, old: object, new: object) -> AuditEntry:
    old, new = _as_text(old), _as_text(new)
    return AuditEntry(id=id, at=at, kind="change", name=command, outcome="done", operator=who, old=old, new=new)


async def begin_change(tx: Tx, command: str, who: Operator, subject: str = "", old: object = None) -> int:
    """Record a command that takes several transactions. If it is cut short, its entry stays `started`."""
    entry = change_entry(await tx.next_id(), tx.now, command, who, old, None)
    entry.outcome, entry.subject = "started", subject
    tx.put(entry)
    return entry.id


async def finish_change(tx: Tx, entry_id: int, new: object = None) -> None:
    if entry := await tx.get(AuditEntry, entry_id):
        entry.outcome, entry.new = "done", _as_text(new)
        tx.put(entry)


def recorded(
    command: Callable[Concatenate[Tx, Id, Operator, P], Awaitable[R]],
) -> Callable[Concatenate[Tx, Id, Operator, P], Coroutine[Any, Any, R]]:
    """Marks an operator's command on a message, an action or a reply. Each call is recorded under its name."""

    @wraps(command)
    async def run(tx: Tx, id: Id, who: Operator, *args: P.args, **kwargs: P.kwargs) -> R:
        before = await _find(tx, id)
        result = await command(tx, id, who, *args, **kwargs)
        after = await _find(tx, id)
        assert before and after  # or the command would have refused
        await _add_change(tx, command.__name__, who, before, after)
        return result

    return run  # type: ignore[return-value]  # its arguments have names, which `Concatenate` cannot say


async def _find(tx: Tx, id: int | str) -> Record | Action | StoredReply | None:
    return (
        await tx.get(Record, id) if isinstance(id, int) else await tx.get(StoredReply, id) or await tx.get(Action, id)
    )


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")


def _values(item: Record | Action | StoredReply) -> dict[str, Any]:
    """The values that an operator's command can change, for the audit entry's before and after."""
    values: dict[str, Any] = {"state": item.state, "dismissed": item.substate == "dismissed"}
    if isinstance(item, Record):
        values |= {"stopping": bool(item.stopping), "key_expires": timestamp(item.expires)}
    elif isinstance(item, Action) and (result := result_of(item)):
        values["result"] = json.loads(result)
    return values


async def _add_change(
    tx: Tx, command: str, who: Operator, before: Record | Action | StoredReply, after: Record | Action | StoredReply
) -> None:
    old, new = _values(before), _values(after)
    for name in (old.keys() & new.keys()) - {"state", "result"}:
        if old[name] == new[name]:
            del old[name], new[name]
    entry = change_entry(await tx.next_id(), tx.now, command, who, old, new)
    await _add_message(tx, entry, after.id if isinstance(after, Record) else after.record_id)
    entry.subject = "message" if isinstance(after, Record) else "reply"
    if isinstance(after, Action):
        entry.subject, entry.key, entry.scope = f"action {after.name}", after.key, after.scope
        if attempt := await _entry_of(tx, after):  # a business key outlasts its message
            entry.requester, entry.message_key, entry.erased = attempt.requester, attempt.message_key, attempt.erased
    _put(tx, entry)


async def purge(tx: Tx, limit: int) -> bool:
    """Delete the entries that are older than `audit` now allows. True if there may be more."""
    oldest_kept = tx.now - (tx.rules.audit or tx.rules.history)
    if tx.now + await tx.next_due(AuditEntry, PURGE) >= oldest_kept:
        return False
    spent = [entry for entry in await tx.due(AuditEntry, PURGE, limit) if entry.at < oldest_kept]
    for entry in spent:
        tx.delete(entry)
    return len(spent) == limit
