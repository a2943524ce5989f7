"""The `schedule` channel. Its events come from the clock: every replica offers each tick, and admission takes one."""

import asyncio
import math
from datetime import UTC, datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from msgspec.structs import replace
from pydantic import AfterValidator, Field, field_validator

from ..channel.adapter import Adapter
from ..channel.host import Host
from ..channel.http import Delivery
from ..config.fields import Account, Duration, Word, at_most
from ..config.schema import TimeZone
from ..ledger.inbox import ticks
from ..ledger.tx import Tx
from ..model.documents import ScheduleCursor
from ..model.message import Message
from ..model.outcome import Outcome
from ..model.timetable import Due, Timetable, instant, next_due
from ..store.base import Store
from ..support.clock import TOLERANCE
from ..support.errors import StoreUnavailable
from .intake import Intake

LOOK_EVERY = 20  # seconds; the clock may have been changed meanwhile
LEAST_LATE = 2
ABANDONED_AFTER = 90  # seconds without progress, after which no replica can be serving the stored timetable


def _cron(text: str) -> str:
    form = 'write five fields, for the minute, hour, day, month and weekday, such as "0 9 * * 1-5"'
    if len(text.split()) != 5:
        raise ValueError(f"{form}; a zone goes into `timezone`" if "TZ=" in text else form)
    try:
        next(CronSim(text, datetime.now(UTC)))
    except CronSimError as error:
        raise ValueError(
            f"{str(error).lower()}; write an existing value, a rising range such as 1-5, or a list"
        ) from None
    except StopIteration:
        raise ValueError("names no day that will ever come") from None
    return " ".join(text.split())


class ScheduleSettings(Account):
    cron: Annotated[Word, AfterValidator(_cron)]
    text: Annotated[str, Field(pattern=r"\S", max_length=100_000)]
    timezone: TimeZone | None = None
    to: Word | None = None
    late: Annotated[Duration, at_most(7 * 86400)] = 3600

    @field_validator("allow_from", "merge")
    @classmethod
    def _is_for_chats(cls, value: Any) -> Any:
        raise ValueError("is for chats; remove it")


class Schedule(Adapter[ScheduleSettings]):
    Settings = ScheduleSettings
    has_webhook = False

    def __init__(self, settings: ScheduleSettings, host: Host) -> None:
        super().__init__(settings, host)
        self.reply_to = settings.to

    def verify(self, delivery: Delivery) -> None:
        raise NotImplementedError

    async def parse(self, event: Message) -> list[Message]:
        return [event]


class Ticker:
    def __init__(self, intake: Intake, store: Store, default_zone: ZoneInfo) -> None:
        self._intake, self._store, self.channel = intake, store, intake.channel.id
        self._settings: ScheduleSettings = intake.adapter.settings
        zone = ZoneInfo(self._settings.timezone) if self._settings.timezone else default_zone
        self.timetable = Timetable(self._settings.cron, zone)

    def tick(self, id: str, **fields: Any) -> Message:
        host, text = self._intake.adapter.host, self._settings.text
        fields |= {"provider": host.provider, "account_id": host.name, "channel": self.channel}
        return Message(session_key=ticks.SESSION_KEY, id=id, sender="schedule", text=text, **fields)

    async def begin(self) -> None:
        """Let a new or changed schedule count from now. What its former timetable has missed is recorded first."""
        cursor, now = await self._store.view_with_retry(self._read)
        if cursor and cursor.timetable != str(self.timetable):
            cron, _, zone = cursor.timetable.rpartition(" ")
            if gap := next_due(Timetable(cron, ZoneInfo(zone)), cursor.covered, now, 0, cursor.offered):
                await self._offer(gap, cursor)
        await self._store.transact_with_retry(lambda tx: ticks.begin(tx, self.channel, str(self.timetable)))

    async def run(self) -> None:
        while True:
            try:
                await asyncio.sleep(min(LOOK_EVERY, await self.offer_due()))
            except StoreUnavailable:
                await asyncio.sleep(1)

    async def _read(self, tx: Tx) -> tuple[ScheduleCursor | None, float]:
        return await tx.get(ScheduleCursor, self.channel), tx.now

    async def offer_due(self) -> float:
        """Offer the next thing that is due, if any. Returns the seconds until more is."""
        cursor, now = await self._store.view(self._read)
        assert cursor, "`begin` has stored it"
        if cursor.covered > now + TOLERANCE:  # the clock has been set back; `offered` keeps ticks from coming again
            return await self._change(cursor, covered=now, is_unbroken=False)
        if cursor.timetable != str(self.timetable):  # that of a later replica, which counts while it is served
            if now <= cursor.covered + ABANDONED_AFTER:
                return LOOK_EVERY
            return await self._change(cursor, timetable=str(self.timetable), is_unbroken=False)
        late = max(LEAST_LATE, self._settings.late)
        if due := next_due(self.timetable, cursor.covered, now, late, cursor.offered):
            await self._offer(due, cursor)
            return 0
        if now > cursor.covered + LOOK_EVERY:  # shows that this timetable is still served
            return await self._change(cursor, covered=now)
        return next(self.timetable.after(max(now, cursor.covered), cursor.offered), math.inf) - now

    async def _change(self, cursor: ScheduleCursor, **fields: Any) -> float:
        await self._store.write(ticks.change, cursor, replace(cursor, **fields))
        return 0

    async def _offer(self, due: Due, cursor: ScheduleCursor) -> None:
        raw = {"timetable": cursor.timetable, "after": cursor.covered, "until": due.until, "missed": due.missed}
        message = self.tick(
            f"missed {instant(due.first)}" if due.missed else instant(due.first), raw=raw, sent_at=due.first
        )
        if await self.admit(message) is Outcome.DUPLICATE:  # its key may be taken though no offer has been first
            await self._store.write(ticks.advance, message)

    async def admit(self, message: Message) -> Outcome:
        ((_, outcome),) = await self._intake.take(message)
        return outcome
