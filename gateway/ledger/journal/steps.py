"""Stores a message's steps, and forgets those that must not be replayed."""

from collections.abc import Iterable
from itertools import dropwhile

from msgspec.structs import replace

from ...model.documents import LOOSE, Question, Record, Step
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


async def forget_failures(tx: Tx, record: Record, *, back_to_sleep: bool) -> None:
    """Let the next entry try again whatever has failed, and read afresh whatever nothing has followed.

    This goes back to the latest answer or action that stands, and with `back_to_sleep`, no further than a sleep.
    """
    steps = await load(tx, record)
    waits = ("question", "sleep") if back_to_sleep else ("question",)
    standing = [
        s for s in steps if (s.state != "failed" if s.kind == "action" else s.kind in waits and s.state == "done")
    ]
    since = max((step.position for step in standing), default=-1)
    last_used = max((s.position for s in steps if s.kind == "action" or s.is_wait), default=-1)
    tail = [step for step in steps if step.position > since]
    _loosen(tx, dropwhile(lambda step: step.state != "failed" and step.position <= last_used, tail))


async def forget_path(tx: Tx, record: Record) -> None:
    """Let the next entry take any path."""
    _loosen(tx, await load(tx, record))


def _loosen(tx: Tx, steps: Iterable[Step]) -> None:
    """Take steps out of the journal's order. Finished sleeps and named reads are still recognised, by their marks.

    Actions and replies need no step for that: the action log and the outbox know them.
    """
    for step in steps:
        if step.kind in ("read", "sleep") and step.mark and step.state == "done":
            tx.put(replace(step, strand=LOOSE, node="", optional=True))
        else:
            tx.delete(step)
