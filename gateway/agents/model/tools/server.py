"""The connection to one MCP server. It is made again whenever it is needed, and no call is ever sent again."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
from mcp import Client, ClientSession, MCPError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from ....runtime.errors import describe, innermost
from ....support.errors import AgentError
from ....support.jsonio import encode, well_formed
from ....support.logs import log
from ...remote import Unreachable
from .settings import ServerSettings
from .stderr import logged_stderr

START_TIMEOUT = 30
LIST_TIMEOUT = 10
FIRST_WAIT, LATER_WAIT = 5, 0.5  # of a model's turn, for a server that has never listed its tools
MAX_RESULT = 20_000  # characters; however they are escaped, they fit an action's result

Listing = dict[str, types.Tool]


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


@asynccontextmanager
async def _connect(name: str, settings: ServerSettings, folder: Path) -> AsyncIterator[Client]:
    if not settings.url:
        program, *args = settings.command
        process = StdioServerParameters(command=program, args=args, env=settings.env, cwd=folder)
        with logged_stderr(name, settings.env.values()) as stderr:
            async with Client(stdio_client(process, stderr), cache=None, validate_tool_results=False) as client:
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
        async with Client(transport, cache=None, validate_tool_results=False) as client:
            yield client


async def _list_tools(session: ClientSession) -> Listing:
    async with asyncio.timeout(LIST_TIMEOUT):
        pages = [await session.list_tools()]
        while cursor := pages[-1].next_cursor:
            pages.append(await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor)))
    return {tool.name: tool for page in pages for tool in page.tools}


class Server:
    def __init__(self, name: str, settings: ServerSettings, folder: Path) -> None:
        self.name, self.settings, self._folder = name, settings, folder
        self._listing: Listing | None = None  # the latest
        self._session: ClientSession | None = None
        self._start: asyncio.Future[str] | None = None  # gives why the connection failed, or ""
        self._hang_up = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._calls = 0  # under way
        self._wait: float = FIRST_WAIT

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
                _connect(self.name, self.settings, self._folder) as client,
            ):
                self._listing = await _list_tools(client.session)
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
        if self._session is None:
            for task in self._tasks:
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def last_listing(self) -> Listing | None:
        """Return the tools that the server last listed, if it ever has.

        A server that is down delays this only briefly.
        """
        if self._listing is None:
            await asyncio.wait([self._connecting()], timeout=self._wait)
            self._wait = LATER_WAIT
        return self._listing

    async def reach(self) -> Listing:
        """List the server's tools afresh, which also shows that it is up. Raises `Unreachable`."""
        if session := self._session:
            try:
                self._listing = await _list_tools(session)
                return self._listing
            except Exception as error:
                if self._calls:  # it may only be busy, and hanging up would leave those calls in doubt
                    raise self._unreachable(_why(error)) from None
                if self._session is session:
                    self._session = None
                    self._hang_up.set()
        if failure := await asyncio.shield(self._connecting()):
            raise self._unreachable(failure)
        return self._listing or {}

    async def call(self, tool: str, arguments: dict[str, Any]) -> Result:
        """Send one call, once. Raises `Unreachable` if it was not sent, and otherwise `NoResult`."""
        if self._session is None:
            raise self._unreachable("its connection has closed")
        self._calls += 1
        try:
            async with asyncio.timeout(self.settings.call_timeout):
                result = await self._session.call_tool(tool, arguments)  # `Client.call_tool` would repeat it
        except Exception as error:
            if isinstance(error.__cause__, _NotTaken):
                raise self._unreachable(_why(error)) from None
            failure = NoResult(f"the MCP server {self.name} gave no result for {tool}")
            failure.detail = _why(error)
            raise failure from None
        finally:
            self._calls -= 1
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
