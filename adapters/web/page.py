"""The chat page. A visitor is known by a signed cookie, and reaches only the session that it stands for."""

import hmac
import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import resources
from urllib.parse import quote

from aiohttp import web

from gateway import PAGE_HEADERS, Host, Rejected, same_secret

from . import files, parse
from .answer import answer
from .events import Events
from .limits import Limits
from .render import Renderer
from .streaming import guarded, write

COOKIE_LIFE = 30 * 86400
HISTORY = 100
MAX_TEXT = 20_000
MAX_BODY = 2**18  # that much text, with every character escaped
_ASSETS = {"chat.js": "text/javascript", "chat.css": "text/css"}


class Page:
    def __init__(self, host: Host, path: str, token: str, typing: bool, limits: Limits) -> None:
        self._host = host
        self._path = path
        self._token = token
        self._typing = typing
        self._limits = limits
        self._renderer = Renderer()
        # Named for the account rather than scoped to its path, since a proxy may serve the page under any.
        self._cookie = f"visitor-{quote(host.name)}"

    def routes(self) -> Iterator[web.RouteDef]:
        yield web.get(self._path, self._page)
        yield web.get(f"{self._path}/", self._without_slash)
        for name in _ASSETS:
            yield web.get(f"{self._path}/{name}", partial(self._asset, name))
        yield web.get(f"{self._path}/messages", guarded(self._history))
        yield web.post(f"{self._path}/messages", guarded(self._post))
        yield web.get(f"{self._path}/events", guarded(self._events), allow_head=False)
        yield web.get(f"{self._path}/files/{{id}}", guarded(self._file), allow_head=False)

    def _mac(self, purpose: str, visitor: str) -> str:
        text = f"{purpose} {self._host.name} {visitor}".encode(errors="surrogateescape")
        return hmac.digest(self._token.encode(), text, "sha256").hex()[:32]

    def _visitor(self, request: web.Request) -> str | None:
        visitor, _, proof = request.cookies.get(self._cookie, "").partition(".")
        return visitor if same_secret(proof, self._mac("cookie", visitor)) else None

    def _session_key(self, request: web.Request) -> str:
        visitor = self._visitor(request)
        if visitor is None:
            raise Rejected("reload the page, with cookies allowed", 401, {"WWW-Authenticate": "Cookie"})
        return f"visitor-{self._mac('session', visitor)}"  # shows in logs, so it must not give the cookie away

    async def _page(self, request: web.Request) -> web.Response:
        page = (
            resources.files(__package__)
            .joinpath("static", "index.html")
            .read_text("utf-8")
            .replace("{name}", self._host.name)
        )
        response = web.Response(text=page, content_type="text/html", headers=PAGE_HEADERS)
        visitor = self._visitor(request) or secrets.token_hex(16)
        secure = request.secure or request.headers.get("X-Forwarded-Proto") == "https"
        value = f"{visitor}.{self._mac('cookie', visitor)}"
        response.set_cookie(self._cookie, value, max_age=COOKIE_LIFE, httponly=True, samesite="Lax", secure=secure)
        return response

    async def _without_slash(self, request: web.Request) -> web.Response:
        return web.Response(status=308, headers={"Location": f"../{quote(self._host.name)}"})

    async def _asset(self, name: str, request: web.Request) -> web.Response:
        text = resources.files(__package__).joinpath("static", name).read_text("utf-8")
        return web.Response(text=text, content_type=_ASSETS[name], headers=PAGE_HEADERS)

    async def _post(self, request: web.Request) -> web.Response:
        # Another site cannot post here: a browser will not send Idempotency-Key across origins unasked.
        session_key = self._session_key(request)
        event = parse.event(await self._host.read(request, MAX_BODY), session_key)
        if len(event["body"]["text"]) > MAX_TEXT:
            raise Rejected(f"a message holds at most {MAX_TEXT:,} characters", 413)
        await self._limits.admit(parse.session(self._host, session_key), event["body"]["text"])
        ((message, outcome),) = await self._host.admit(event)
        return await answer(self._host, message, outcome)

    async def _history(self, request: web.Request) -> web.StreamResponse:
        session = parse.session(self._host, self._session_key(request))
        response = web.StreamResponse(headers={**PAGE_HEADERS, "Content-Type": "application/json"})
        async with self._limits.stream(request, session):
            said = [
                {"seq": item.seq, "id": item.message.id, "text": item.message.text, "duplicates": item.duplicates}
                for item in await self._host.sessions.recent(session, HISTORY)
            ]
            with suppress(ConnectionError):
                await response.prepare(request)
                await write(request, response, json.dumps({"messages": said}, ensure_ascii=False))
        return response

    async def _events(self, request: web.Request) -> web.StreamResponse:
        session = parse.session(self._host, self._session_key(request))
        async with self._limits.stream(request, session):
            describe = partial(files.describe, base=quote(self._host.name))  # relative to the page
            events = Events(self._host, request, session, describe, render=self._renderer.html, working=self._typing)
            return await events.stream()

    async def _file(self, request: web.Request) -> web.StreamResponse:
        return await files.serve(self._host, request, parse.session(self._host, self._session_key(request)))
