"""Connections to the primary. Whatever goes wrong with one is `StoreUnavailable`."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import asyncpg

from ...support.errors import ConfigError, StoreUnavailable

CONNECT_TIMEOUT = 2
TIMEOUT = 10
FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
NOT_A_URL = "store: write postgresql://user:password@host:5432/database, and percent-escape the password"

_SETTINGS = {
    "application_name": "once-gateway",
    "synchronous_commit": "on",
    "default_transaction_isolation": "read committed",
    # A replica that is paused or cut off must not keep its sessions locked.
    "idle_in_transaction_session_timeout": "3s",
    "tcp_user_timeout": "10s",
    "tcp_keepalives_idle": "10",
    "lock_timeout": "5s",
    # A queue's statistics are always out of date, and every statement here has its index.
    **dict.fromkeys(("enable_seqscan", "enable_bitmapscan", "enable_sort", "jit"), "off"),
    "plan_cache_mode": "force_generic_plan",
}


class Deadlock(StoreUnavailable):
    pass


def unavailable(error: Exception) -> StoreUnavailable:
    """Without the error's detail, which can quote a row."""
    kind = Deadlock if isinstance(error, asyncpg.DeadlockDetectedError) else StoreUnavailable
    return kind(f"PostgreSQL: {str(error).partition(chr(10))[0] or 'it does not answer'}")


class Connection:
    def __init__(self, raw: Any, timeout: float, answered: Callable[[], None]) -> None:
        self._raw, self._timeout, self._answered = raw, timeout, answered

    async def fetch(self, sql: str, *arguments: Any) -> list[Any]:
        rows: list[Any] = await self._call(self._raw.fetch, sql, *arguments)
        return rows

    async def value(self, sql: str, *arguments: Any) -> Any:
        return (await self.fetch(sql, *arguments))[0][0]

    async def script(self, sql: str) -> None:
        await self._call(self._raw.execute, sql)

    async def _call(self, method: Any, *arguments: Any) -> Any:
        # It hangs up and does not cancel: a commit that is cancelled takes effect without its standby.
        timer = asyncio.get_running_loop().call_later(self._timeout, self.hang_up)
        try:
            answer = await method(*arguments)
        finally:
            timer.cancel()
        self._answered()
        return answer

    def hang_up(self) -> None:
        with suppress(asyncpg.InterfaceError):  # it is closed already
            self._raw.terminate()


def _each_host(url: str) -> list[str]:
    """The driver would wait for ever on a first host that is switched off."""
    scheme, _, rest = url.partition("://")
    authority = rest.partition("/")[0].partition("?")[0]
    user, at, hosts = authority.rpartition("@")
    if "@" in user:  # the driver would look the rest of the password up as a host
        raise ConfigError(NOT_A_URL)
    return [f"{scheme}://{user}{at}{host}{rest[len(authority) :]}" for host in hosts.split(",")]


async def _keep_as_is(raw: Any) -> None:
    """Nothing is left to reset: a connection whose work fails is closed."""


class Database:
    def __init__(self, url: str, schema: str) -> None:
        self.schema = schema
        self._urls = _each_host(url)
        self._pool: Any = None

    async def open(self) -> None:
        query = dict(parse_qsl(self._urls[0].partition("?")[2]))
        for name in ("sslrootcert", "sslcert", "sslkey"):
            if name in query and not Path(query[name]).is_file():
                raise ConfigError(f"store: {name} in the URL must be the path of a certificate's or key's file")
        self._pool = await asyncpg.create_pool(min_size=0, max_size=4, connect=self.connect, reset=_keep_as_is)

    async def close(self) -> None:
        if self._pool:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._pool.close(), 1)

    async def connect(self, *from_the_pool: Any, **options: Any) -> Any:
        """To the first host that takes writes."""
        options |= {"timeout": CONNECT_TIMEOUT, "server_settings": _SETTINGS | {"search_path": f'"{self.schema}"'}}
        problems = []
        for url in self._urls:
            try:
                raw = await asyncpg.connect(url, target_session_attrs="read-write", **options)
            except asyncpg.ClientConfigurationError as error:
                raise ConfigError(f"store: {error}") from None
            except asyncpg.UndefinedObjectError as error:  # the driver passes on to the server what it does not know
                raise ConfigError(f"store: {error}; remove it from the URL") from None
            except (ValueError, IndexError, OverflowError):
                raise ConfigError(NOT_A_URL) from None
            except asyncpg.TargetServerAttributeNotMatched:
                problems.append("PostgreSQL: it is a standby, or read-only")
            except FAILURES as error:
                problems.append(str(unavailable(error)))
            else:
                self._urls = sorted(self._urls, key=lambda other: other != url)
                return raw
        raise StoreUnavailable("; ".join(problems))

    @asynccontextmanager
    async def connection(
        self, timeout: float = TIMEOUT, answered: Callable[[], None] = lambda: None
    ) -> AsyncIterator[Connection]:
        """`timeout` is for each statement."""
        try:
            async with self._pool.acquire() as raw:
                connection = Connection(raw, timeout, answered)
                try:
                    yield connection
                except BaseException:
                    connection.hang_up()
                    raise
        except FAILURES as error:
            raise unavailable(error) from error
