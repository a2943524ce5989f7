"""The chat page's routes."""

import html
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import resources
from string import Template
from typing import Any
from urllib.parse import quote

from aiohttp import web

from gateway import PAGE_HEADERS, File, Host, Rejected

from . import files, parse, uploads, words
from .answer import answer
from .events import END, cursor
from .limits import MAX_FILES, Limits
from .page_events import PageEvents, describe_message
from .render import Renderer
from .settings import WebSettings
from .streaming import guarded, write
from .visitors import Visitors

HISTORY = 100
MAX_TEXT = 20_000
MAX_BODY = 2**18  # that much text, with every character escaped
_SCRIPTS = ("chat", "composer", "content", "log", "outbox", "page", "stream", "uploads")
_ASSETS = {"chat.css": "text/css"} | {f"{name}.js": "text/javascript" for name in _SCRIPTS}


def _static(name: str) -> str:
    return resources.files(__package__).joinpath("static", name).read_text("utf-8")


class Page:
    def __init__(self, host: Host, path: str, settings: WebSettings) -> None:
        self._host = host
        self._path = path
        self._settings = settings
        self._channel = f"{host.provider}/{host.name}"
        self._visitors = Visitors(host.name, settings.token)
        self._typing = settings.typing or settings.preview
        self._limits = Limits(host, settings)
        self._renderer = Renderer()

    def routes(self) -> Iterator[web.RouteDef]:
        yield web.get(self._path, self._page)
        yield web.get(f"{self._path}/", self._without_slash)
        for name in _ASSETS:
            yield web.get(f"{self._path}/{name}", partial(self._asset, name))
        yield web.get(f"{self._path}/messages", guarded(self._history))
        yield web.post(f"{self._path}/messages", guarded(self._post))
        yield web.get(f"{self._path}/events", guarded(self._events), allow_head=False)
        yield web.get(f"{self._path}/files/{{id}}", guarded(self._file), allow_head=False)
        upload = "messages/{seq:[0-9]{1,18}}/files/{number:[0-9]}"
        yield web.get(f"{self._path}/{upload}", guarded(self._upload), allow_head=False)

    def _session_key(self, request: web.Request) -> str:
        """The visitor's session. The page also names it, since another tab may have replaced the cookie."""
        session_key = self._visitors.session_key(request)
        if session_key is None or request.query.get("visitor", session_key) != session_key:
            raise Rejected("reload the page, with cookies allowed", 401, {"WWW-Authenticate": "Cookie"})
        return session_key

    async def _page(self, request: web.Request) -> web.Response:
        settings = self._settings
        language = words.language_for(settings.language, request.headers.get("Accept-Language", ""))
        own = words.in_language(language)
        limits = {"maxText": MAX_TEXT, "maxFiles": MAX_FILES, "maxUpload": self._limits.max_upload}
        fields = own | {
            "name": self._host.name,
            "language": "zh-CN" if language == "zh" else language,
            "title": settings.title or own["title"],
            "greeting": settings.greeting.strip(),
            "twice_hidden": "" if settings.send_twice else "hidden",
            "attach_hidden": "" if self._limits.max_upload else "hidden",
            "settings": json.dumps({"words": own, **limits}, ensure_ascii=False),
        }
        page = Template(_static("index.html")).substitute({name: html.escape(text) for name, text in fields.items()})
        response = web.Response(text=page, content_type="text/html", headers=PAGE_HEADERS)
        self._visitors.renew(request, response)
        return response

    async def _without_slash(self, request: web.Request) -> web.Response:
        return web.Response(status=308, headers={"Location": f"../{quote(self._host.name)}"})

    async def _asset(self, name: str, request: web.Request) -> web.Response:
        return web.Response(text=_static(name), content_type=_ASSETS[name], headers=PAGE_HEADERS)

    async def _post(self, request: web.Request) -> web.Response:
        # Another site cannot post here: a browser will not send Idempotency-Key across origins unasked.
        session_key = self._session_key(request)
        if request.content_type != "multipart/form-data":
            delivery = await self._host.read(request, MAX_BODY)
            return await self._admit(await delivery.parse_with(partial(parse.event, session=session_key)), [])
        most = self._limits.max_upload
        if not most:
            raise Rejected("this chat takes no files", 413)
        if request.content_length is None or "Content-Encoding" in request.headers:  # its size must be known ahead
            raise Rejected("a form needs a Content-Length, and no Content-Encoding", 411)
        if request.content_length > most + MAX_BODY:
            raise Rejected(f"a message holds at most {most:,} bytes of files", 413)
        with self._limits.upload(parse.session(self._host, session_key), request.content_length):
            delivery, attached = await uploads.read(request, MAX_BODY, most)
            event = await delivery.parse_with(partial(parse.event, session=session_key, has_files=True))
            event["body"]["files"] = parse.digests(attached)
            return await self._admit(event, attached)

    async def _admit(self, event: dict[str, Any], attached: list[File]) -> web.Response:
        sessions, message = self._host.sessions, parse.message(self._host, event)
        if len(message.text) > MAX_TEXT:
            raise Rejected(f"a message holds at most {MAX_TEXT:,} characters", 413)
        if not self._host.allows(message):
            attached = []  # no agent would read them; the message itself goes on, so that operators see who wrote
        size = await sessions.bytes_to_store(message.key, attached)
        try:
            await self._limits.admit(message.session, message.text, size)
        except Rejected:
            if attached or not await sessions.skips_queue(self._channel, message):
                raise
            await self._limits.admit(message.session, message.text, skips_queue=True)
        event["files"] = await sessions.store_files(message.key, attached)
        ((message, outcome),) = await self._host.admit(event)
        return await answer(self._host, message, outcome)

    async def _history(self, request: web.Request) -> web.StreamResponse:
        visitor, before = self._session_key(request), cursor(request.query.get("before"), END)
        session = parse.session(self._host, visitor)
        response = web.StreamResponse(headers={**PAGE_HEADERS, "Content-Type": "application/json"})
        async with self._limits.stream(request, session):
            found = await self._host.sessions.recent(session, HISTORY + 1, before=before)
            said = [describe_message(self._host, item) for item in found[-HISTORY:]]
            stop = await self._host.sessions.spellings(self._channel, "stop")
            body = {"visitor": visitor, "messages": said, "more": len(found) > HISTORY, "stop": stop}
            with suppress(ConnectionError):
                await response.prepare(request)
                await write(request, response, json.dumps(body, ensure_ascii=False))
        return response

    async def _events(self, request: web.Request) -> web.StreamResponse:
        session = parse.session(self._host, self._session_key(request))
        async with self._limits.stream(request, session):
            return await PageEvents(self._host, request, session, self._renderer, self._typing).stream()

    async def _file(self, request: web.Request) -> web.StreamResponse:
        session = parse.session(self._host, self._session_key(request))
        with self._limits.download(session):
            return await files.serve(request, await self._host.sessions.file(session, request.match_info["id"]))

    async def _upload(self, request: web.Request) -> web.StreamResponse:
        session = parse.session(self._host, self._session_key(request))
        seq, number = int(request.match_info["seq"]), int(request.match_info["number"])
        with self._limits.download(session):
            return await files.serve(request, await self._host.sessions.upload(session, seq, number))
