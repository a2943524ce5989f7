"""The sections of the configuration file. Accounts and agent types bring their own settings."""

import os
import re
from abc import abstractmethod
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import tzlocal
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
)
from yarl import URL

from ..model.address import Address
from .fields import Account, Duration, HttpUrl, OneOrMany, Secret, Secrets, Settings, Word
from .notices import Notices

HISTORY = 7 * 86400
BACKLOG = 1_000_000
SESSION_BACKLOG = 2_000

Port = Annotated[int, Field(ge=0, le=65535)]


_POSTGRES = ("postgresql://", "postgres://")


def _store(value: str) -> str:
    if value.startswith(("redis://", "rediss://")):
        try:
            URL(value)
        except ValueError:
            raise ValueError(
                "not a Redis URL; write redis://user:password@host:6379/0, with the password percent-escaped"
            ) from None
    elif not value.startswith(_POSTGRES) and re.search(r"://|^:memory:$|:\d+(/\d*)?$|\b(host|dbname)=", value):
        raise ValueError("must be a file's path, or a URL that starts with postgresql://, redis:// or rediss://")
    return value


def _default_store() -> str:
    """The container image sets this variable, so that the store is on its volume unless the file names another."""
    return os.environ.get("GATEWAY_DEFAULT_STORE") or "gateway.db"


def _answer_word(value: str) -> str:
    if re.search("[,，、?？]", value):
        raise ValueError("holds a comma or a question mark; write several words as a list: [a, b]")
    return value


class ServerSettings(Settings):
    host: Word = "127.0.0.1"
    port: Port = 8080
    public_url: HttpUrl | None = None
    shutdown_grace: Duration = 25  # within the 30 s that Kubernetes allows


class OperatorSettings(Settings):
    token: Secrets
    read_only: bool = False


def _token_alone(value: Any) -> Any:
    return {"token": value} if isinstance(value, str | list) else value


def _user_header(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise ValueError("is not a header's name; write one such as X-Forwarded-User")
    if name.lower() in ("authorization", "proxy-authorization", "cookie"):
        raise ValueError("holds a secret, which would be recorded; name the header in which your proxy gives the user")
    return name


class AdminSettings(Settings):
    host: Word = "127.0.0.1"
    port: Port | None = None  # 8081, or any free port if that is taken
    token: Secrets | None = None
    operators: dict[str, Annotated[OperatorSettings, BeforeValidator(_token_alone)]] = {}
    user_header: Annotated[Word, AfterValidator(_user_header)] | None = None

    @field_validator("operators")
    @classmethod
    def _tell_apart(cls, operators: dict[str, OperatorSettings], info: ValidationInfo) -> dict[str, OperatorSettings]:
        owners = dict.fromkeys(info.data.get("token") or (), "admin.token")
        for name, operator in operators.items():
            if not re.fullmatch(r"[\w.@-]{1,64}", name):
                raise ValueError("an operator's name has up to 64 letters, digits and the signs . @ - _")
            for token in operator.token:
                if (owner := owners.setdefault(token, name)) != name:
                    raise ValueError(f"{owner} and {name} have the same token; give each their own")
        return operators


def _address_pattern(value: str) -> str:
    if "*" not in value:
        Address.parse(value)
    return value


class SendSettings(Settings):
    token: Secrets | None = None
    to: OneOrMany[Annotated[Word, AfterValidator(_address_pattern)]] = ["*"]


class AlertSettings(Settings):
    to: Word | None = None
    every: Duration = 300  # the shortest time between two digests


class TranscribeSettings(Settings):
    base_url: HttpUrl = "https://api.openai.com/v1"
    model: Word
    api_key: Secret | None = None
    headers: dict[str, Secret] = {}
    language: Word | None = None
    timeout: Duration = 120


class RedisSettings(Settings):
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]+$")] = "once"
    lease: Duration = 10
    replicas: NonNegativeInt | None = None  # how many must have each write; default: the most seen
    accept_data_loss: bool = False


