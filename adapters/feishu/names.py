"""People's names, which Feishu's events lack."""

import asyncio
import time

from gateway import SHAPE_ERRORS, Host, PlatformError

from .api import LOOKUP_TIMEOUT, Api
from .errors import NotPermitted

MAX_NAMES = 10_000
KEEP_FOR = 24 * 3600
PAUSE_IF_REFUSED = 3600
PAUSE_IF_FAILED = 60


class Names:
    def __init__(self, host: Host, api: Api) -> None:
        self._host = host
        self._api = api
        self._known: dict[str, tuple[str, float]] = {}  # each name and when it goes stale, oldest first
        self._paused_until = 0.0

    def known(self, id: str) -> str:
        return self._known.get(id, ("", 0))[0]

    def is_due(self, id: str) -> bool:
        return bool(id) and time.monotonic() >= max(self._paused_until, self._known.get(id, ("", 0))[1])

    async def look_up(self, id: str) -> str:
        """Return a person's name, or nothing if it cannot be had. A failure pauses all look-ups."""
        if self.is_due(id):
            try:
                async with asyncio.timeout(LOOKUP_TIMEOUT):
                    self._remember(id, await self._api.fetch_name(id))
            except (PlatformError, TimeoutError, *SHAPE_ERRORS) as error:
                pause = PAUSE_IF_REFUSED if isinstance(error, NotPermitted) else PAUSE_IF_FAILED
                self._paused_until = time.monotonic() + pause
                reason = str(error) if isinstance(error, PlatformError) else type(error).__name__
                self._host.log.info("names_unavailable", reason=reason)
        return self.known(id)

    def _remember(self, id: str, name: str) -> None:
        self._known.pop(id, None)
        self._known[id] = " ".join(name.split())[:100], time.monotonic() + KEEP_FOR
        if len(self._known) > MAX_NAMES:
            del self._known[next(iter(self._known))]
