"""The settings of a Web account."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveInt, SecretStr, model_validator

from gateway import Account, Origin, Secrets


def _one_line(text: str) -> str:
    """A title is for people. Unlike an id or a token, it may hold an emoji's joiner or a no-break space."""
    if len(text.strip().splitlines()) != 1:
        raise ValueError("must be one line of text")
    return text.strip()


def _exact(origin: str) -> str:
    """An origin goes into a content security policy, where other characters have meanings."""
    if not re.fullmatch(r"https?://[a-z0-9.-]+(:\d+)?", origin):
        raise ValueError("must name one site, such as https://shop.example; list each, without wildcards")
    return origin


def _strong(secrets: list[SecretStr]) -> list[SecretStr]:
    """Every customer holds a token, against which guesses at the secret can be tried at any speed."""
    for secret in (secret.get_secret_value() for secret in secrets):
        if len(secret) < 32 or len(set(secret)) < 8 or secret in (secret * 2)[1:-1]:  # the last finds a repeated word
            raise ValueError("is too easy to guess; use at least 32 random characters, as from: openssl rand -hex 32")
    return secrets


class WebSettings(Account):
    token: Secrets
    page: bool = False
    embed: list[Annotated[Origin, AfterValidator(_exact)]] = []
    identity_secret: Annotated[Secrets, AfterValidator(_strong)] | None = None
    title: Annotated[str, Field(max_length=100), AfterValidator(_one_line)] | None = None
    greeting: Annotated[str, Field(max_length=2000)] = ""
    send_twice: bool = False
    page_streams: PositiveInt = 1000
    page_new_visitors: PositiveInt = 300  # a minute
    page_backlog: PositiveInt = 1000
    page_text_mb: Annotated[float, Field(ge=1)] = 40  # an hour
    page_files_mb: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 500  # a day; with 0, nothing can be attached

    @model_validator(mode="after")
    def _check_page(self) -> Self:
        if (self.embed or self.identity_secret) and not self.page:
            raise ValueError("embed and identity_secret are for the chat page; set page: true")
        if any(secret in self.token for secret in self.identity_secret or ()):
            raise ValueError("identity_secret must differ from token")
        return self
