"""Rewrites the documents of format 2 or 3 in place, one batch per commit.

`Origin.migration` records the progress, so the work resumes after a crash, and several processes can share it.
"""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from ...ledger.operator.restoration import origin_of
from ...ledger.tx import Tx
from ...model.documents import FORMAT
from ...support.errors import ConfigError
from ..base import START, Store
from . import format2, format3
from .format3 import Old

# A store that an earlier release left halfway from format 2 to 3 has documents of both, and goes through all of these.
_STAGES = [*format3.STAGES, *format2.STAGES, *format3.STAGES]
_FIRST_STAGE = {2: len(format3.STAGES), 3: len(_STAGES) - len(format3.STAGES)}


async def migrate(store: Store, change_layout: Callable[[], Awaitable[object]]) -> None:
    """Convert every document. `change_layout` adds the new tables and indexes, and must be safe to repeat."""
    if (found := await store.stored_format()) in _FIRST_STAGE:
        if await store.has_server() and await store.stored_format() == found:
            raise ConfigError("store: it is of an older format, and an older gateway is serving it; stop that first")
        await store.write(_begin, found)
        await change_layout()
        await store.set_format(FORMAT)
    while place := (await store.view(origin_of)).migration:
        stage, position = place
        olds: list[Old] = []
        if stage == len(_STAGES):
            await format2.hold_outsiders_messages(store)
        while stage < len(_STAGES) and position and not olds:
            olds, position = await store.scan(_STAGES[stage][0], (), position, into=dict)
        await store.write(_convert_batch, place, olds, position)


async def _begin(tx: Tx, found: int) -> None:
    origin = await origin_of(tx)
    tx.put(replace(origin, migration=(0 if origin.migration else _FIRST_STAGE[found], START)))


async def _convert_batch(tx: Tx, place: tuple[int, int], olds: list[Old], position: int) -> None:
    if (origin := await origin_of(tx)).migration != place:  # another process has done this batch
        return
    stage = place[0]
    for old in {old["id"]: old for old in olds}.values():  # a scan of Redis can give one twice
        if _STAGES[stage][1](old):
            await _STAGES[stage][2](tx, dict(old))
    following = (stage, position) if position and stage < len(_STAGES) else (stage + 1, START)
    tx.put(replace(origin, migration=following if stage < len(_STAGES) else None))
