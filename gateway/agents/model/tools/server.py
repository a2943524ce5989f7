"""The connection to one MCP server. It is made again whenever it is needed, and no call is ever sent again."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import Context
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
import msgspec
from mcp import Client, ClientSession, MCPError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from ....runtime.errors import describe, innermost
from ....support.errors import AgentError
from ....support.jsonio import encode, read_json, well_formed
from ....support.logs import log
from ...remote import Unreachable
from .settings import ServerSettings
from .stderr import logged_stderr

START_TIMEOUT = 30
LIST_TIMEOUT = 10
FIRST_WAIT = 3  # from the gateway's start: how long a model's turn waits for a server to list its tools
SHORT_WAIT = 1  # of a call, for a server that was down, or that another call is waiting for already
SURELY_UP = 1  # for this long after its last answer, a server gets a read without a ping
LISTING_LASTS = 60  # not every server says when its tools have changed
MAX_PARTS = 1000  # of a result
MAX_RESULT = 20_000  # characters; however they are escaped, they fit an action's result

Listing = dict[str, types.Tool]


def _read_message(data: str | bytes, **options: Any) -> types.JSONRPCMessage:
    try:
        value = msgspec.json.decode(data)
    except ValueError:  # as for half an emoji, which a server in JavaScript writes when it cuts a text
        value = read_json(data)
    return types.jsonrpc_message_adapter.validate_python(value, **options)


# All three transports parse with this, and offer no other way to choose the parser. The SDK's own is several times
# slower, and loses a result that holds half an emoji, which would leave its write in doubt.
types.jsonrpc_message_adapter.validate_json = _read_message  # type: ignore[method-assign, assignment]


class Result(NamedTuple):
    text: str
    is_error: bool


class NoResult(AgentError):
    """A call was sent and got no result, so the tool may or may not have run."""


class _NotTaken(httpx2.RequestError):
    """The server certainly did not act on a POST."""


class _HttpClient(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        # The SDK resumes a broken stream with a GET. That this cannot connect says nothing about the call.
        if request.method != "POST":
            return await super().send(request, **options)
        try:
            response = await super().send(request, **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            raise _NotTaken("no connection could be made") from None
        if response.status_code in (401, 403):
            await response.aclose()
            raise _NotTaken(f"the server answered HTTP {response.status_code}; check its headers")
        return response


async def _cut_parts(message: Any, call_next: Any) -> Any:
    """Shorten a result before the SDK checks each of its parts, which would hold up the event loop."""
    result = await call_next(message)
    if isinstance(result, dict) and isinstance(parts := result.get("content"), list) and len(parts) > MAX_PARTS:
        parts[MAX_PARTS:] = [{"type": "text", "text": f"[cut off after {MAX_PARTS:,} of {len(parts):,} parts]"}]
    return result


@asynccontextmanager
async def _connect(name: str, settings: ServerSettings, folder: Path, on_message: Any) -> AsyncIterator[Client]:
    client_for = partial(
        Client, cache=None, validate_tool_results=False, message_handler=on_message, middleware=[_cut_parts]
    )
    if not settings.url:
        program, *args = settings.command
        process = StdioServerParameters(command=program, args=args, env=settings.env, cwd=folder)
        with logged_stderr(name, settings.env.values()) as stderr:
            async with client_for(stdio_client(process, stderr)) as client:
                yield client
        return
    async with _HttpClient(
        headers={name: value.get_secret_value() for name, value in settings.headers.items()},
        timeout=httpx2.Timeout(None, connect=LIST_TIMEOUT),
        max_redirects=0,  # following one would send the call again
        # A call on a connection that the server is just closing would be in doubt, so none is used twice.
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
    ) as http:
        transport = streamable_http_client(settings.url, http_client=http, keep_open_on_network_error=True)
        async with client_for(transport) as client:
            yield client


async def _answers_ping(session: ClientSession) -> bool:
    try:  # the newer protocol has no ping
        await (
            session.send_discover(session.protocol_version or "") if session.discover_result else session.send_ping()
        )
    except MCPError:
        return False
    return True


class Server:
    def __init__(self, name: str, settings: ServerSettings, folder: Path) -> None:
        self.name, self.settings, self._folder = name, settings, folder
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
                _connect(self.name, self.settings, self._folder, self._on_message) as client,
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
        began, pages = time.monotonic(), [await session.list_tools()]
        while cursor := pages[-1].next_cursor:
            pages.append(await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor)))
        self._listing, self._listed_at = {tool.name: tool for page in pages for tool in page.tools}, began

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
        await asyncio.wait([check], timeout=max(0, patience))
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
            if isinstance(error.__cause__, _NotTaken):
                raise self._unreachable(_why(error)) from None
            failure = NoResult(f"the MCP server {self.name} gave no result for {tool}")
            failure.detail = _why(error)
            raise failure from None
        finally:
            self._calls -= 1
        self._answered_at = time.monotonic()
        return Result(_text_of(result), result.is_error)

    def _unreachable(self, why: str) -> Unreachable:
        error = Unreachable(f"the MCP server {self.name} cannot be reached")
        error.detail = why
        return error


def _why(error: BaseException) -> str:
    error = innermost(error)
    if isinstance(error, MCPError) and isinstance(error.__cause__, _NotTaken):
        return str(error.__cause__)
    return "the server did not answer in time" if isinstance(error, TimeoutError) else describe(error)


def _text_of(result: types.CallToolResult) -> str:
    parts = [part.resource if isinstance(part, types.EmbeddedResource) else part for part in result.content]
    text = "\n".join(getattr(part, "text", "[a part that is not text was left out]") for part in parts)
    if not text and result.structured_content is not None:
        text = encode(result.structured_content).decode()
    if len(text) > MAX_RESULT:
        text = f"{text[:MAX_RESULT]}\n[cut off after {MAX_RESULT:,} of {len(text):,} characters]"
    return well_formed(text) or "[no output]"
