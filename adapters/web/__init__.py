"""The Web channel: an HTTP API, a reply stream, and an optional chat page. The store is its platform."""

from collections.abc import Iterable
from typing import Annotated, Any

from aiohttp import web
from pydantic import Field, PositiveInt

from gateway import Account, Adapter, Delivery, Host, Message, Outcome, Rejected, Reply, Secret, same_secret

from . import parse
from .answer import answer
from .events import events, guarded
from .limits import Limits
from .page import Page


class WebSettings(Account):
    token: Secret
    page: bool = False
    page_streams: PositiveInt = 1000
    page_new_visitors: PositiveInt = 300  # a minute
    page_backlog: PositiveInt = 1000
    page_text_mb: Annotated[float, Field(ge=1)] = 40  # an hour


class Web(Adapter[WebSettings]):
    Settings = WebSettings
    default_ttl = 24 * 3600
    reply_limit = 1_000_000
    resend_window = float("inf")

    def __init__(self, settings: WebSettings, host: Host) -> None:
        super().__init__(settings, host)
        self.page = f"/chat/{host.name}" if settings.page else ""

    @property
    def identity(self) -> str:
        return self.host.name

    def verify(self, delivery: Delivery) -> dict[str, Any]:
        self._authenticate(delivery.headers.get("Authorization", ""))
        if delivery.method != "POST":
            raise Rejected("send messages with POST", 405, {"Allow": "POST"})
        return parse.event(delivery)

    def _authenticate(self, authorization: str) -> None:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not same_secret(token.strip(), self.settings.token):
            raise Rejected("send the account's token as a bearer token", 401, {"WWW-Authenticate": "Bearer"})

    async def parse(self, event: dict[str, Any]) -> list[Message]:
        return [parse.message(self.host, event)]

    async def acknowledge(self, delivery: Delivery, admitted: list[tuple[Message, Outcome]]) -> web.Response:
        ((message, outcome),) = admitted
        prefer = ",".join(value for name, value in delivery.headers.items() if name.lower() == "prefer")
        return await answer(self.host, message, outcome, prefer)

    async def send(self, reply: Reply) -> None:
        """Clients read replies from the store, so a reply is delivered by being recorded as done."""

    def routes(self) -> Iterable[web.AbstractRouteDef]:
        yield web.get(
            f"/webhooks/{self.host.provider}/{self.host.name}/events", guarded(self._events), allow_head=False
        )
        if self.page:
            settings = self.settings
            limits = Limits(
                self.host,
                streams=settings.page_streams,
                new_visitors=settings.page_new_visitors,
                backlog=settings.page_backlog,
                megabytes=settings.page_text_mb,
            )
            yield from Page(self.host, self.page, settings.token.get_secret_value(), settings.typing, limits).routes()

    async def _events(self, request: web.Request) -> web.StreamResponse:
        self._authenticate(request.headers.get("Authorization", ""))
        return await events(
            self.host, request, parse.session(self.host, parse.name(request.query.get("session"), "session"))
        )
