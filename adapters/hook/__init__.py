"""Any system's webhooks, as events. The channel only receives, and the agent's replies go to the address in `to`."""

from functools import partial
from typing import Annotated, Any, Literal

from aiohttp import web
from pydantic import Field, ValidationInfo, field_validator

from gateway import Account, Adapter, Delivery, Host, Message, Rejected, Secrets, Word

from .event import Event, read_event
from .expressions import Expression
from .flapping import with_new_id_if_flapping
from .parse import Expressions, to_message
from .sources import SOURCES
from .verify import Encoding, Signing, standard_key

Header = Annotated[Word, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class HookSettings(Account):
    source: Literal["alertmanager", "grafana", "github", "gitlab", "stripe", "standard", "custom"]
    secret: Secrets
    to: Word | None = None

    id: Expression | None = None
    session: Expression | None = None
    text: Expression | None = None
    filter: Expression | None = None

    signature_header: Header | None = None
    signature_encoding: Encoding = "hex"
    signature_prefix: str = ""
    timestamp_header: Header = "X-Grafana-Alerting-Timestamp"

    @field_validator("secret")
    @classmethod
    def _is_usable(cls, secrets: Secrets, info: ValidationInfo) -> Secrets:
        if info.data.get("source") == "standard" and not all(standard_key(one.get_secret_value()) for one in secrets):
            raise ValueError("is not a Standard Webhooks secret, which is whsec_ followed by Base64")
        return secrets

    @field_validator("signature_header", "signature_encoding", "signature_prefix", "timestamp_header")
    @classmethod
    def _fits_the_source(cls, value: Any, info: ValidationInfo) -> Any:
        source = "grafana" if info.field_name == "timestamp_header" else "custom"
        if info.data.get("source", source) != source:
            raise ValueError(f"is only for `source: {source}`; remove it")
        if info.field_name in ("signature_encoding", "signature_prefix") and not info.data.get("signature_header"):
            raise ValueError("needs `signature_header`, the name of the header that holds the signature")
        return value

    @field_validator("allow_from", "merge")
    @classmethod
    def _is_for_chats(cls, value: Any) -> Any:
        raise ValueError("is for chats, and would lose events; remove it, and choose events with `filter`")


class Hook(Adapter[HookSettings]):
    Settings = HookSettings

    def __init__(self, settings: HookSettings, host: Host) -> None:
        super().__init__(settings, host)
        self.reply_to = settings.to
        self._source = SOURCES[settings.source]
        self.retry_window = self._source.retry_window
        self._expressions = Expressions(settings.id, settings.session, settings.text, settings.filter)
        self._signing = Signing(
            secrets=[secret.get_secret_value() for secret in settings.secret],
            header=settings.signature_header,
            encoding=settings.signature_encoding,
            prefix=settings.signature_prefix,
            timestamp_header=settings.timestamp_header,
        )

    @classmethod
    def ttl_for(cls, settings: HookSettings, shared_ttl: float | None) -> float:
        """The source's TTL, unless `dedupe.ttl` is set.

        Alerts ignore `dedupe.ttl`. A reminder has the key of its alert, so a TTL of days would drop every reminder.
        """
        source = SOURCES[settings.source]
        return source.ttl if source.sends_alerts else shared_ttl or source.ttl

    def verify(self, delivery: Delivery) -> Event | web.Response:
        if delivery.method != "POST":
            raise Rejected("send events with POST", 405, {"Allow": "POST"})
        self._source.verify(delivery, self._signing)
        event = read_event(delivery, secret_header=self._signing.header)
        return web.Response(text="pong\n") if self._source.is_ping(event) else event

    async def parse(self, event: Event) -> list[Message]:
        account: dict[str, Any] = {
            "provider": self.host.provider,
            "account_id": self.host.name,
            "sender": self.settings.source,
        }
        message = await self.host.walk(
            event.body, partial(to_message, **account), event, self._source, self._expressions
        )
        if self._source.sends_alerts and not self.settings.id:
            message = await with_new_id_if_flapping(message, self.host)
        return [message]
