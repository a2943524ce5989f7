"""Serves one account at `/mcp/{name}`. The MCP SDK speaks the protocol; it keeps no session, so any replica will do."""

import asyncio
import time
from collections.abc import AsyncIterator, MutableMapping
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any

from aiohttp import web
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from yarl import URL

from ...channel.channel import Channel
from ...channel.http import Delivery, check_bearer, printable_name, read_delivery
from ...model.message import Message
from ...support.errors import Rejected, StoreUnavailable
from ...support.jsonio import read_json
from ...support.logs import log
from .tools import ServedTools, Visit

SENDER_HEADER = "X-Sender"
MAX_REQUEST = 2**20  # bytes
MAX_VISITS = 1000  # of one account, at once in one process
CLOSES_SINCE = "2026-07-28"  # from this revision of MCP on, a client that gives up must close its connection
LEAST_PATIENCE = 4  # seconds for which an older client is sure to wait; the least patient known waits 5


class Endpoint:
    def __init__(self, tools: ServedTools, channel: Channel, public_url: str) -> None:
        self._tools, self._channel, self._origin = tools, channel, str(URL(public_url).origin())
        self._visits: dict[asyncio.Event, tuple[str, str]] = {}  # set if its client has given up; its sender and id
        server: Server[Any] = Server(
            "once-gateway",
            version=version("once-gateway"),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            get_tool_input_schema=lambda name: None,  # or the SDK would list the tools for each call
        )
        self._sdk = StreamableHTTPSessionManager(server, stateless=True, json_response=True)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async def run() -> None:  # the SDK must be entered and left in one task
            async with self._sdk.run():
                started.set()
                await asyncio.Future()

        started, task = asyncio.Event(), asyncio.create_task(run())
        await started.wait()
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _list_tools(self, context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=await self._tools.listed(_visit_of(context).caller))

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        return await self._tools.call(_visit_of(context), params.name, params.arguments or {})

    async def handle(self, request: web.Request) -> web.StreamResponse:
        try:
            visit = Visit(self._caller(request))
            delivery = await read_delivery(request, MAX_REQUEST)
            asked = await delivery.parse_with(_read_request)
        except Rejected as rejection:
            log.warning("rejected", channel=self._channel.id, status=rejection.status, reason=str(rejection))
            code = types.PARSE_ERROR if isinstance(rejection, _NotJson) else types.INVALID_REQUEST
            body = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": str(rejection)}}
            return web.json_response(body, status=rejection.status, headers=rejection.headers)
        self._note_cancellation(visit.caller.sender, asked)
        self._visits[given_up := asyncio.Event()] = visit.caller.sender, str(asked.get("id"))
        began, closes = time.monotonic(), request.headers.get("MCP-Protocol-Version", "") >= CLOSES_SINCE
        try:
            response = await self._through_sdk(request, delivery.body, visit)
        finally:
            del self._visits[given_up]
        with suppress(ConnectionError, StoreUnavailable):  # then the outcome is only kept for longer
            await response.prepare(request)
            await response.write_eof()
            may_have_left = given_up.is_set() or not (closes or time.monotonic() - began < LEAST_PATIENCE)
            if response.status == 200 and not may_have_left:
                await self._tools.note_collected(visit)
        return response

    def _caller(self, request: web.Request) -> Message:
        """Who is calling, as a message. Raises `Rejected` unless they may."""
        adapter = self._channel.adapter
        if request.headers.get("Origin", self._origin) != self._origin:
            raise Rejected("a web page of another origin may not call this", 403)
        check_bearer(request.headers, adapter.settings.token)
        if request.method != "POST":
            raise Rejected("send requests with POST; there is no stream and no session", 405, {"Allow": "POST"})
        if len(self._visits) >= MAX_VISITS:
            raise Rejected(f"the account has {MAX_VISITS:,} requests under way", 429, {"Retry-After": "1"})
        senders = [
            printable_name(one, f"in {SENDER_HEADER}, an id") for one in request.headers.getall(SENDER_HEADER, ())
        ]
        if senders[1:]:
            raise Rejected(f"send {SENDER_HEADER} once", 400)
        place: dict[str, Any] = {"provider": adapter.host.provider, "account_id": adapter.host.name}
        caller = Message(**place, session_key="-", id="-", sender="".join(senders), channel=self._channel.id)
        if not adapter.host.allows(caller):
            raise Rejected(f"the sender in {SENDER_HEADER} is not in allow_from", 403)
        return caller

    def _note_cancellation(self, sender: str, asked: dict[str, Any]) -> None:
        """An older client that gives up on a request says so, and may leave its connection open."""
        if asked.get("method") == "notifications/cancelled" and isinstance(params := asked.get("params"), dict):
            for given_up, whose in self._visits.items():
                if whose == (sender, str(params.get("requestId"))):
                    given_up.set()

    async def _through_sdk(self, request: web.Request, body: bytes, visit: Visit) -> web.Response:
        """Hand a request to the SDK, which is an ASGI application."""
        headers = [(name.lower(), value) for name, value in request.raw_headers]
        scope = {"type": "http", "method": "POST", "path": request.path, "query_string": b"", "headers": headers}
        incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": body})
        sent: list[MutableMapping[str, Any]] = []

        async def send(event: MutableMapping[str, Any]) -> None:
            sent.append(event)

        await self._sdk.handle_request(scope | {"visit": visit}, incoming.get, send)
        start, *chunks = sent
        own = {name.decode(): value.decode() for name, value in start.get("headers", ())}
        return web.Response(status=start["status"], headers=own, body=b"".join(one.get("body", b"") for one in chunks))


class _NotJson(Rejected):
    pass


def _read_request(delivery: Delivery) -> dict[str, Any]:
    try:
        asked = read_json(delivery.body)
    except ValueError:
        raise _NotJson("the body is not JSON in UTF-8, or holds too much", 400) from None
    if not isinstance(asked, dict):
        raise Rejected("send one request as a JSON object", 400)
    return asked


def _visit_of(context: ServerRequestContext[Any]) -> Visit:
    assert context.request
    visit: Visit = context.request.scope["visit"]
    return visit
