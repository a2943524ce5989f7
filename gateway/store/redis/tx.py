"""The ledger's reads and writes on Redis: documents in strings, indexes in sorted sets.

A transaction is optimistic. It remembers what it read and buffers what it writes; one script then checks that the
reads still hold and applies the writes, or does nothing.
"""

import asyncio
import hashlib
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, get_args

from msgspec import msgpack

from ...ledger.tx import ALL, D, Index, Owned, Rules, Timed, Tx
from ...model.documents import (
    Action,
    AskQueue,
    AuditEntry,
    Body,
    Chunk,
    Document,
    Expiring,
    GraphThread,
    Profile,
    Question,
    Record,
    Step,
    StoredReply,
    StoreOrigin,
    decode,
    noun,
)
from ...model.queries import TALLY_HOURS
from ...model.states import IN_OUTBOX, IN_QUEUE
from ...support.clock import ClockReading
from ...support.jsonio import encode
from .progress import HAS_REACHED, WRITERS

SendCommand = Callable[..., Awaitable[Any]]
Command = tuple[Any, ...]  # a name, a key without the prefix, arguments
Moves = dict[str, tuple[float | None, float | None]]  # in one index: each id's old and new score
# A document is at `NAME:id`, and its kind's indexes at `NAME:by:…`. Format 1 had keys without the `2:`.
NAMES: dict[type, str] = {kind: f"2:{noun(kind)}" for kind in get_args(Document)}
LAST_ID = "2:last-id"
ORIGIN = f"{NAMES[StoreOrigin]}:{StoreOrigin().id}"

# KEYS: this commit's marker, one for each command, and the writers. ARGV: the commands, the digests that the first of
# them must give, the writer, the stamp that Redis must have reached, and this commit's stamp. A stamp of 0 means none.
# The two lists are in MessagePack, because the client takes longer over hundreds of arguments than over all the rest.
COMMIT = f"""{HAS_REACHED}
local writers, writer, reached, stamp = KEYS[#KEYS], unpack(ARGV, 3)
local is_whole = has_reached(writers, writer, reached)
if redis.call('EXISTS', KEYS[1]) == 0 then
  if not is_whole then return 0 end
  local digests = cmsgpack.unpack(ARGV[2])
  for i, command in ipairs(cmsgpack.unpack(ARGV[1])) do
    local found = redis.call(command[1], KEYS[i + 1], unpack(command, 2))
    if digests[i] then
      if type(found) == 'table' then found = table.concat(found, ' ') end
      if redis.sha1hex(tostring(found or '')) ~= digests[i] then return 0 end
    end
  end
end
if is_whole and stamp ~= '0' then redis.call('ZADD', writers, 'GT', stamp, writer) end
return 1
"""

NEXT_ID = """#!lua flags=allow-oom
local id = math.max(tonumber(ARGV[1]), (redis.call('GET', KEYS[1]) or 0) + 1)
redis.call('SET', KEYS[1], string.format('%.0f', id))
return id
"""


def index_of(kind: type, name: str) -> str:
    return f"{NAMES[kind]}:by:{name}"


def _indexes(item: Document | None) -> dict[str, float]:
    """The sorted sets that hold a document's id, with its score in each."""
    if item is None or isinstance(item, AskQueue | Body | Chunk | GraphThread | StoreOrigin):
        return {}
    if isinstance(item, Profile):
        return {index_of(Profile, "all"): 0}
    if isinstance(item, Step):
        return {index_of(Step, f"of:{item.record_id}"): 0}
    if isinstance(item, Question):
        names = [f"of:{item.record_id}", f"code:{item.code_in_session}"]
        names += [f"audience:{item.audience}"] if item.state == "open" else []
        return {index_of(Question, name): item.id for name in names}
    scores = {} if item.due is None else {index_of(type(item), f"due:{item.lane}"): item.due}
    if isinstance(item, Expiring):
        return scores
    if isinstance(item, AuditEntry):
        return scores | {index_of(AuditEntry, "all"): item.id}
    names = ["all", f"state:{item.state}", f"session:{item.session}"]
    if item.needs_person:
        names.append("person")
    if isinstance(item, Record):
        names += [f"key:{item.key}", f"id:{item.key.rpartition('|')[2]}"]
        names += [f"channel:{item.channel}", f"channel:{item.channel.partition('/')[0]}"]
        if item.state in IN_QUEUE:
            names.append(f"queue:{item.session}")
        elif item.state == "waiting":
            names.append(f"waiting:{item.session}")
    else:
        names.append(f"of:{item.record_id}")
    if isinstance(item, StoredReply):
        if item.platform_id:
            names.append(f"platform:{item.platform_id}")
        if item.state in IN_OUTBOX:
            names.append(f"outbox:{item.session}")
        elif item.state == "done":
            names.append(f"sent:{item.session}")
    start = index_of(type(item), "")
    return scores | dict.fromkeys([start + name for name in names], item.seq)


