"""Stores a message's steps, and forgets those that must not be replayed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...model.documents import LOOSE, Action, Question, Record, Step, StoredReply
from ..tx import Tx
from . import retry


class Earlier(NamedTuple):
    """What a message's earlier entries have left."""

    steps: list[Step]
    replies: list[StoredReply]
    questions: list[Question]


async def load_earlier(tx: Tx, records: Sequence[Record]) -> dict[int, Earlier]:
    """Read what earlier entries have left, for all of these records at once."""
    found = {record.id: Earlier([], [], []) for record in records}
    for step in await tx.owned_by(Step, *(record.id for record in records if record.has_steps)):
        found[step.record_id].steps.append(step)
    for reply in await tx.owned_by(StoredReply, *found):
        found[reply.record_id].replies.append(reply)
    for question in await tx.owned_by(Question, *found):
        found[question.record_id].questions.append(question)
    return {id: one._replace(steps=_in_order(one.steps, one.questions)) for id, one in found.items()}


async def load(tx: Tx, record: Record) -> list[Step]:
    steps = await tx.owned_by(Step, record.id) if record.has_steps else []
    return _in_order(steps, await tx.get_many(Question, [step.question for step in steps if step.question]))


def _in_order(steps: list[Step], asked: list[Question]) -> list[Step]:
    """Put a message's steps in order. A question is done while its outcome stands, and must otherwise be asked."""
    steps = sorted(steps, key=lambda step: step.position)
    standing = {question.id for question in asked if question.has_outcome}
    for step in steps:
        if step.kind == "question":
            step.state = "done" if step.question in standing else "begun"
    # An upgrade's steps that no entry has met yet come after whatever was stored on the way to them.
    upgraded = [step for step in steps if step.strand == LOOSE and not step.entry]
    if not all(step.optional for step in upgraded):
        for position, step in enumerate(upgraded, steps[-1].position + 1):
            step.position = position
    return sorted(steps, key=lambda step: step.position)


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


async def forget_failures(tx: Tx, record: Record, *, past_sleeps: bool) -> None:
    """Let the next entry try again what has failed, and read afresh what nothing rests on."""
    for step in retry.to_forget(await load(tx, record), past_sleeps=past_sleeps):
        if retry.may_have_acted(step):  # it keeps its place, so that a failure before it still stands
            tx.put(replace(step, state="begun", error=None, optional=False))
        elif step.kind == "state.get":
            tx.delete(step)
        else:
            _loosen(tx, step)


async def forget_path(tx: Tx, record: Record) -> None:
    """Let the next entry take any path. What has been read of `state` since the latest wait is read afresh."""
    steps = await load(tx, record)
    waited = max((step.position for step in steps if step.is_wait), default=0)
    for step in steps:
        tx.delete(step) if step.kind == "state.get" and step.position > waited else _loosen(tx, step)


def _loosen(tx: Tx, step: Step) -> None:
    """Take a step out of the journal's order. If it is done and has a mark, it is still recognised by that.

    The action log and the outbox know the actions and replies, questions are asked anew, and a date is waited for anew.
    """
    has_mark = (
        step.kind in ("state.get", "state.set")
        or (step.kind == "read" and step.mark)
        or (step.kind == "sleep" and step.name)
    )
    will_be_made_again = step.is_pending and not (step.node or step.optional)  # unlike a finished node's or action's
    if has_mark and step.state == "done" and not will_be_made_again:
        tx.put(replace(step, strand=LOOSE, node="", optional=True))
    else:
        tx.delete(step)
