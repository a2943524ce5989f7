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
from .customers import Person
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
MAX_SEED = 100
_SCRIPTS = "chat composer content downloads log outbox page panel site stopped stream uploads"
_ASSETS = {"chat.css": "text/css"} | {f"{name}.js": "text/javascript" for name in _SCRIPTS.split()}


def _static(name: str) -> str:
    return resources.files(__package__).joinpath("static", name).read_text("utf-8")


def _framed_by(origins: list[str]) -> dict[str, str]:
    """The headers of the page in a site's panel, where files are shown from `blob:` URLs."""
    policy = (
        "default-src 'self'; img-src 'self' data: blob:; media-src blob:; base-uri 'none'; form-action 'none'; "
        f"frame-ancestors {' '.join(origins)}"
    )
    return PAGE_HEADERS | {"Content-Security-Policy": policy}


class Page:
    def __init__(self, host: Host, path: str, settings: WebSettings) -> None:
        self._host = host
        self._path = path
        self._settings = settings
        self._channel = f"{host.provider}/{host.name}"
        self._visitors = Visitors(host.name, settings.token, settings.identity_secret or [])
        self._typing = settings.typing or settings.preview
        self._limits = Limits(host, settings)
        self._renderer = Renderer()

    def routes(self) -> Iterator[web.RouteDef]:
        yield web.get(self._path, guarded(self._page))
        yield web.get(f"{self._path}/", self._without_slash)
        for name in _ASSETS:
            yield web.get(f"{self._path}/{name}", partial(self._asset, name))
        if self._settings.embed:
            yield web.get(f"{self._path}/embed.js", self._embed_script)
            yield web.post(f"{self._path}/pass", guarded(self._pass))
        yield web.get(f"{self._path}/messages", guarded(self._history))
        yield web.post(f"{self._path}/messages", guarded(self._post))
        yield web.get(f"{self._path}/events", guarded(self._events), allow_head=False)
        yield web.get(f"{self._path}/files/{{id}}", guarded(self._file), allow_head=False)
        upload = "messages/{seq:[0-9]{1,18}}/files/{number:[0-9]}"
        yield web.get(f"{self._path}/{upload}", guarded(self._upload), allow_head=False)

    def _session(self, request: web.Request) -> str:
        return parse.session(self._host, self._visitors.person(request).id)

    def _language(self, request: web.Request) -> str:
        return words.language_for(self._settings.language, request.headers.get("Accept-Language", ""))

    async def _embed_script(self, request: web.Request) -> web.Response:
        own = words.in_language(self._language(request))
        title = self._settings.title or own["title"]
        settings = {"origins": self._settings.embed, "title": title, "close": own["close"], "newer": own["newer"]}
        script = f"((settings) => {{\n{_static('embed.js')}}})({json.dumps(settings)});\n"
        return web.Response(text=script, content_type="text/javascript", headers=PAGE_HEADERS)

    async def _pass(self, request: web.Request) -> web.Response:
        seed = (await self._host.read(request, MAX_SEED)).body
        return web.json_response({"pass": self._visitors.new_pass(request, seed)}, headers=PAGE_HEADERS)

    async def _page(self, request: web.Request) -> web.Response:
        settings, language = self._settings, self._language(request)
        origins = settings.embed if "embed" in request.query else []
        if "embed" in request.query and not origins:
            raise Rejected("no site may embed this chat; list its origin under the account's embed", 404)
        own = words.in_language(language)
        limits = {"maxText": MAX_TEXT, "maxFiles": MAX_FILES, "maxUpload": self._limits.max_upload}
        fields = own | {
            "name": self._host.name,
            "language": "zh-CN" if language == "zh" else language,
            "title": settings.title or own["title"],
            "greeting": settings.greeting.strip(),
            "autofocus": "" if origins else "autofocus",
            "twice_hidden": "" if settings.send_twice else "hidden",
            "attach_hidden": "" if self._limits.max_upload else "hidden",
            "settings": json.dumps({"words": own, "origins": origins, **limits}, ensure_ascii=False),
        }
        page = Template(_static("index.html")).substitute({name: html.escape(text) for name, text in fields.items()})
        if origins:
            return web.Response(text=page, content_type="text/html", headers=_framed_by(origins))
        response = web.Response(text=page, content_type="text/html", headers=PAGE_HEADERS)
        self._visitors.set_cookie(request, response)
        return response

    async def _without_slash(self, request: web.Request) -> web.Response:
        return web.Response(status=308, headers={"Location": f"../{quote(self._host.name)}"})

    async def _asset(self, name: str, request: web.Request) -> web.Response:
        return web.Response(text=_static(name), content_type=_ASSETS[name], headers=PAGE_HEADERS)

    async def _post(self, request: web.Request) -> web.Response:
        # Another site cannot post here: a browser will not send Idempotency-Key across origins unasked.
        person = self._visitors.person(request)
        if request.content_type != "multipart/form-data":
            delivery = await self._host.read(request, MAX_BODY)
            return await self._admit(person, await delivery.parse_with(partial(parse.event, session=person.id)), [])
        most = self._limits.max_upload
        if not most:
            raise Rejected("this chat takes no files", 413)
        if request.content_length is None or "Content-Encoding" in request.headers:  # its size must be known ahead
            raise Rejected("a form needs a Content-Length, and no Content-Encoding", 411)
        if request.content_length > most + MAX_BODY:
            raise Rejected(f"a message holds at most {most:,} bytes of files", 413)
        with self._limits.upload(parse.session(self._host, person.id), request.content_length):
            delivery, attached = await uploads.read(request, MAX_BODY, most)
            event = await delivery.parse_with(partial(parse.event, session=person.id, has_files=True))
            event["body"]["files"] = parse.digests(attached)
            return await self._admit(person, event, attached)

    async def _admit(self, person: Person, event: dict[str, Any], attached: list[File]) -> web.Response:
        event["sender_name"] = person.name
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
        ((message, outcome),) = await self._host.admit(event | {"attached": attached})
        return await answer(self._host, message, outcome)

    async def _history(self, request: web.Request) -> web.StreamResponse:
        visitor, before = self._visitors.person(request).id, cursor(request.query.get("before"), END)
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
        person = self._visitors.person(request)
        session = parse.session(self._host, person.id)
        async with self._limits.stream(request, session):
            return await PageEvents(self._host, request, session, self._renderer, self._typing, person.until).stream()

    async def _file(self, request: web.Request) -> web.StreamResponse:
        session = self._session(request)
        with self._limits.download(session):
            return await files.serve(request, await self._host.sessions.file(session, request.match_info["id"]))

    async def _upload(self, request: web.Request) -> web.StreamResponse:
        session = self._session(request)
        seq, number = int(request.match_info["seq"]), int(request.match_info["number"])
        with self._limits.download(session):
            return await files.serve(request, await self._host.sessions.upload(session, seq, number))
