"""The settings of a Web account."""

from typing import Annotated

from pydantic import AfterValidator, Field, PositiveInt

from gateway import Account, Secrets


def _one_line(text: str) -> str:
    """A title is for people. Unlike an id or a token, it may hold an emoji's joiner or a no-break space."""
    if len(text.strip().splitlines()) != 1:
        raise ValueError("must be one line of text")
    return text.strip()


class WebSettings(Account):
    token: Secrets
    page: bool = False
    title: Annotated[str, Field(max_length=100), AfterValidator(_one_line)] | None = None
    greeting: Annotated[str, Field(max_length=2000)] = ""
    send_twice: bool = False
    page_streams: PositiveInt = 1000
    page_new_visitors: PositiveInt = 300  # a minute
    page_backlog: PositiveInt = 1000
    page_text_mb: Annotated[float, Field(ge=1)] = 40  # an hour
    page_files_mb: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 500  # a day; with 0, nothing can be attached
