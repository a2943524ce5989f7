"""Migrates format 3, which had no journal.

It kept a message's questions, sleeps and failures, but not their places among the handler's other calls. So each
becomes a loose step, which the next entry recognises by its mark and then stores in its place.
"""

import re
from collections.abc import Awaitable, Callable, Iterator
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

import msgspec

from ...ledger.inbox import actions
from ...ledger.journal import steps
from ...ledger.tx import Tx
from ...model.documents import LOOSE, Action, AuditEntry, Body, Event, Question, Record, Step, StoredError, owner_digest
from ...support.ids import derive
from ...support.jsonio import encode

Old = dict[str, Any]
# A kind, a test for the documents that still need converting, and the conversion. Later stages rely on earlier ones.
Stage = tuple[type, Callable[[Old], object], Callable[[Tx, Old], Awaitable[None]]]

_TOOL_STEP = re.compile(r"\d+ model|\d+\.\d+ (read|check|result|error) .+")  # the `openai` agent kept these as actions
_ERASED = "the message that ran this action was erased"


def question_of(old: Old) -> Question:
    of_graph = old.get("task", "") not in ("", "(child)")
    return msgspec.convert({name: old[name] for name in old if name != "task"} | {"of_graph": of_graph}, Question)


async def add_question(tx: Tx, old: Old) -> None:
    tx.write(question_of(old))


def is_old_action(old: Old) -> bool:
    has_business_key = old.get("scope", "message") != "message" and "owners" not in old
    return "changed_at" in old and ("position" in old or has_business_key or _is_tool_step(old))


def _is_tool_step(old: Old) -> bool:
    return bool(old.get("idempotent") and not old.get("key") and _TOOL_STEP.fullmatch(old["name"]))


async def add_action(tx: Tx, old: Old) -> None:
    action = msgspec.convert({name: old[name] for name in old if name != "position"}, Action)
    action.substate = "needless" if _is_tool_step(old) else action.substate
    await give_owner(tx, action)


async def give_owner(tx: Tx, action: Action) -> None:
    """Store an action with the sender whose result it has, as far as the store still knows them."""
    if action.scope != "message" and not action.owners:
        if action.reason != _ERASED:
            action.owners = await _owners(tx, action)
        elif action.state == "done" and action.result != "null":
            action.result, action.is_erased = None, True
    tx.write(action)


async def _owners(tx: Tx, action: Action) -> list[str]:
    if (body := await tx.get(Body, action.record_id)) and body.inbound:
        return actions.owners_for(body.inbound)
    result = msgspec.json.decode(action.result) if action.result and '"person"' in action.result else None
    if isinstance(result, dict) and result.keys() == {"call", "person", "text"}:  # a tool's result named its sender
        return [result["person"]]
    entry = await tx.get(AuditEntry, action.audit_entry) if action.audit_entry else None
    provider, account_id = map(unquote, action.session.split("|")[:2])
    ids = [entry.requester.id, *entry.requester.ids] if entry and entry.requester else [action.session]
    return [owner_digest(provider, account_id, id) for id in dict.fromkeys(ids)]


def is_old_record(old: Old) -> bool:
    has_old_fields = old.keys() & {"failures", "finished_sleeps"} or "steps" in old.get("remote", {})
    may_run_again = old.get("n") and old["s"] not in ("done", "cancelled")
    return "u" in old and not old.get("has_steps") and bool(has_old_fields or may_run_again)


async def add_record(tx: Tx, old: Old) -> None:
    failures, slept = old.pop("failures", {}), old.pop("finished_sleeps", [])
    remote = dict(old.pop("remote", None) or {})
    met = remote.pop("steps", [])
    record = msgspec.convert(old | {"remote": remote or None}, Record)
    await add_journal(tx, record, failures, slept, met)


