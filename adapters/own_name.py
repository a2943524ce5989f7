"""The bot's own id or username, without which a mention of the bot cannot be told from any other."""

import asyncio
from collections.abc import Awaitable, Callable

from gateway import PlatformError, Retry


class OwnName:
    """Fetched when an event first needs it. An ack waits for that, so `timeout` must leave time for the ack."""

    def __init__(self, what: str, fetch: Callable[[], Awaitable[str]], timeout: float) -> None:
        self._what = what
        self._fetch = fetch
        self._timeout = timeout
        self._name = ""
        self._fetching = asyncio.Lock()

    async def get(self) -> str:
        """Raises `Retry` if it cannot be fetched, so that the platform delivers the event again."""
        if self._name:
            return self._name
        try:
            async with asyncio.timeout(self._timeout), self._fetching:
                self._name = self._name or await self._fetch()
        except (PlatformError, TimeoutError, KeyError) as error:
            raise Retry(f"cannot learn the bot's {self._what}: {str(error) or 'timed out'}") from None
        return self._name
