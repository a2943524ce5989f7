"""The connection to one MCP server. It is made again whenever it is needed, and no call is ever sent again."""

import asyncio
import math
import time
from contextvars import Context
from pathlib import Path
from typing import Any

from mcp import ClientSession, MCPError, types

from ....runtime.errors import describe, innermost
from ....support.errors import AgentError
from ....support.logs import log
from ...remote import Unreachable
from .results import Result
from .seats import Seats
from .settings import ServerSettings
from .transport import NotTaken, connect

START_TIMEOUT = 30
LIST_TIMEOUT = 10
FIRST_WAIT = 3  # from the gateway's start: how long a turn or a call waits for a server to list its tools
SHORT_WAIT = 1  # of a call, for a server that was down, or that another call is waiting for already
SURELY_UP = 1  # for this long after its last answer, a server gets a read without a ping
LISTING_LASTS = 60  # not every server says when its tools have changed

Listing = dict[str, types.Tool]


class NoResult(AgentError):
    """A call was sent and got no result, so the tool may or may not have run."""


async def _answers_ping(session: ClientSession) -> bool:
    try:  # the newer protocol has no ping
        await (
            session.send_discover(session.protocol_version or "") if session.discover_result else session.send_ping()
        )
    except MCPError:
        return False
    return True


class Server:
    def __init__(self, name: str, settings: ServerSettings, folder: Path, seats: int) -> None:
        self.name, self.settings, self._folder = name, settings, folder
        self.seats = Seats(name, seats)
        self._listing: Listing | None = None  # the latest
        self._session: ClientSession | None = None
        self._start: asyncio.Future[str] | None = None  # gives why the connection failed, or ""
        self._hang_up = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._calls = 0  # under way
        self._listed_at = self._changed_at = self._answered_at = -math.inf
        self._check: asyncio.Task[str] | None = None  # the latest; it gives why the server cannot be reached, or ""
        self._check_began = self._first_wait_ends = 0.0
        self._was_down = False
        self._short_wait: float = SHORT_WAIT  # longer for a server that is slow to answer a ping

    def _connecting(self) -> asyncio.Future[str]:
        """Begin to connect, unless there is a connection or one is being made."""
        if self._start is None or (self._start.done() and self._session is None):
            self._start, self._hang_up = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._tasks.add(task := asyncio.create_task(self._stay_connected(self._start, self._hang_up)))
            task.add_done_callback(self._tasks.discard)
        return self._start

    async def _stay_connected(self, started: asyncio.Future[str], hang_up: asyncio.Event) -> None:
        """Keep one connection open.

        This needs its own task, since the SDK cancels the opening task when a connection breaks.
        """
        session, failure = None, "the connection was stopped"
        try:
            async with (
                asyncio.timeout(START_TIMEOUT) as limit,
                connect(self.name, self.settings, self._folder, self._on_message) as client,
            ):
                await self._list_tools(client.session)
                limit.reschedule(None)
                self._session = session = client.session
                started.set_result("")
                await hang_up.wait()
        except Exception as error:
            failure = _why(error)
            log.warning("mcp_server_down", server=self.name, error=type(innermost(error)).__name__)
        finally:
            if self._session is session:
                self._session = None
            if not started.done():
                started.set_result(failure)

    async def close(self) -> None:
        self._hang_up.set()
        for task in self._tasks:
            if self._session is None or task is self._check:
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _list_tools(self, session: ClientSession) -> None:
        began, cursor = time.monotonic(), None
        listing: Listing = {}
        used: set[str | None] = set()
        while cursor not in used:  # an empty cursor names a page too, but some servers end with it, and start again
            used.add(cursor)
            try:
                page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
            except MCPError as error:
                if cursor != "" or error.code != types.INVALID_PARAMS:
                    raise
                break
            listing |= {tool.name: tool for tool in page.tools}
            cursor = page.next_cursor
        self._listing, self._listed_at = listing, began

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed_at = time.monotonic()

    @property
    def _is_listing_old(self) -> bool:
        return self._listed_at < max(self._changed_at, time.monotonic() - LISTING_LASTS)

    def checking(self) -> asyncio.Task[str]:
        """Begin to find out whether the server is up, unless that is under way."""
        if self._check is None or self._check.done():
            self._check, self._check_began = asyncio.create_task(self._find_out(), context=Context()), time.monotonic()
            self._first_wait_ends = self._first_wait_ends or self._check_began + FIRST_WAIT
            self._tasks.add(self._check)
            self._check.add_done_callback(self._tasks.discard)
        return self._check

    async def _find_out(self) -> str:
        failure = await self._ping_or_connect()
        self._was_down = bool(failure)
        if failure:
            self._answered_at = -math.inf
        else:
            self._answered_at = time.monotonic()
            self._short_wait = min(LIST_TIMEOUT, max(SHORT_WAIT, 3 * (self._answered_at - self._check_began)))
        return failure

    async def _ping_or_connect(self) -> str:
        if session := self._session:
            try:
                async with asyncio.timeout(LIST_TIMEOUT):
                    if self._is_listing_old or not await _answers_ping(session):
                        await self._list_tools(session)
                return ""
            except Exception as error:
                if self._calls:  # it may only be busy, and hanging up would leave those calls in doubt
                    return _why(error)
                if self._session is session:
                    self._session, self._was_down = None, isinstance(error, TimeoutError)
                    self._hang_up.set()
        return await asyncio.shield(self._connecting())

    async def last_listing(self) -> Listing | None:
        """Return the tools that the server last listed, if it ever has. This waits only while the gateway is new."""
        if self._is_listing_old:
            check = self.checking()
            if self._listing is None and (left := self._first_wait_ends - time.monotonic()) > 0:
                await asyncio.wait([check], timeout=left)
        return self._listing

    async def listing(self) -> Listing:
        """Return the tools of a server that is up. Raises `Unreachable`."""
        if self._is_listing_old or time.monotonic() - self._answered_at > SURELY_UP:
            await self.reach()
        return self._listing or {}

    async def reach(self) -> None:
        """Make sure that the server is up now, or raise `Unreachable`.

        Waiting holds a worker. So only one call waits for long, and none does for a server that was down.
        """
        earlier, check = self._check, self.checking()
        if check is not earlier:
            patience: float = self._short_wait if self._was_down else LIST_TIMEOUT
        else:
            patience = 0 if self._was_down else self._check_began + self._short_wait - time.monotonic()
        await asyncio.wait([check], timeout=max(0, patience, self._first_wait_ends - time.monotonic()))
        failure = check.result() if check.done() else "it has not answered yet"
        if failure:
            raise self._unreachable(failure)

    async def call(self, tool: str, arguments: dict[str, Any]) -> Result:
        """Send one call, once. Raises `Unreachable` if it was not sent, and otherwise `NoResult`."""
        if self._session is None:
            raise self._unreachable("its connection has closed")
        self._calls += 1
        try:
            async with asyncio.timeout(self.settings.call_timeout):
                result = await self._session.call_tool(tool, arguments)  # `Client.call_tool` would repeat it
        except Exception as error:
            self._answered_at = -math.inf
            if isinstance(error, NotTaken) or isinstance(error.__cause__, NotTaken):
                raise self._unreachable(_why(error)) from None
            failure = NoResult(f"the MCP server {self.name} gave no result for {tool}")
            failure.detail = _why(error)
            raise failure from None
        finally:
            self._calls -= 1
        self._answered_at = time.monotonic()
        return Result.read(result.structured_content)

    def _unreachable(self, why: str) -> Unreachable:
        error = Unreachable(f"the MCP server {self.name} cannot be reached")
        error.detail = why
        return error


def _why(error: BaseException) -> str:
    error = innermost(error)
    if isinstance(cause := error.__cause__ or error, NotTaken):
        return str(cause)
    return "the server did not answer in time" if isinstance(error, TimeoutError) else describe(error)
