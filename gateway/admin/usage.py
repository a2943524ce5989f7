"""What the models have used, by day, account or person."""

from collections import defaultdict
from datetime import tzinfo
from typing import Literal

from ..ledger.inbox import usage
from ..ledger.tx import Tx
from ..model.documents import Usage
from ..store.base import Store
from .views import View

Grouping = Literal["day", "account", "person"]
_SUMS = ("turns", "estimated_turns", "tokens_in", "tokens_out", "seconds")


async def read(store: Store, day: str = "") -> list[Usage]:
    """The counts of one day, or of all. A scan of Redis can give one twice."""
    needles = [f'"day":"{day}"'.encode()] if day else []
    return [*{one.id: one async for one in store.every(Usage, needles)}.values()]


def rows(counts: list[Usage], by: Grouping) -> list[View]:
    """One row for each day, or for each account or person of a day. The latest day and the most tokens come first."""
    groups: dict[tuple[str, ...], list[Usage]] = defaultdict(list)
    for one in counts:
        is_total = not one.channel
        if is_total == (by == "day"):
            groups[one.day, one.channel, (one.sender or one.id) if by == "person" else ""].append(one)
    found = [_row(group, by) for group in groups.values()]
    return sorted(found, key=lambda row: (row["day"], row["tokens_in"] + row["tokens_out"]), reverse=True)


def _row(group: list[Usage], by: Grouping) -> View:
    first = group[0]
    row: View = {"day": first.day, **({} if by == "day" else {"account": first.channel})}
    row |= {"sender": first.sender, "sender_name": first.name} if by == "person" else {}
    row |= {name: round(sum(getattr(one, name) for one in group), 1) for name in _SUMS}
    budget = first.budget if by != "account" and len(group) == 1 else 0  # several agents have one each
    return row | {"budget": budget or None, "budget_spent": by != "account" and any(one.is_spent for one in group)}


async def spent_today(store: Store, agents: list[str], zone: tzinfo) -> list[Usage]:
    """The usage of those agents whose total budget is used up."""

    async def totals(tx: Tx) -> list[Usage]:
        return await tx.get_many(Usage, [usage.total_id(usage.today(tx, zone), agent) for agent in agents])

    return [total for total in await store.view(totals) if total.is_spent] if agents else []
