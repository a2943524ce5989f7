"""The operator's list of servers and tools, which alone decides what is offered and what needs a yes."""

import json
import re
from typing import Annotated, Any, Literal, Self

import regex
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ....config.fields import Duration, HttpUrl, OneOrMany, Secret, Senders, Settings, Word
from ....config.source import typed
from ....model.address import Address
from ....runtime.arguments import QuestionOptions

Name = Annotated[Word, Field(max_length=128)]


PLACEHOLDERS = ("sender", "sender_phone", "address", "token")
_BRACED_NAME = re.compile(r"\{+ *[^\W\d][\w.-]* *\}+")
_EACH = ""  # stands for each argument of the key
Number = Annotated[float, Field(strict=True, allow_inf_nan=False), BeforeValidator(typed)]


def _known_placeholders(value: Any) -> Any:
    """Refuse a mistyped placeholder, which would give every sender the same value."""
    if isinstance(value, dict) and any(value.get(name, "") is None for name in PLACEHOLDERS):
        raise ValueError('YAML reads a placeholder without quotes as a section; write "{sender}"')
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _known_placeholders(item)
    for found in _BRACED_NAME.findall(value) if isinstance(value, str) else ():
        if found[1:-1] not in PLACEHOLDERS:
            raise ValueError(f"{found} is no placeholder; use {', '.join(f'{{{name}}}' for name in PLACEHOLDERS)}")
    return value


def _patterns(value: Any) -> Any:
    patterns = value if isinstance(value, dict) else {_EACH: value}
    for text in patterns.values():
        if not (isinstance(text, str) and text):
            raise ValueError("must be a regular expression, in quotes")
        try:
            regex.compile(text, regex.ASCII)
        except (regex.error, ValueError) as error:
            raise ValueError(f"is no regular expression ({error})") from None
    return patterns


def _are_ids(senders: list[str]) -> list[str]:
    if not senders or any(one == "*" or ":user:" in one for one in senders):
        raise ValueError("must list senders' ids, not addresses or *; leave it out to let everyone use the tool")
    return senders


class Bounds(Settings):
    """The values of one argument for which a call needs no approval."""

    min: Number = 0
    max: Number = 0
    one_of: Annotated[list[Any], Field(min_length=1), BeforeValidator(typed)] = []

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if self.model_fields_set not in ({"min", "max"}, {"one_of"}):  # max alone would let -1000 through
            raise ValueError("give both min and max, or else one_of")
        if self.min > self.max:
            raise ValueError("min is above max")
        if any(type(one) not in (str, int, float, bool) for one in self.one_of):
            raise ValueError("one_of lists texts, numbers, true or false")
        return self

    def __str__(self) -> str:
        if self.one_of:
            return f"one of {json.dumps(self.one_of, ensure_ascii=False)}"
        return f"from {self.min:.15g} to {self.max:.15g}"


class ToolSettings(Settings):
    mode: Literal["read", "write", "approve"]
    set: Annotated[
        dict[str, Annotated[Any, AfterValidator(_known_placeholders)]],
        BeforeValidator(typed),
    ] = {}
    only: Annotated[Senders, AfterValidator(_are_ids)] | None = None
    key: OneOrMany[Word] = []
    key_pattern: Annotated[dict[str, str], BeforeValidator(_patterns)] = {}
    action: Name | None = None
    errors: Literal["not_done"] | None = None
    to: Annotated[Word, AfterValidator(lambda text: str(Address.parse(text)))] | None = None
    by: Senders | None = None
    timeout: Duration | None = None
    remind: Duration | None = None
    unless: dict[Word, Bounds] = {}
    self_approval: bool = True

    @property
    def key_patterns(self) -> dict[str, str]:
        """The patterns by argument. A single pattern is for each argument of the key that the model gives."""
        if _EACH in self.key_pattern:
            return {name: self.key_pattern[_EACH] for name in self.key if name not in self.set}
        return self.key_pattern

    @model_validator(mode="after")
    def _has_what_its_rules_need(self) -> Self:
        if self.unless and not self.key:
            raise ValueError("unless needs a key, or the model could make a large call as several small ones")
        if any(name in self.key and not bounds.one_of for name, bounds in self.unless.items()):
            raise ValueError(
                "unless gives bounds to a part of the key, so each slice of a large call would be a new key"
            )
        if (self.action or self.key_pattern) and not self.key:
            raise ValueError("action and key_pattern are about a business key, so they need key")
        if unknown := self.key_patterns.keys() - self.key:
            raise ValueError(f"key_pattern names {', '.join(sorted(unknown))}, which is not in key")
        if not (self.self_approval or self.to or self.by):
            raise ValueError("self_approval: false needs to or by, since the sender is asked by default")
        return self

    @model_validator(mode="after")
    def _fits_its_mode(self) -> Self:
        if self.mode != "approve" and self.model_fields_set & {
            "to",
            "by",
            "timeout",
            "remind",
            "unless",
            "self_approval",
        }:
            raise ValueError(
                "to, by, timeout, remind, unless and self_approval are for a question, so they need mode: approve"
            )
        if self.mode == "read" and (self.key or self.errors):
            raise ValueError("a read may repeat, so key and errors need mode: write or approve")
        if any("{token}" in str(self.set.get(name)) for name in self.key):
            raise ValueError("{token} is made from the key, so it cannot be part of the key")
        if self.to and Address.parse(self.to).kind == "chat" and not self.by:
            raise ValueError("to is a chat, so say who may answer there: by: [their ids]")
        question = QuestionOptions(by=self.by, timeout=self.timeout, remind=self.remind)
        question.people()
        question.seconds()
        return self


def _mode_alone(value: object) -> object:
    return {"mode": value} if isinstance(value, str) else value


class ServerSettings(Settings):
    command: OneOrMany[str] = []
    env: dict[str, str] = Field({}, repr=False)
    url: HttpUrl | None = None
    headers: dict[str, Secret] = {}
    call_timeout: Duration = 60
    tools: Annotated[dict[Name, Annotated[ToolSettings, BeforeValidator(_mode_alone)]], Field(min_length=1)]

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url) or (self.env and self.url) or (self.headers and self.command):
            raise ValueError("give either command, with env; or url, with headers")
        return self