class PostgresSettings(Settings):
    schema_name: Annotated[str, Field(pattern=r"^[a-z_][a-z0-9_]{0,62}$", alias="schema")] = "once"
    lease: Duration = 10
    durable_without_fsync: bool = False  # the service stores each commit by other means, as Neon does


class DedupeSettings(Settings):
    ttl: Duration | None = None


class Limits(Settings):
    backlog: PositiveInt = BACKLOG
    session_backlog: PositiveInt = SESSION_BACKLOG


class Answers(Settings):
    """Which typed answers count. `yes` and `no` add words."""

    named_only: bool = False  # a bare yes never approves
    yes: OneOrMany[Annotated[Word, AfterValidator(_answer_word)]] = []
    no: OneOrMany[Annotated[Word, AfterValidator(_answer_word)]] = []


class LogSettings(Settings):
    level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda v: str(v).lower())] = "info"
    format: Literal["auto", "json", "console"] = "auto"


class Commands(Settings):
    """The spellings of each chat command. A command that is left out keeps its agent type's default."""

    new: OneOrMany[Word] | None = None
    stop: OneOrMany[Word] | None = None


def _on_or_off(value: Any) -> Any:
    on, off = {"new": ["/new"], "stop": ["/stop"]}, dict[str, list[str]](new=[], stop=[])
    return {"true": on, "on": on, "false": off, "off": off}.get(str(value).lower(), value)


class AgentSettings(Settings):
    """The settings that every agent type has."""

    type: str = "echo"
    on_crash: Literal["hold", "resume"] = "hold"
    timeout: Duration = 600
    concurrency: PositiveInt = 64
    question_timeout: Duration = 23 * 3600  # some platforms take a reply for only 24 h
    group_history: Literal["shared", "each"] = "shared"
    commands: Annotated[Commands, BeforeValidator(_on_or_off)] = Field(default_factory=Commands)


class AccountWithAgent(Account):
    """The settings of an account that brings an agent of its own."""

    @abstractmethod
    def own_agent(self) -> tuple[type, AgentSettings]:
        """That agent's class and settings."""


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("is not a time zone that this machine knows; write one such as Asia/Shanghai") from None
    return name


TimeZone = Annotated[Word, AfterValidator(_timezone)]


class StoreSettings(Settings):
    """The settings that operators' commands read. They include none of the platforms' secrets."""

    store: Annotated[Word, AfterValidator(_store)] = Field(default_factory=_default_store)
    postgres: PostgresSettings = Field(default_factory=PostgresSettings)
    redis: RedisSettings = Field(default_factory=RedisSettings)
    history: Duration = HISTORY
    audit: Duration | None = None  # by default as long as `history`
    state_dir: Word | None = None
    timezone: TimeZone | None = None  # by default the machine's

    @property
    def zone(self) -> ZoneInfo | None:
        return ZoneInfo(self.timezone) if self.timezone else None

    @property
    def zone_or_local(self) -> ZoneInfo:
        """A zone with a name and with its changes of daylight saving, which the machine's present offset lacks."""
        return self.zone or ZoneInfo(tzlocal.get_localzone_name() or "UTC")

    @property
    def is_postgres(self) -> bool:
        return self.store.startswith(_POSTGRES)


class FileSettings(StoreSettings):
    server: ServerSettings = Field(default_factory=ServerSettings)
    admin: AdminSettings = Field(default_factory=AdminSettings)
    send: SendSettings = Field(default_factory=SendSettings)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    transcribe: TranscribeSettings | None = None
    dedupe: DedupeSettings = Field(default_factory=DedupeSettings)
    limits: Limits = Field(default_factory=Limits)
    notices: Notices = Field(default_factory=Notices)
    answers: Answers = Field(default_factory=Answers)
    log: LogSettings = Field(default_factory=LogSettings)
    middleware: OneOrMany[Word] = []
    adapters: dict[str, Word] = {}
    agent: dict[str, Any] = {}
    agents: dict[str, dict[str, Any]] = {}
    channels: dict[str, dict[str, dict[str, Any]]] = {}
