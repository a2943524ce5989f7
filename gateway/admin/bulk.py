"""Keeps a command to what the operator was shown: nothing that has changed since, and nothing of another list."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ..ledger.operator import effects
from ..ledger.tx import Tx
from ..model.documents import Action, Record
from ..support.errors import Refused
from . import retries
from .views import changes_of


def as_seen(ids: Iterable[str], seen: Mapping[str, int]) -> list[str]:
    """Write each id with its count of changes, as `ID@CHANGES`."""
    return [f"{id}@{seen[id]}" for id in ids]


def read_seen(name: str) -> tuple[str, int]:
    """The id and the count of changes in `ID@CHANGES`. A bare id has the count 0, which is not checked."""
    found = re.fullmatch(r"([0-9a-f]+)@([0-9]{1,9})", name)
    return (found[1], int(found[2])) if found else (name, 0)


async def check_unchanged(tx: Tx, id: int, seen: int) -> None:
    if seen and changes_of(record := await effects.find(tx, Record, id)) != seen:
        state = record.state + " and dismissed" * (record.substate == "dismissed")
        raise Refused(
            f"this message has changed since it was shown, and is now {state}; nothing was done, so look again"
        )


async def _is_behind_action(tx: Tx, record: Record) -> bool:
    return any(action.needs_person for action in await tx.get_many(Action, record.blocked_on))


async def kinds_to_dismiss(tx: Tx, records: Sequence[Record]) -> dict[int, str]:
    """Like `retries.kinds`. A message is left out if it is listed through its unknown action."""
    return {record.id: "blocked" if await _is_behind_action(tx, record) else "" for record in records}


async def check_dismissable(tx: Tx, id: int) -> None:
    if await _is_behind_action(tx, await effects.find(tx, Record, id)):
        raise Refused(f"the message has {retries.NEVER['blocked']}")
