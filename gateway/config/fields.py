"""The types that settings are made of. Adapters build theirs from the same."""

import re
from typing import Annotated, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator
from yarl import URL

from ..model.language import LanguageSetting

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_TERM = re.compile(r"(?<!\d)(\d++(?:\.\d++)?) *+(ms|[smhdw]) *")
MAX_DURATION = 3650 * 86400

T = TypeVar("T")


def parse_duration(value: object) -> float:
    text = str(value).strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        text += "s"
    if not text or _TERM.sub("", text):
        raise ValueError("not a duration; write seconds, or 90s, 5m, 24h, 8d")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _TERM.findall(text))
    if seconds > MAX_DURATION:
        raise ValueError("longer than ten years; a bare number counts seconds")
    return seconds


def format_duration(seconds: float) -> str:
    for unit in "dhm":
        if seconds >= _UNITS[unit] * (2 if unit == "d" else 1) and round(seconds / _UNITS[unit] * 10, 6) % 1 == 0:
            return f"{seconds / _UNITS[unit]:g}{unit}"
    return f"{seconds:g}s"


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("must be longer than 0; write seconds, or 90s, 5m, 24h, 8d")
    return seconds


def at_most(longest: float) -> AfterValidator:
    """A limit on a `Duration`."""

    def check(seconds: float) -> float:
        if seconds > longest:
            raise ValueError(f"must be at most {format_duration(longest)}")
        return seconds

    return AfterValidator(check)


def _word(value: object) -> object:
    if isinstance(value, str):
        value = value.strip()
        if not value:
            raise ValueError("is empty; give it a value")
        if not value.isprintable():
            raise ValueError("holds a line break or an invisible character; paste it again")
    return value


def _http_url(value: str) -> str:
    try:
        url = URL(value)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("not a URL; start it with https:// or http://")
    return str(url)


def _origin(value: str) -> str:
    url = URL(value)
    if url.path != "/" or url.query_string or url.user:
        raise ValueError("must be an origin, such as https://example.com; remove the rest")
    return str(url.origin())


def off_is_zero(value: object) -> object:
    return 0 if str(value).lower() in ("off", "false") else value


DurationOrOff = Annotated[float, BeforeValidator(lambda value: parse_duration(off_is_zero(value)))]
Duration = Annotated[float, BeforeValidator(parse_duration), AfterValidator(_positive)]
Word = Annotated[str, BeforeValidator(_word)]
Secret = Annotated[SecretStr, BeforeValidator(_word)]
HttpUrl = Annotated[Word, AfterValidator(_http_url)]
Origin = Annotated[HttpUrl, AfterValidator(_origin)]


# A list. A single value counts as a list of one.
OneOrMany = Annotated[list[T], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]

# One secret, or several during a rotation, with the newest first
Secrets = Annotated[OneOrMany[Secret], Field(min_length=1)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True)


def _one_sender(value: str) -> str:
    if "," in value:
        raise ValueError("holds a comma; write several senders as a list: [a, b]")
    return value


Senders = OneOrMany[Annotated[Word, AfterValidator(_one_sender)]]


class DeskSettings(Settings):
    """Who can take over an account's conversations. Without `to`, only the console's operators can."""

    to: Word | None = None
    by: Senders = []
    wait: Duration = 600
    idle: Duration = 12 * 3600

    @model_validator(mode="after")
    def _names_its_colleagues(self) -> Self:
        if bool(self.to) != bool(self.by) or "*" in self.by:
            raise ValueError("needs both `to`, the desk's chat, and `by`, the ids of the colleagues there; or neither")
        return self


def _true_is_empty(value: object) -> object:
    return {"true": {}, "false": None}.get(str(value).lower(), value)


class Account(Settings):
    """The settings that every account has. An adapter's settings extend this class."""

    agent: Word | None = None
    ttl: Duration | None = None
    allow_from: Senders = ["*"]
    language: LanguageSetting | None = None
    merge: DurationOrOff = 0
    merge_max: Duration = 10
    typing: bool = True
    buttons: bool = True
    preview: bool = False
    desk: Annotated[DeskSettings | None, BeforeValidator(_true_is_empty)] = None
    max_attachment_mb: Annotated[float, Field(gt=0, le=1024)] = 25
