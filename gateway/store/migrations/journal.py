"""Makes a journal for a message of an earlier format.

Those formats kept a message's questions, sleeps and actions, but not their places among the handler's other calls. So
each becomes a loose step, which the next entry recognises by its mark and then stores in its place. A step's position
is the time of its call in microseconds, as a question's id is.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from ...ledger.inbox import actions, conversations
from ...ledger.journal import steps
from ...ledger.tx import Tx
from ...model.documents import LOOSE, WAITS, Action, Body, Event, Question, Record, Step, StoredError
from ...model.message import Message
from ...support.ids import derive
from ...support.jsonio import encode
from . import tool_steps

_BEHIND_A_QUESTION = ("for the sender to answer an earlier question", "behind the sender's open question")


async def add(tx: Tx, record: Record, failures: dict[str, Any], slept: list[str], met: list[dict[str, Any]]) -> None:
    """Store the steps of a message that may run again. The caller stores the record.

    `failures` has its calls that raised `NotDone`, `slept` the marks of its finished sleeps, and `met` what an agent
    over HTTP did in its latest entry.
    """
    if not record.attempts or record.state in ("done", "cancelled") or record.kind == "erased":
        return
    questions, own = await tx.owned_by(Question, record.id), await tx.owned_by(Action, record.id)
    waits = [*_sleeps(record, slept), *_questions(record, questions)]
    calls = [*_failures(failures), *(step for action in own for step in _attempts(record, action))]
    found = [*waits, *tool_steps.convert(tx, _last_between(waits, calls), own, questions)]
    if record.state == "running" and record.remote and record.remote.entry == record.attempts:
        found += await _entry_over_http(tx, record, found, met)
    if record.state == "queued" and record.reason.startswith("retried by"):
        record.retry_entry = record.attempts + 1
    for number, step in enumerate(found):
        step.id, step.record_id = step.id or derive(record.id, "upgraded", number), record.id
    await steps.save(tx, record, found)


def _position(at: float) -> int:
    return int(at * 1e6)


# Waits


def _sleeps(record: Record, slept: list[str]) -> Iterator[Step]:
    """Each sleep is named for how long it lasted, which is at least as long as the handler asked for."""

    def sleep(mark: str, began: float, ended: float, **more: Any) -> Step:
        return Step(
            kind="sleep", strand=LOOSE, mark=mark, name=repr(ended - began + 1), position=_position(began), **more
        )

    events = pairwise(event for event in record.timeline if event.what in ("waiting", "queued"))
    spans = [(began.at, ended.at) for began, ended in events if ended.detail == "the sleep has ended"]
    for mark, span in zip(slept, spans, strict=False):
        yield sleep(mark, *span, state="done")
    mark, record.current_sleep = record.current_sleep, ""
    if record.substate == "asleep" and record.due:
        record.current_sleep = derive(record.id, "upgraded sleep")
        yield sleep(mark, record.changed_at, record.due, id=record.current_sleep)


def _questions(record: Record, questions: list[Question]) -> Iterator[Step]:
    for asked in (question for question in questions if not question.is_dropped):
        is_passed = asked.of_graph and asked.entry != record.attempts  # its node may have finished
        yield Step(
            kind="question", strand=LOOSE, mark=asked.step, question=asked.id, position=asked.id, optional=is_passed
        )
    for waited in [event for event in record.timeline if event.what == "waiting"][-1:]:
        if waited.detail in _BEHIND_A_QUESTION:  # a failure before the question that it has yet to ask must stand
            yield Step(kind="question", strand=LOOSE, position=_position(waited.at), optional=True)


# Actions. Their steps are optional, since any of them may have been inside another action.


def _action(mark: str, position: int, error: StoredError | None = None) -> Step:
    step = Step(kind="action", strand=LOOSE, optional=True, mark=mark, position=position, error=error)
    step.state = "failed" if error else "begun"
    return step


def _with_result(step: Step, action: Action) -> Step:
    if action.state == "done" and action.result is not None:
        step.state, step.value, step.file, step.error = "done", action.result, action.file, None
        step.sources = [action.id] * (action.scope != "message")
    return step


def _failures(failures: dict[str, Any]) -> Iterator[Step]:
    """Only these tell of a failure under a business key that another message has tried since."""
    for call, failure in failures.items():
        yield _action(call.partition(" ")[0], failure["seq"], _not_done(failure["reason"]))


def _attempts(record: Record, action: Action) -> Iterator[Step]:
    """The message's attempts at an action, of which it has made the latest."""
    events = [event for event in action.timeline if event.what in ("started", "done", "failed", "unknown")]
    attempts = [
        _action(action.mark, _position(began.at), _error_of(action, ended) if ended else None)
        for began, ended in pairwise([*events, None])
        if began and began.what == "started" and _was_running(record, began.at)
    ]
    *earlier, latest = attempts or [_action(action.mark, action.seq)]
    if action.idempotent and not action.key and tool_steps.NAME.fullmatch(action.name):
        earlier, latest.kind, latest.mark = [], "read", re.sub(r"^(\S+) error ", r"\1 result ", action.name)
    yield from (step for step in earlier if step.error)
    yield _with_result(latest, action)


