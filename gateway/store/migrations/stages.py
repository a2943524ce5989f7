"""Rewrites the documents of format 2 or 3 in place, one batch per commit.

`Origin.migration` records the progress, so the work resumes after a crash, and several processes can share it.
"""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from ...ledger.tx import Tx, origin_of
from ...model.documents import FORMAT
from ...support.errors import ConfigError
from ..base import START, Store
from . import format2, format3
from .format3 import Old

# The number of the first stage for each format. Release 0.3.0 also counted from 0 when it migrated format 2.
_FROM_2, _FROM_3 = 0, 100
_STAGES = dict([*enumerate(format2.STAGES, _FROM_2), *enumerate(format3.STAGES, _FROM_3)])


async def migrate(store: Store, change_layout: Callable[[], Awaitable[object]]) -> None:
    """Convert every document. `change_layout` adds the new tables and indexes, and must be safe to repeat."""
    if (found := await store.stored_format()) in (2, 3):
        if await store.has_server() and await store.stored_format() == found:
            raise ConfigError("store: it is of an older format, and an older gateway is serving it; stop that first")
        await store.write(_begin, found)
        await change_layout()
        await store.set_format(FORMAT)
    while place := (await store.view(origin_of)).migration:
        stage, position = place
        olds: list[Old] = []
        if stage == _FROM_2 + len(format2.STAGES):
            await format2.hold_outsiders_messages(store)
        while stage in _STAGES and position and not olds:
            kind, is_old, _ = _STAGES[stage]
            batch, position = await store.scan(kind, (), position, into=dict)
            olds = [*filter(is_old, batch)]
        await store.write(_convert_batch, place, olds, position)


async def _begin(tx: Tx, found: int) -> None:
    """A store that 0.3.0 left halfway says that it is of format 3, and starts over from format 2."""
    origin = await origin_of(tx)
    has_format_2 = found == 2 or (origin.migration is not None and origin.migration[0] < _FROM_3)
    tx.put(replace(origin, migration=(_FROM_2 if has_format_2 else _FROM_3, START)))


async def _convert_batch(tx: Tx, place: tuple[int, int], olds: list[Old], position: int) -> None:
    if (origin := await origin_of(tx)).migration != place:  # another process has done this batch
        return
    stage = place[0]
    for old in {old["id"]: old for old in olds}.values():  # a scan of Redis can give one twice
        await _STAGES[stage][2](tx, dict(old))
    following = (stage, position) if position else (stage + 1, START)
    tx.put(replace(origin, migration=following if stage in _STAGES else None))
