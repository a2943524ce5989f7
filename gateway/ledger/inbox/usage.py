"""Counts the tokens of each turn of a model, and holds a message to the day's budgets."""

from datetime import datetime, tzinfo
from typing import NamedTuple

from ...model.documents import Body, Record, Usage
from ...support.errors import AgentError
from ...support.ids import derive
from ..outbox import edits
from ..tx import Tx
from . import endings, session_queue

LEAST_KEPT = 2 * 86400


class Budget(NamedTuple):
    """An agent's tokens for a day. 0 is no limit."""

    agent: str
    zone: tzinfo
    person: int
    total: int


class OverBudget(AgentError):
    """The day's tokens are used up: the sender's own, or else all of the agent's."""

    def __init__(self, budget: Budget, *, is_own: bool) -> None:
        super().__init__(f"{'its sender' if is_own else 'the agent'} has used the day's budget of tokens")
        self.budget, self.is_own = budget, is_own


class Used(NamedTuple):
    """What one turn has used."""

    model: str
    seconds: float
    tokens_in: int
    tokens_out: int
    is_estimate: bool

    def __str__(self) -> str:
        tokens = f"{self.tokens_in:,} tokens in and {self.tokens_out:,} out"
        return f"{self.model} took {self.seconds:.1f} s, with {tokens}{' (estimated)' * self.is_estimate}"


def today(tx: Tx, zone: tzinfo) -> str:
    return datetime.fromtimestamp(tx.now, zone).date().isoformat()


def total_id(day: str, agent: str) -> str:
    return derive("usage", day, agent)


async def _of(tx: Tx, record: Record, budget: Budget) -> tuple[Usage, Usage]:
    """Today's usage of the record's sender, and of the whole agent, each with its present budget."""
    day = today(tx, budget.zone)
    own_id, all_id = derive("usage", day, budget.agent, record.channel, record.sender), total_id(day, budget.agent)
    own = await tx.get(Usage, own_id) or Usage(own_id, day, budget.agent, record.channel, record.sender)
    total = await tx.get(Usage, all_id) or Usage(all_id, day, budget.agent)
    own.budget = 0 if (await tx.profile(record.channel)).only_receives else budget.person  # an event is no person
    total.budget = budget.total
    own.due = total.due = tx.now + max(LEAST_KEPT, tx.rules.audit or tx.rules.history)
    return own, total


async def check(tx: Tx, record: Record, budget: Budget) -> None:
    """Raise `OverBudget` if the message may have no further turn today."""
    own, total = await _of(tx, record, budget)
    if own.is_spent or total.is_spent:
        raise OverBudget(budget, is_own=own.is_spent)


async def count(tx: Tx, claimed: Record, budget: Budget, used: Used) -> bool:
    """Add a turn, even if its run has ended since. Returns True if this turn has used up the total budget."""
    own, total = await _of(tx, claimed, budget)
    was_spent = total.is_spent
    if (record := await tx.get(Record, claimed.id)) and record.kind != "erased":
        own.sender, own.name = record.sender, (await tx.need(Body, record.id)).message.sender_name[:100]
        record.note(tx.now, "turn", str(used))
        tx.put(record)
    else:
        own.sender = own.name = ""
    for usage in own, total:
        usage.turns += 1
        usage.estimated_turns += used.is_estimate
        usage.tokens_in += used.tokens_in
        usage.tokens_out += used.tokens_out
        usage.seconds += used.seconds
        tx.put(usage)
    return total.is_spent and not was_spent


async def end_over_budget(tx: Tx, record: Record, error: OverBudget) -> None:
    """End a message that gets no further turn. It is kept, so an operator can retry it.

    Its sender is told once a day, and whenever work stops midway. Only a message that its own sender's budget has
    stopped before it began needs no operator.
    """
    own, total = await _of(tx, record, error.budget)
    if record.has_steps or not own.is_told:
        await edits.replace_preview(tx, record, await endings.tell(tx, record, "over_budget"))
        own.is_told = True
        tx.put(own)
        tx.put(total)  # its budget may have been lowered since its last turn
    await session_queue.finish(tx, record, "ignored" if error.is_own and not record.has_steps else "failed", str(error))
