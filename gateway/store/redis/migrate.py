"""The keys of earlier formats. Format 1's are moved a batch to a commit.

While the key `migrating` exists, some are left.
"""

from ...ledger.tx import Tx
from ...model.documents import TIMERS, WATCH, Record
from ..migrations import format1
from ..migrations.format3 import Old
from .tx import LAST_ID, RedisTx, SendCommand, index_of

BATCH = 200

# This also removes the old lanes and id counter, so an older gateway that went unseen can find no work and make no id.
_BEGIN = """#!lua flags=allow-oom
if redis.call('GET', KEYS[1]) ~= '1' then return 1 end
if redis.call('PUBSUB', 'NUMSUB', ARGV[1])[2] > 0 then return 0 end
redis.call('SET', KEYS[1], 2)
redis.call('SET', KEYS[2], 1)
redis.call('SET', KEYS[4], redis.call('GET', KEYS[3]) or 0)
redis.call('DEL', KEYS[3], KEYS[5], KEYS[6], KEYS[7], KEYS[8], KEYS[9])
redis.call('SADD', KEYS[3], 'format 2')
return 1
"""
_LANES = ("records:due:run", "records:due:watch", "records:due:purge", "actions:due:watch", "actions:due:purge")


async def begin(send: SendCommand, prefix: str) -> bool:
    """Start migrating from format 1. Returns False if an older gateway is attached."""
    keys = [prefix + key for key in ("format", "migrating", "last-id", LAST_ID, *_LANES)]
    return bool(await send("EVAL", _BEGIN, len(keys), *keys, f"{prefix}changes"))


async def move_batch(tx: Tx) -> bool:
    """Migrate one batch, and return True if more may be left. Several processes may safely do this at once."""
    assert isinstance(tx, RedisTx)
    records, actions, notes = await tx.read(
        *(("ZRANGE", index, 0, BATCH - 1) for index in ("records:all", "actions:all", "notes:due:purge"))
    )
    if records:
        olds = await _take(tx, "record", "records:all", records)
        owned = await tx.read(*(("ZRANGE", f"actions:of:{old['id']}", 0, -1) for old in olds))
        await tx.read(*(("GET", f"action:{id.decode()}") for ids in owned for id in ids))  # in one round trip
        for old, ids in zip(olds, owned, strict=True):
            floor = (await tx.read(("GET", f"note:{old['floor']}")))[0] if "floor" in old else None
            effects = await _take(tx, "action", "actions:all", ids)
            await format1.add_record(tx, old, effects, floor and format1.parse(floor))
    elif actions:
        for old in await _take(tx, "action", "actions:all", actions):
            await format1.add_action(tx, old)
    else:
        for old in await _take(tx, "note", "notes:due:purge", notes):
            await format1.add_note(tx, old)
    return bool(records or actions or notes)


async def _take(tx: RedisTx, kind: str, index: str, ids: list[bytes]) -> list[Old]:
    keys = [f"{kind}:{id.decode()}" for id in ids]
    for key, id in zip(keys, ids, strict=True):
        tx.also += [("DEL", key), ("ZREM", index, id)]
    return [format1.parse(data) for data in await tx.read(*(("GET", key) for key in keys)) if data]


async def finish(send: SendCommand, prefix: str) -> None:
    """Delete the old indexes and question queues."""
    leases, timers = (prefix + index_of(Record, f"due:{lane}") for lane in (WATCH, TIMERS))
    await send("ZDIFFSTORE", leases, 2, leases, timers)  # until format 3, one lane had both
    old, cursor = (
        tuple(f"{prefix}{name}:".encode() for name in ("records", "actions", "note", "2:question:by:open")),
        b"0",
    )
    while True:
        cursor, keys = await send("SCAN", cursor, "MATCH", f"{prefix}*", "COUNT", 5000)
        if spent := [key for key in keys if key.startswith(old)]:
            await send("UNLINK", *spent)
        if cursor == b"0":
            break
    await send("DEL", f"{prefix}migrating")
