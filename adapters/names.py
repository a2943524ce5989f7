"""Remembers people's names, for a platform whose events carry only ids."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable

from gateway import SHAPE_ERRORS, Host, PlatformError, Retry

MAX_KNOWN = 10_000
MAX_LOOKUPS = 20  # at once; Slack takes about 100 a minute
TIMEOUT = 3
PAUSE_IF_FAILED = 30
PAUSE_IF_REFUSED = 3600


class Names:
    """`fetch` gives the name for an id, or "" if there is none. It raises `refusal` if the app lacks the permission."""

    def __init__(
        self, host: Host, fetch: Callable[[str], Awaitable[str]], *, lifetime: float, refusal: type[PlatformError]
    ) -> None:
        self._log = host.log
        self._fetch = fetch
        self._lifetime = lifetime
        self._refusal = refusal
        self._known: dict[str, tuple[str, float]] = {}  # by id: the name and when it goes stale, oldest first
        self._paused_until = 0.0

    def known(self, id: str) -> str:
        return self._known.get(id, ("", 0))[0]

    def is_due(self, id: str) -> bool:
        """Whether `learn` would look this person up."""
        return bool(id) and time.monotonic() >= max(self._paused_until, self._known.get(id, ("", 0))[1])

    async def learn(self, ids: Iterable[str]) -> None:
        """Look up the names that are missing or stale. A failure pauses all look-ups."""
        due = [*filter(self.is_due, dict.fromkeys(ids))][:MAX_LOOKUPS]
        await asyncio.gather(*map(self._look_up, due))

    async def _look_up(self, id: str) -> None:
        try:
            async with asyncio.timeout(TIMEOUT):
                name = await self._fetch(id)
        except self._refusal as error:
            self._pause(PAUSE_IF_REFUSED, str(error))
        except PlatformError as error:
            self._pause(max(PAUSE_IF_FAILED, error.after if isinstance(error, Retry) else 0), str(error))
        except (TimeoutError, *SHAPE_ERRORS) as error:
            self._pause(PAUSE_IF_FAILED, type(error).__name__)
        else:
            self._known.pop(id, None)
            self._known[id] = name, time.monotonic() + self._lifetime
            if len(self._known) > MAX_KNOWN:
                del self._known[next(iter(self._known))]

    def _pause(self, seconds: float, reason: str) -> None:
        now = time.monotonic()
        if now >= self._paused_until:
            self._log.info("names_unavailable", reason=reason)
        self._paused_until = max(self._paused_until, now + seconds)
