"""Changes the values that a checkpointer has stored, which its own interface cannot do.

A row is changed where it is, so a thread is whole at every moment, whatever runs on it or is killed meanwhile.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from .checkpoints import history
from .postgres_saver import retry_outages

Serialized = tuple[str, bytes]  # the encoding's name, and the data

# Each table that holds a graph's state, with the column for it.
_IN_SQLITE = {"checkpoints": "checkpoint", "writes": "value"}
_IN_POSTGRES = {"checkpoint_blobs": "blob", "checkpoint_writes": "blob"}


class UnknownSaver(Exception):
    """The checkpointer is of a kind whose rows cannot be changed."""


class Row(NamedTuple):
    value: Serialized
    table: str = ""
    id: int | str = 0


async def read(saver: BaseCheckpointSaver[Any], thread: str) -> list[Row]:
    """All that is stored of a thread's state, in its checkpoints and in its tasks' writes."""
    if isinstance(saver, AsyncSqliteSaver):
        tables, query = _IN_SQLITE, "SELECT type, {column}, rowid FROM {table} WHERE thread_id = ?"
    elif isinstance(saver, AsyncPostgresSaver):
        tables, query = _IN_POSTGRES, "SELECT type, {column}, ctid::text FROM {table} WHERE thread_id = %s"
    else:
        states = [[saved.checkpoint, saved.pending_writes] for saved in await history(saver, thread)]
        return [Row(saver.serde.dumps_typed(state)) for state in states]
    return [
        Row((encoding, data), table, id)
        for table, column in tables.items()
        for encoding, data, id in await _execute(saver, query.format(table=table, column=column), [thread])
        if data
    ]


async def overwrite(saver: BaseCheckpointSaver[Any], row: Row, value: Serialized) -> None:
    """Give a row a new value, unless it has changed since it was read. Raises `UnknownSaver`."""
    if isinstance(saver, AsyncSqliteSaver):
        column = _IN_SQLITE[row.table]
        query = f"UPDATE {row.table} SET type = ?, {column} = ? WHERE rowid = ? AND {column} = ?"
    elif isinstance(saver, AsyncPostgresSaver):
        query = f"UPDATE {row.table} SET type = %s, blob = %s WHERE ctid = %s::tid AND blob = %s"
    else:
        raise UnknownSaver
    await _execute(saver, query, [*value, row.id, row.value[1]])


async def _execute(saver: AsyncSqliteSaver | AsyncPostgresSaver, query: str, values: list[Any]) -> list[Sequence[Any]]:
    if isinstance(saver, AsyncPostgresSaver):
        return await retry_outages(partial(_in_postgres, saver, query, values))
    await saver.setup()  # a user's own file has no tables before its first turn
    async with saver.lock:
        found = await saver.conn.execute_fetchall(query, values)
        await saver.conn.commit()
    return [*found]


async def _in_postgres(saver: AsyncPostgresSaver, query: str, values: list[Any]) -> list[Sequence[Any]]:
    async with saver._cursor() as cursor:  # noqa: SLF001  (it knows whether there is a pool, and takes its lock)
        await cursor.execute(query.encode(), values)
        return [[*row.values()] for row in await cursor.fetchall()] if cursor.description else []
