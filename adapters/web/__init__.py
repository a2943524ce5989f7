"""The Web channel: an HTTP API, a reply stream, and an optional chat page. The store is its platform."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from aiohttp import web

from gateway import (
    Adapter,
    Address,
    Attachment,
    Delivery,
    Destination,
    Host,
    Message,
    Outcome,
    Rejected,
    Reply,
    check_bearer,
    printable_name,
)

from . import files, parse
from .answer import answer
from .events import Events
from .page import Page
from .settings import WebSettings
from .streaming import guarded


class Web(Adapter[WebSettings]):
    Settings = WebSettings
    default_ttl = 24 * 3600
    reply_limit = 1_000_000
    resend_window = float("inf")
    keeps_files = 1e9  # keep files for as long as the store has the reply
    preview_interval = 0.1
    has_quotes = False

    def __init__(self, settings: WebSettings, host: Host) -> None:
        super().__init__(settings, host)
        self.page = f"/chat/{host.name}" if settings.page else ""

    @property
    def identity(self) -> str:
        return self.host.name

    def verify(self, delivery: Delivery) -> dict[str, Any]:
        check_bearer(delivery.headers, self.settings.token)
        if delivery.method != "POST":
            raise Rejected("send messages with POST", 405, {"Allow": "POST"})
        return parse.event(delivery)

    async def parse(self, event: dict[str, Any]) -> list[Message]:
        message = parse.message(self.host, event)
        if not (event.get("attached") and self.host.allows(message)):  # no agent would read a stranger's files
            return [message]
        stored = await self.host.sessions.store_files(message.key, event["attached"])
        return [parse.message(self.host, event | {"files": stored})]

    async def acknowledge(self, delivery: Delivery, admitted: list[tuple[Message, Outcome]]) -> web.Response:
        ((message, outcome),) = admitted
        return await answer(self.host, message, outcome, delivery.preferred_wait())

    async def send(self, reply: Reply) -> None:
        """Clients read replies from the store, so a reply is delivered by being recorded as done."""

    send_file = send_buttons = send

    def locate(self, address: Address) -> Destination:
        if len(address.id) > 255:
            raise ValueError(f"write {address.channel}:chat:SESSION; a session holds up to 255 characters")
        return Destination(address, {}, parse.session(self.host, address.id))

    async def update_preview(self, reply: Reply) -> None:
        """Show a draft on the session's streams. Here `reply.id` is the key of the message being answered."""
        await self.host.sessions.show_draft(reply.session, f"{reply.id}\n{reply.text}")

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return await self.host.sessions.download(attachment, limit)

    def routes(self) -> Iterable[web.AbstractRouteDef]:
        path = f"/webhooks/{self.host.provider}/{self.host.name}"
        yield web.get(f"{path}/events", guarded(self._events), allow_head=False)
        yield web.get(f"{path}/files/{{id}}", guarded(self._file), allow_head=False)
        if self.page:
            yield from Page(self.host, self.page, self.settings).routes()

    def _session_key(self, request: web.Request) -> str:
        check_bearer(request.headers, self.settings.token)
        return printable_name(request.query.get("session"), "session")

    async def _events(self, request: web.Request) -> web.StreamResponse:
        key = self._session_key(request)
        describe = partial(files.for_api, self.host, key)
        return await Events(self.host, request, parse.session(self.host, key), describe).stream()

    async def _file(self, request: web.Request) -> web.StreamResponse:
        session = parse.session(self.host, self._session_key(request))
        return await files.serve(request, await self.host.sessions.file(session, request.match_info["id"]))
