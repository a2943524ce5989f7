"""Opens a client of the MCP SDK, over stdio or either kind of HTTP, set up so that it never sends a call twice."""

import asyncio
from collections.abc import AsyncIterator, Container
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import msgspec
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._per_request_error import PerRequestError

from ....runtime.errors import innermost
from ....support.jsonio import encode, read_json
from ..prompt import Json
from .settings import ServerSettings
from .stderr import logged_stderr

CONNECT_TIMEOUT = 10
CLOSE_TIMEOUT = 2  # for the request that ends a session, which the gateway waits for when it stops
MAX_EVENT = 32 * 2**20  # bytes of one message in an event stream


def _read_message(data: str | bytes, **options: Any) -> types.JSONRPCMessage:
    try:
        value = msgspec.json.decode(data)
    except ValueError:  # as for half an emoji, which a server in JavaScript writes when it cuts a text
        value = msgspec.json.decode(encode(read_json(data)))
    return types.jsonrpc_message_adapter.validate_python(value, **options)


# All three transports parse with this, and offer no other way to choose the parser. The SDK's own is several times
# slower, and loses a result that holds half an emoji, which would leave its write in doubt.
types.jsonrpc_message_adapter.validate_json = _read_message  # type: ignore[method-assign, assignment]


class NotTaken(PerRequestError):
    """The server certainly did not act on a POST."""


class _HttpClient(httpx2.AsyncClient):
    def __init__(self, settings: ServerSettings) -> None:
        super().__init__(
            headers={name: value.get_secret_value() for name, value in settings.headers.items()},
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
            max_redirects=0,  # following one would send the call again
            # A call on a connection that the server is just closing would be in doubt, so none is used twice.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
        )

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        # The SDK resumes a broken stream with a GET. That this cannot connect says nothing about the call.
        if request.method != "POST":
            async with asyncio.timeout(CLOSE_TIMEOUT if request.method == "DELETE" else None):
                return await super().send(request, **options)
        try:
            response = await super().send(request, **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            raise NotTaken("no connection could be made") from None
        if response.status_code in (401, 403):
            await response.aclose()
            raise NotTaken(f"the server answered HTTP {response.status_code}; check its headers")
        return response


async def _tolerate(tools: Container[str], message: Any, call_next: Any) -> Json:
    """Keep the SDK from refusing a whole answer for a part that it does not know, or that is of no use here.

    A call's result is passed through unread, as its `structuredContent`.
    """
    result: Json = await call_next(message)
    if message.method == "tools/call" and result.get("resultType", "complete") == "complete":
        return {"resultType": "complete", "content": [], "structuredContent": result}
    if message.method == "tools/list" and isinstance(listed := result.get("tools"), list):
        wanted = [tool for tool in listed if isinstance(tool, dict) and str(tool.get("name")) in tools]
        result["tools"] = [
            tool | {"inputSchema": (tool.get("inputSchema") or {}) | {"type": "object"}} for tool in wanted
        ]
    return result


@asynccontextmanager
async def connect(name: str, settings: ServerSettings, folder: Path, on_message: Any) -> AsyncIterator[Client]:
    middleware = [partial(_tolerate, settings.tools)]
    client_for = partial(
        Client, cache=None, validate_tool_results=False, message_handler=on_message, middleware=middleware
    )
    async with AsyncExitStack() as stack:
        if settings.url:
            yield await _over_http(stack, client_for, settings.url, settings)
        else:
            program, *args = settings.command
            process = StdioServerParameters(command=program, args=args, env=settings.env, cwd=folder)
            stderr = stack.enter_context(logged_stderr(name, settings.env.values()))
            yield await stack.enter_async_context(client_for(stdio_client(process, stderr)))


async def _over_http(stack: AsyncExitStack, client_for: partial[Client], url: str, settings: ServerSettings) -> Client:
    """Try streamable HTTP, and if the server refuses that, the older transport. MCP prescribes this order."""
    http = await stack.enter_async_context(_HttpClient(settings))
    try:
        newer = streamable_http_client(
            url, http_client=http, keep_open_on_network_error=True, max_sse_event_size=MAX_EVENT
        )
        return await stack.enter_async_context(client_for(newer))
    except Exception as error:
        if not isinstance(refusal := innermost(error), MCPError) or refusal.__cause__:
            raise
    older = sse_client(url, httpx_client_factory=lambda *_, **__: _HttpClient(settings), max_sse_event_size=MAX_EVENT)
    try:
        return await stack.enter_async_context(client_for(older, mode="legacy"))
    except Exception:
        raise NotTaken(f"it took neither streamable HTTP ({refusal}) nor SSE; check its url") from None