async def add_journal(tx: Tx, record: Record, failures: Old, slept: list[str], met: list[Old]) -> None:
    """Store a record with its journal. `met` is what an agent over HTTP has done so far in the present entry."""
    if record.attempts and record.state not in ("done", "cancelled") and record.kind != "erased":
        owned = await tx.owned_by(Action, record.id)
        found = [*_sleeps(record, slept), *_questions(await tx.owned_by(Question, record.id))]
        last_wait = max((step.position for step in found), default=0)
        known = [*_failures(record, failures)]
        latest = [_step_of(action, last_wait) for action in owned]
        found += [*known, *(s for s in latest if s.state != "failed" or s.mark not in {k.mark for k in known})]
        found += _replies_over_http(met, max((step.position for step in found), default=0))
        is_met = {*record.open_actions, *(step.get("sleep") or step.get("question") for step in met)} - {None}
        for number, step in enumerate(found):
            step.id, step.record_id = step.id or derive(record.id, "upgraded", number), record.id
            if record.remote and (step.kind == "reply" or (step.question or step.mark) in is_met):
                step.entry = record.attempts if step.state != "failed" else 0
        await steps.save(tx, record, found)
    tx.write(record)


def _microseconds(at: float) -> int:
    return int(at * 1e6)


def _sleeps(record: Record, slept: list[str]) -> Iterator[Step]:
    """Each sleep is named for how long it lasted, which is at least as long as the handler asked for."""
    spans = [(began.at, ended.at) for began, ended in _waits(record) if ended.detail == "the sleep has ended"]
    for mark, (began, ended) in zip(slept, spans, strict=False):
        yield Step(
            kind="sleep",
            strand=LOOSE,
            mark=mark,
            name=repr(ended - began + 1),
            position=_microseconds(began),
            state="done",
        )
    mark, record.current_sleep = record.current_sleep, ""
    if record.substate == "asleep" and record.due:
        record.current_sleep, length = derive(record.id, "upgraded sleep"), record.due - record.changed_at + 1
        position = _microseconds(record.changed_at)
        yield Step(id=record.current_sleep, kind="sleep", strand=LOOSE, mark=mark, name=repr(length), position=position)


def _waits(record: Record) -> Iterator[tuple[Event, Event]]:
    return pairwise(event for event in record.timeline if event.what in ("waiting", "queued"))


def _questions(questions: list[Question]) -> Iterator[Step]:
    for asked in (question for question in questions if not question.is_dropped):
        yield Step(
            kind="question",
            strand=LOOSE,
            mark=asked.step,
            question=asked.id,
            position=asked.id,
            optional=asked.of_graph,
        )


def _failures(record: Record, failures: Old) -> Iterator[Step]:
    for call, failure in failures.items():
        if failure["waits"] < record.waits:
            error, mark = _error_of(failure["reason"], "NotDone"), call.partition(" ")[0]
            yield Step(
                kind="action",
                strand=LOOSE,
                optional=True,
                mark=mark,
                position=failure["seq"],
                state="failed",
                error=error,
            )


def _step_of(action: Action, last_wait: int) -> Step:
    """An action's latest attempt as a step. It is optional, since it may have been inside another action."""
    position = max(action.seq, action.audit_entry, _microseconds(action.changed_at))
    step = Step(kind="action", strand=LOOSE, optional=True, mark=action.id + action.task, position=position)
    if action.substate == "needless":
        step.kind, step.mark = "read", re.sub(r"^(\S+) error ", r"\1 result ", action.name)
    has_failed = action.state == "failed" or (action.state == "unknown" and action.idempotent)
    if action.state == "done" and action.result is not None:
        step.state, step.value, step.file = "done", action.result, action.file
    elif has_failed and position <= last_wait and step.kind == "action":
        raised = "NotDone" if action.state == "failed" else action.reason.rpartition(" ")[2]
        step.state, step.error = "failed", _error_of(action.reason, raised)
    return step


def _error_of(reason: str, raised: str) -> StoredError:
    """Only the name of the error's class was stored, and not its module."""
    text = reason.removeprefix("NotDone").removeprefix(": ")
    return StoredError([f":{raised}"], text, [text])


def _replies_over_http(met: list[Old], position: int) -> Iterator[Step]:
    """The replies that the agent's next question covers, in the form that `RemoteJournal` gives them."""
    waits = 0
    for number, step in enumerate(met, position + 1):
        waits += bool(step.get("question") or step.get("sleep"))
        if (said := step.get("said")) and not any(later.get("question") for later in met[number - position :]):
            strand, mark = f"~{waits} {derive('reply', said['step'], '')}", said["step"]
            value = encode(said).decode()
            yield Step(kind="reply", strand=strand, name=mark, mark=mark, position=number, state="done", value=value)


STAGES: list[Stage] = [
    (Question, lambda old: "code" in old and "task" in old, add_question),
    (Action, is_old_action, add_action),
    (Record, is_old_record, add_record),
]
