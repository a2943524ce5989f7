"""Migrates format 3, which had no journal, and did not say whose a business key's result is."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote

import msgspec

from ...ledger.inbox import actions
from ...ledger.tx import Tx
from ...model.documents import Action, AuditEntry, Body, Question, Record, ToolKeys, owner_digest
from . import journal, tool_steps

Old = dict[str, Any]
# A kind, a test for the documents that still need converting, and the conversion. Later stages rely on earlier ones.
Stage = tuple[type, Callable[[Old], object], Callable[[Tx, Old], Awaitable[None]]]


def _without(old: Old, *names: str) -> Old:
    return {name: value for name, value in old.items() if name not in names}


def question_of(old: Old) -> Question:
    node = old.get("task", "").removeprefix("(child)")
    return msgspec.convert(_without(old, "task") | {"of_graph": bool(node), "node": node}, Question)


async def _add_question(tx: Tx, old: Old) -> None:
    tx.write(question_of(old))


def _is_old_action(old: Old) -> bool:
    lacks_owner = old.get("scope", "message") != "message" and "owners" not in old
    return "changed_at" in old and ("position" in old or lacks_owner or _is_tool_step(old))


def _is_tool_step(old: Old) -> bool:
    return bool(old.get("idempotent") and not old.get("key") and tool_steps.NAME.fullmatch(old["name"]))


async def add_action(tx: Tx, old: Old) -> None:
    action = msgspec.convert(_without(old, "position"), Action)
    if _is_tool_step(old):
        action.substate = "needless"
    if action.scope == "global" and (action.result or "").startswith('{"call":') and '"person":' in str(action.result):
        tx.put(ToolKeys(action.name, action.channel))  # a tool's result
    if action.scope != "message":
        action.owners = await _owners(tx, action)
        if not action.owners and action.state == "done" and action.result != "null":
            action.result, action.is_erased = None, True
    tx.write(action)


async def _owners(tx: Tx, action: Action) -> list[str]:
    """Whose result an action has, as far as the store still knows. It is nobody's if its sender has been erased."""
    entry = await tx.get(AuditEntry, action.audit_entry) if action.audit_entry else None
    if action.reason == "the message that ran this action was erased" or (entry and entry.erased):
        return []
    if (body := await tx.get(Body, action.record_id)) and (message := body.inbound):
        return actions.owners_for(message) if message.sender or message.text or message.raw else []
    result = msgspec.json.decode(action.result) if action.result and '"person"' in action.result else None
    if isinstance(result, dict) and result.keys() == {"call", "person", "text"}:  # a tool's result named its sender
        return [result["person"]]
    provider, account_id = map(unquote, action.session.split("|")[:2])
    ids = [entry.requester.id, *entry.requester.ids] if entry and entry.requester else [action.session]
    return [owner_digest(provider, account_id, id) for id in dict.fromkeys(ids)]


def _has_old_fields(old: Old) -> bool:
    return bool(old.keys() & {"failures", "finished_sleeps"}) or "steps" in old.get("remote", {})


def _is_old_record(old: Old) -> bool:
    may_run_again = "n" in old and old["s"] not in ("done", "cancelled")
    return "u" in old and "has_steps" not in old and (may_run_again or _has_old_fields(old))


async def _add_record(tx: Tx, old: Old) -> None:
    remote = old.get("remote", {})
    fields = _without(old, "failures", "finished_sleeps") | {"remote": _without(remote, "steps") or None}
    record = msgspec.convert(fields, Record)
    await journal.add(tx, record, old.get("failures", {}), old.get("finished_sleeps", []), remote.get("steps", []))
    # A record with nothing to convert may be of this format, and in use by a replica that has finished migrating.
    if record.has_steps or _has_old_fields(old):
        tx.write(record)


STAGES: list[Stage] = [
    (Question, lambda old: "code" in old and "task" in old, _add_question),
    (Action, _is_old_action, add_action),
    (Record, _is_old_record, _add_record),
]
