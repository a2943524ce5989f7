"""Earlier formats had no audit trail. Their decisions and actions are entered under the times that they happened."""

from msgspec.structs import replace

from ...ledger import audit
from ...ledger.tx import Tx
from ...model.documents import Action, AuditEntry, Body, Question

_ENDINGS = ("answered", "expired", "undelivered")


async def _free_id(tx: Tx, id: int) -> int:
    """The first unused id from `id` on. Ids are times, and events of one commit share a time."""
    while await tx.get(AuditEntry, id):
        id += 1
    return id


async def add_decision(tx: Tx, id: int) -> None:
    question = await tx.need(Question, id)
    endings = [(event.what, event.at) for event in question.timeline if event.what in _ENDINGS]
    ending, at = endings[0] if endings else (question.state, id / 1e6)  # format 1 stored only the time of asking
    if ending not in _ENDINGS or question.audit_entry:
        return
    if decision := question.decision:
        answer = await tx.newest(decision.key) if decision.key else None
        body = await tx.get(Body, answer.id if answer else question.record_id)
        if body and (message := body.inbound) and message.sender == decision.by:
            decision.by_name, decision.by_ids = decision.by_name or message.sender_name, sorted(message.sender_ids)
    await audit.add_decision(tx, question, await _free_id(tx, int(at * 1e6)), at, ending)
    if question.state == "void":
        at = question.timeline[-1].at
        await audit.add_revocation(tx, question, await _free_id(tx, int(at * 1e6)), at, "void", "")
    tx.write(question)


async def add_action(tx: Tx, id: str) -> None:
    """Add an audit entry for an action's latest attempt."""
    action = await tx.need(Action, id)
    if action.idempotent or action.audit_entry:
        return
    at = max((event.at for event in action.timeline if event.what == "started"), default=action.seq / 1e6)
    entry_id = await _free_id(tx, max(action.seq, int(at * 1e6)))
    decided = [q for q in await tx.owned_by(Question, action.record_id) if 0 < q.audit_entry < entry_id]
    attempt = replace(action)
    if action.state == "removed":  # removing the key did not undo the action
        outcomes = [event.what for event in action.timeline if event.what in ("done", "failed", "unknown")]
        attempt.state = "done" if outcomes[-1:] == ["done"] else "failed" if outcomes[-1:] == ["failed"] else "unknown"
        attempt.result, attempt.reason = None, ""
    await audit.add_action(tx, attempt, entry_id, at, decided)
    tx.write(replace(action, audit_entry=entry_id))