def _was_running(record: Record, at: float) -> bool:
    changes = [event for event in record.timeline if event.what in ("running", "waiting", "failed", "interrupted")]
    return [event.what for event in changes if event.at <= at][-1:] == ["running"]


def _error_of(action: Action, ended: Event) -> StoredError | None:
    """The error that an attempt gave the handler, if any. Of its class, only the name was stored."""
    if ended.what == "failed" or (action.idempotent and ended.detail == "the agent reported this action as unknown"):
        return _not_done(ended.detail)
    if ended.what != "unknown" or not action.idempotent:
        return None
    if raised := re.search(r" raised (\w+)$", ended.detail):
        return StoredError([f":{raised[1]}"], ended.detail, [ended.detail])
    return StoredError(["builtins:TimeoutError"]) if " timed out " in ended.detail else None


def _not_done(reason: str) -> StoredError:
    name, _, text = reason.partition(": ")
    name, text = (name, text) if name.isidentifier() else ("NotDone", reason)
    return StoredError([*dict.fromkeys([f":{name}", ":NotDone"])], text, [text] * bool(text))


def _last_between(waits: list[Step], calls: list[Step]) -> list[Step]:
    """Of each action, the last attempt between any two waits. The handler went on from the outcome of that one."""
    bounds = sorted(step.position for step in waits)
    in_order = sorted(calls, key=lambda step: step.position)
    return [*{(step.mark, bisect(bounds, step.position)): step for step in in_order}.values()]


# An entry that an agent over HTTP is in the middle of


async def _entry_over_http(tx: Tx, record: Record, found: list[Step], met: list[dict[str, Any]]) -> list[Step]:
    """Put the waits that the entry has passed in their places, and return steps for its calls that `found` lacks.

    The entry goes on from here, so no later one can add what came before.
    """
    message, by_id = (await tx.need(Body, record.id)).whole(), {step.question or step.mark: step for step in found}
    for mark in by_id.keys() & record.open_actions:
        by_id[mark].entry = record.attempts
    more, waits, position = [], 0, 0
    for call in met:
        position += 1
        if wait := by_id.get(call.get("question") or call.get("sleep") or -1):
            wait.strand, wait.entry, waits, position = WAITS, record.attempts, waits + 1, wait.position
        elif said := call.get("said"):
            more.append(replace(_reply(said, waits), position=position, entry=record.attempts))
        elif (id := call.get("action") or call.get("deed")) and id not in by_id:  # another message's business key
            for action in await tx.get_many(Action, [id]):
                if not actions.is_withheld(action, message, shared=False):
                    more.append(_with_result(_action(id, position), action))
    history = await _history(tx, record, message)
    return [*more, *(replace(history, strand=_strand(number, "history")) for number in {0, waits})]


def _strand(waits: int, kind: str, name: str = "") -> str:
    """As `RemoteJournal.place` names it."""
    return f"~{waits} {derive(kind, name, '')}"


def _reply(said: dict[str, Any], waits: int) -> Step:
    mark, value = said["step"], encode(said).decode()
    step = Step(kind="reply", strand=_strand(waits, "reply", mark), name=mark, mark=mark, state="done", value=value)
    return replace(step, optional=said.get("in_action", False))


async def _history(tx: Tx, record: Record, message: Message) -> Step:
    """What the agent got if it asked for the history, which was not noted."""
    past = await conversations.past(tx, record, message)
    sources = [record.history_id, *(sent.id for sent in past.sent)] if past.turns else []
    return Step(kind="history", optional=True, state="done", value=encode(past.messages()).decode(), sources=sources)