def _digest(found: bytes | int | list[bytes] | None) -> str:
    data = b" ".join(found) if isinstance(found, list) else b"%d" % found if isinstance(found, int) else found or b""
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


class RedisTx(Tx):
    def __init__(
        self, send: SendCommand, prefix: str, rules: Rules, lease: float, clock: ClockReading, format: int
    ) -> None:
        super().__init__(rules, lease, clock)
        self._send = send
        self._prefix = prefix
        self._seen: dict[Command, Any] = {("GET", "format"): format}  # checked again at the commit
        self.also: list[Command] = []  # writes that are not of documents
        self._written: dict[str, bytes | None] = {}
        self._before: dict[str, dict[str, float]] = {}  # each written document's indexes as Redis has them
        self._after: dict[str, dict[str, float]] = {}  # and as they will be
        self._moves: dict[str, Moves] = defaultdict(dict)

    def depend_on(self, key: str, found: bytes | None) -> None:
        """Commit only if this key, which was read before the transaction, is unchanged."""
        self._seen["GET", key] = found

    def peek(self, name: str, key: str, *args: Any) -> Awaitable[Any]:
        """A read that the commit does not depend on."""
        return self._send(name, self._prefix + key, *args)

    async def read(self, *commands: Command) -> list[Any]:
        if asked := {command: self.peek(*command) for command in commands if command not in self._seen}:
            self._seen.update(zip(asked, await asyncio.gather(*asked.values()), strict=True))
        return [self._seen[command] for command in commands]

    async def fetch(self, kind: type[D], ids: Iterable[int | str | bytes]) -> list[D]:
        keys = [f"{NAMES[kind]}:{id.decode() if isinstance(id, bytes) else id}" for id in ids]
        if unread := [key for key in keys if key not in self._written and ("GET", key) not in self._seen]:
            stored = await self._send("MGET", *(self._prefix + key for key in unread))
            self._seen.update(zip([("GET", key) for key in unread], stored, strict=True))
        found = (self._written[key] if key in self._written else self._seen["GET", key] for key in keys)
        return [decode(kind, data) for data in found if data]

    async def find(self, kind: type[D], index: Index, name: str, limit: int = ALL, *, newest: bool = False) -> list[D]:
        return await self._first(kind, f"{index}:{name}", limit, newest=newest)

    async def _first(self, kind: type[D], name: str, limit: int = ALL, *, newest: bool = False) -> list[D]:
        """The first documents of an index, as they will be after this transaction's writes."""
        index = index_of(kind, name)
        moves = self._moves.get(index, {})
        stop = limit + sum(old is not None for old, _ in moves.values()) - 1
        added = sorted(((new, id) for id, (_, new) in moves.items() if new is not None), reverse=newest)
        (ids,) = await self.read(("ZRANGE", index, 0, stop, *(["REV"] if newest else [])))
        items = await self.fetch(kind, set(map(bytes.decode, ids)).union(id for _, id in added[:limit]))
        scored = [(scores[index], item) for item in items if index in (scores := _indexes(item))]
        scored.sort(key=lambda pair: pair[0], reverse=newest)
        return [item for _, item in scored[:limit]]

    def _change(self, item: Document, after: Document | None) -> None:
        key = f"{NAMES[type(item)]}:{item.id}"
        if key not in self._before:
            stored = self._seen.get(("GET", key))  # the ledger reads whatever it changes, so unread means new
            self._before[key] = _indexes(decode(type(item), stored) if stored else None)
        old, new = self._before[key], _indexes(after)
        for index in old.keys() | self._after.get(key, {}).keys():
            self._moves[index].pop(str(item.id), None)
        self._after[key] = new
        for index in old.keys() | new.keys():
            if old.get(index) != new.get(index):
                self._moves[index][str(item.id)] = (old.get(index), new.get(index))
        self._written[key] = encode(after) if after else None

    def write(self, item: Document) -> None:
        self._change(item, item)

    def delete(self, item: Document) -> None:
        if isinstance(item, Step):  # a step is written without being read, so it may have been taken for a new one
            self._before[f"{NAMES[Step]}:{item.id}"] = _indexes(item)
        self._change(item, None)

    def writes(self) -> list[Command]:
        commands: list[Command] = [("SET", key, data) if data else ("DEL", key) for key, data in self._written.items()]
        commands += self.also
        for index, moves in self._moves.items():
            commands += [
                ("ZREM", index, id) if new is None else ("ZADD", index, new, id) for id, (_, new) in moves.items()
            ]
        if self.backlog_change:
            commands.append(("INCRBY", "backlog", self.backlog_change))
        tally = f"tally:{int(self.now // 3600)}"
        for (channel, what), count in self.tallies.items():
            commands += [("HINCRBY", tally, f"{what} {channel}", count), ("EXPIRE", tally, TALLY_HOURS * 3600)]
        return commands

    def script(self, marker: str, writes: list[Command]) -> Command:
        """The call of `COMMIT` for this transaction, without its last three arguments."""
        commands = [*self._seen, *writes]
        keys = [self._prefix + key for key in (marker, *(command[1] for command in commands), WRITERS)]
        words = [
            [name, *(arg.decode() if isinstance(arg, bytes) else str(arg) for arg in args)]
            for name, _, *args in commands
        ]
        digests = [*map(_digest, self._seen.values())]
        # A full Redis refuses new messages. Every other write must go on, because finishing work is what frees memory.
        header = "#!lua" if self.tallies else "#!lua flags=allow-oom"
        return ("EVAL", header + COMMIT, len(keys), *keys, msgpack.encode(words), msgpack.encode(digests))

    async def next_id(self, session: str = "") -> int:
        return int(await self._send("EVAL", NEXT_ID, 1, self._prefix + LAST_ID, int(self.now * 1e6)))

    async def get_many(self, kind: type[D], ids: Sequence[int | str]) -> list[D]:
        return await self.fetch(kind, ids)

    async def due(self, kind: type[Timed], lane: str, limit: int) -> list[Timed]:
        ids = await self.peek("ZRANGE", index_of(kind, f"due:{lane}"), "-inf", self.now, "BYSCORE", "LIMIT", 0, limit)
        items = await self.fetch(kind, ids)
        return [item for item in items if item.lane == lane and item.due is not None and item.due <= self.now]

    async def not_due(self, kind: type[Timed], lane: str, limit: int) -> list[Timed]:
        span = ("+inf", f"({self.now}", "BYSCORE", "REV", "LIMIT", 0, limit)
        items = await self.fetch(kind, await self.peek("ZRANGE", index_of(kind, f"due:{lane}"), *span))
        return [item for item in items if item.lane == lane and item.due is not None and item.due > self.now]

    async def next_due(self, kind: type[Timed], lane: str) -> float:
        index = index_of(kind, f"due:{lane}")
        moves = self._moves.get(index, {})
        found = await self.peek("ZRANGE", index, 0, len(moves), "WITHSCORES")
        scores = [float(score) for id, score in zip(found[::2], found[1::2], strict=True) if id.decode() not in moves]
        scores += [new for _, new in moves.values() if new is not None]
        return min(scores, default=math.inf) - self.now

    async def backlog(self) -> int:
        return int(await self.peek("GET", "backlog") or 0) + self.backlog_change

    async def queue_length(self, session: str) -> int:
        index = index_of(Record, f"queue:{session}")
        (stored,) = await self.read(("ZCARD", index))
        return int(stored) + sum((new is not None) - (old is not None) for old, new in self._moves[index].values())

    async def profiles(self) -> list[Profile]:
        return await self._first(Profile, "all")

    async def recent_records(self, channel: str, limit: int) -> list[Record]:
        ids = await self.peek("ZRANGE", index_of(Record, f"channel:{channel}"), 0, limit - 1, "REV")
        found = await asyncio.gather(*(self.peek("GET", f"{NAMES[Record]}:{id.decode()}") for id in ids))
        return [decode(Record, data) for data in found if data]

    async def owned_by(self, kind: type[Owned], *record_ids: int) -> list[Owned]:
        indexes = [index_of(kind, f"of:{id}") for id in record_ids]
        listed = await self.read(*(("ZRANGE", index, 0, -1) for index in indexes))
        ids = {id.decode() for some in listed for id in some}.union(*(self._moves.get(index, ()) for index in indexes))
        owners = {*record_ids}
        found = [item for item in await self.fetch(kind, ids) if item.record_id in owners]
        return sorted(found, key=lambda item: item.seq if isinstance(item, Action | StoredReply) else item.id)

    async def sent_replies(self, session: str, after: int, limit: int) -> list[StoredReply]:
        span = (f"({after}", "+inf", "BYSCORE", "LIMIT", 0, limit)
        return await self.fetch(StoredReply, await self.peek("ZRANGE", index_of(StoredReply, f"sent:{session}"), *span))
