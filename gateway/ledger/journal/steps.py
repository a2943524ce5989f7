"""Stores a message's steps, and forgets those that must not be replayed."""

from collections.abc import Iterable
from itertools import dropwhile

from msgspec.structs import replace

from ...model.documents import LOOSE, Action, Question, Record, Step
from ..tx import Tx


async def load(tx: Tx, record: Record) -> list[Step]:
    """The message's steps in order. A question is done while its outcome stands, and must otherwise be asked."""
    steps = sorted(await tx.owned_by(Step, record.id), key=lambda step: step.position) if record.has_steps else []
    asked = await tx.get_many(Question, [step.question for step in steps if step.question])
    standing = {question.id for question in asked if question.has_outcome}
    for step in steps:
        if step.kind == "question":
            step.state = "done" if step.question in standing else "begun"
    return steps


async def save(tx: Tx, record: Record, steps: Iterable[Step], deleted: Iterable[str] = ()) -> None:
    for step in await tx.get_many(Step, [*deleted]):
        tx.delete(step)
    for step in steps:
        tx.put(step)
        if not record.has_steps:
            record.has_steps = True
            tx.put(record)


async def delete_all(tx: Tx, record: Record) -> None:
    """Delete the journal of a message that will not run again. The caller stores the record."""
    for step in await tx.owned_by(Step, record.id) if record.has_steps else ():
        tx.delete(step)
    record.has_steps = False


async def end_sleep(tx: Tx, record: Record) -> None:
    tx.put(replace(await tx.need(Step, record.current_sleep), state="done"))
    record.current_sleep = ""


async def correct(tx: Tx, action: Action) -> None:
    """Give an action's corrected result to the message that ran it."""
    for record in await tx.get_many(Record, [action.record_id]):
        for step in await load(tx, record):
            if (step.kind, step.state, step.mark) == ("action", "done", action.mark) and action.result:
                tx.put(replace(step, value=action.result, file=None))


async def forget_failures(tx: Tx, record: Record, *, back_to_sleep: bool) -> None:
    """Let the next entry try again what has failed, and read afresh what no action or wait has followed.

    A failure stands once an answer or another action has followed it, as when a declined card led to a transfer. With
    `back_to_sleep`, it also stands once a sleep has.
    """
    steps, waits = await load(tx, record), ("question", "sleep") if back_to_sleep else ("question",)
    lasting = [step for step in steps if _may_have_acted(step) or (step.kind in waits and step.state == "done")]
    since = max((step.position for step in lasting), default=0)
    last_used = max((step.position for step in steps if step.kind == "action" or step.is_wait), default=0)
    for step in lasting[-1:]:
        if step.state == "failed":
            tx.put(replace(step, state="begun", error=None))
            last_used = since
    tail = [step for step in steps if step.position > since]
    _loosen(tx, dropwhile(lambda step: step.state != "failed" and step.position <= last_used, tail))


def _may_have_acted(step: Step) -> bool:
    is_not_done = step.error is not None and any(name.endswith(":NotDone") for name in step.error.classes)
    return step.kind == "action" and not is_not_done


async def forget_path(tx: Tx, record: Record) -> None:
    """Let the next entry take any path."""
    _loosen(tx, await load(tx, record))


def _loosen(tx: Tx, steps: Iterable[Step]) -> None:
    """Take steps out of the journal's order. Finished sleeps and named reads are still recognised, by their marks.

    Actions and replies need no step for that: the action log and the outbox know them.
    """
    for step in steps:
        is_skipped_later = step.is_pending and (step.node or step.optional)  # with its finished node or action
        if is_skipped_later or (step.kind in ("read", "sleep") and step.mark and step.state == "done"):
            tx.put(replace(step, strand=LOOSE, node="", optional=True))
        else:
            tx.delete(step)
