"""Waiting for a hand-over, whose record rests as `waiting` while it still has things to pass on."""

from gateway.model.documents import Record

from .waiting import until


async def passed_on(server):
    """Wait until the gateway is quiet and every hand-over has passed everything on, or the gateway is dead."""

    async def is_at_rest():
        pending = [one async for one in reader._store.every(Record) if one.desk_work and one.desk_work.pending]
        return not server.alive or (not pending and await reader.is_quiet())

    async with server._reader() as reader:
        await until(is_at_rest, 60)
