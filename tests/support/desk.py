"""Waiting for a hand-over, whose record rests as `waiting` while it still has things to pass on."""

from gateway.model.documents import Record

from .waiting import until


async def passed_on(server):
    """Wait until the gateway is quiet and every hand-over has passed everything on, or the gateway is dead."""

    async def has_pending():
        return any([one.desk_work.pending async for one in reader._store.every(Record) if one.desk_work])

    async def is_at_rest():
        if not server.alive:
            return True
        before = await reader.messages()  # a run that ends between two of these looks may leave more to pass on
        return not await has_pending() and await reader.is_quiet() and before == await reader.messages()

    async with server._reader() as reader:
        await until(is_at_rest, 60)
