"""`remind`, with which a model sets a reminder for its sender, in the sender's own chat."""

import json
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

from ....model.documents import Request
from ....runtime.run import Run
from ....support.errors import Refused
from ....support.jsonio import well_formed
from ...finish import Wording
from ..prompt import Json
from .own import function, outcome

LONGEST_TEXT = 1000
FURTHEST_DAYS = 2 * 366
_PROPERTIES = {
    "text": {"type": "string", "description": "What the sender will read at that time, in their language."},
    "time": {"type": "string", "description": "The local date and time, such as 2030-01-31T15:00."},
    "timezone": {"type": "string", "description": "Only if the sender names another zone: such as Europe/Paris."},
}


class Remind:
    name = "remind"

    def __init__(self, run: Run, wording: Wording, zone: ZoneInfo) -> None:
        self._run, self._wording, self._zone = run, wording, zone

    async def offer(self) -> Json:
        now = datetime.fromtimestamp(await self._run.now(), self._zone)
        purpose = (
            "Set a reminder, which is sent to this chat once. The sender is told its time, so need not be told again. "
            f"It is now {now:%A %Y-%m-%dT%H:%M} in {self._zone}."
        )
        return function(self.name, purpose, _PROPERTIES, ["text", "time"])

    async def make(self, given: Json, number: str) -> Json:
        result: Json = await self._run.read_named(f"{number} {self.name}", partial(self._set, given, number))
        if "confirmation" in result:
            await self._run.reply(result["confirmation"], key=number)
        return result

    async def _set(self, given: Json, number: str) -> Json:
        try:
            text, at = _text(given), _time(given, self._zone, await self._run.now())
            shown = f"{at:%Y-%m-%d %H:%M} ({at.tzinfo}, UTC{at.isoformat()[-6:]})"
            listed = json.dumps({"time": shown, "text": text[:200]}, ensure_ascii=False)
            due, confirmation = (
                f"{self._wording(notice).replace('{time}', shown)}\n\n{text}" for notice in ("reminder", "reminder_set")
            )
            await self._run.set_reminder(at.timestamp(), text, due, Request(number, self.name, listed, "", ""))
        except Refused as refusal:
            return outcome("not_done", f"No reminder was set: {refusal}.")
        return outcome(
            "done", f"The reminder is set for {at:%A} {shown}, and the sender knows.", confirmation=confirmation
        )


def _text(given: Json) -> str:
    text = given.get("text")
    if not (isinstance(text, str) and 0 < len(text.strip()) <= LONGEST_TEXT):
        raise Refused(f"`text` must have 1 to {LONGEST_TEXT:,} characters")
    return well_formed(text.strip())


def _time(given: Json, zone: ZoneInfo, now: float) -> datetime:
    """The time that the model means, in its zone. A time that daylight saving skips becomes an hour later."""
    try:
        zone = ZoneInfo(given["timezone"]) if given.get("timezone") else zone
    except (LookupError, ValueError, TypeError, OSError):
        raise Refused("`timezone` must be a name such as Europe/Paris") from None
    try:
        text = str(given.get("time")).strip()
        written = datetime.fromisoformat(text if ":" in text else "")  # a bare date would mean midnight
        at = datetime.fromtimestamp(int(written.replace(tzinfo=written.tzinfo or zone).timestamp()), zone)
    except (ValueError, OverflowError):
        raise Refused("`time` must be a date and a time, such as 2030-01-31T15:00") from None
    if not now < at.timestamp() <= now + FURTHEST_DAYS * 86400:
        today = f"{datetime.fromtimestamp(now, zone):%Y-%m-%dT%H:%M}"
        raise Refused(f"`time` must be in the future, and within two years; it is now {today} in {zone}")
    return at
