"""What the agents behind an HTTP endpoint share.

A request is repeated only if the endpoint certainly did not act on it.
"""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

import aiohttp
from pydantic import Field

from ..channel.client import Client, read_response
from ..config.fields import OneOrMany, Secret
from ..config.schema import AgentSettings
from ..ledger.inbox.runs import UNREACHABLE_FOR
from ..support.errors import AgentError, NotStarted, Retry, Unknown
from ..support.jsonio import encode

# Every server has its own wording for a request that is too long.
_TOO_LONG = re.compile(
    r"context[ _-]?(length|window|size|limit)|too many tokens|reduce the length|max_(model|seq)_len"
    r"|(prompt|input|messages?|request|conversation|payload|string)[ _]((is|was|are) )?too[ _](long|large)"
    r"|(input|prompt|message)s?[ _](length|tokens?)|tokens?\b.{0,60}\b(exceed|must be <)|exceed.{0,60}\b(token|length)"
    r"|超长|过长|(上下文|输入|最大).{0,10}长度",
    re.IGNORECASE,
)
_RATE_LIMIT = re.compile(r"\b429\b|rate[ _-]?limit|quota|per[ _](min|day)", re.IGNORECASE)
_OVER_IT_ALONE = re.compile(r"too (large|long)|context[ _-]?(length|window|size)", re.IGNORECASE)
# A model's server, or a relay before it, may answer 500 to a request that it can never take.
_WILL_NOT_PASS = re.compile(
    r"invalid[ _](request|argument|image|json)|bad_?request|model_not_found|not[ _]support|unsupported|jinja"
    r"|(failed to|cannot|could not) (parse|load image|decode image|process inputs)|parse[ _.]error|image input"
    r"|(chat|prompt) template|roles must alternate|requires more system memory",
    re.IGNORECASE,
)
_NO_QUOTA = re.compile(r"\blimit: 0\b")
_NO_CREDIT = re.compile("credit balance is too low|reached your specified.{0,20} usage limits")  # Anthropic's, with 400
_KEY_HEADERS = ("Authorization", "x-api-key", "x-goog-api-key")
# The error codes for an empty balance. Some endpoints send them with a status that is normally retried.
_SPENT = {"insufficient_quota", "insufficient_user_quota", "insufficient_balance", "exceeded_current_quota_error"}
_SPENT |= {"billing_hard_limit_reached", "billing_not_active", "billing_error", "budget_exceeded", "arrearage", "1113"}


def says_too_long(text: str) -> bool:
    """Whether an error says that the request was too long.

    A rate limit also mentions tokens, but counts only if this one request exceeds it.
    """
    return bool((_OVER_IT_ALONE if _RATE_LIMIT.search(text[:2000]) else _TOO_LONG).search(text[:2000]))


class Unreachable(NotStarted, AgentError):
    pass


class BadRequest(AgentError):
    """The request was refused for what it holds, and would be again."""


class TooLong(BadRequest):
    """The request was refused for its length, so nothing was done."""


class Spent(AgentError):
    """The account has no balance, which waiting does not mend."""


class RemoteSettings(AgentSettings):
    headers: dict[str, Secret] = {}
    retry_on: OneOrMany[Annotated[int, Field(ge=400, le=599)]] = []


def reported(what: str, body: Any, status: int = 0) -> AgentError:
    """Build the exception for an endpoint's error, with the endpoint's own code and message as its detail."""
    body = body[0] if isinstance(body, list) and body else body  # as Gemini sends it
    error = (body.get("error") or body) if isinstance(body, dict) else body
    names = ("code", "type", "message", "detail", "metadata")
    found = [error[name] for name in names if error.get(name)] if isinstance(error, dict) else [error]
    detail = ": ".join(item if isinstance(item, str) else encode(item).decode() for item in found if item)[:1000]
    too_long = status == 413 or (status in (400, 422, 429, 500) and says_too_long(f"{status} {detail}"))
    codes = {str(error.get(name)).lower() for name in ("code", "type")} if isinstance(error, dict) else set()
    if status == 402 or codes & _SPENT or _NO_CREDIT.search(detail) or (status == 429 and _NO_QUOTA.search(detail)):
        failure: AgentError = Spent(what)
    else:
        failure = (TooLong if too_long else BadRequest if status in (400, 422) else AgentError)(what)
    failure.detail, failure.status = detail, status
    return failure


def _will_not_pass(status: int, detail: str) -> bool:
    return status in (415, 501, 505) or (status >= 500 and bool(_WILL_NOT_PASS.search(detail)))


def _as(failure: AgentError, cause: AgentError) -> AgentError:
    failure.detail, failure.status = cause.detail, cause.status
    return failure


@asynccontextmanager
async def post(
    client: Client, settings: RemoteSettings, url: str, body: Any, headers: dict[str, str], *, is_model: bool = False
) -> AsyncIterator[aiohttp.ClientResponse]:
    """POST to the endpoint, and give its 2xx response unread. Only the run's timeout limits the wait.

    With `is_model`, a request that is refused for what it holds is never retried as it is, whatever the status.
    """
    own = {name: value.get_secret_value() for name, value in settings.headers.items()}
    try:
        async with client.open("POST", url, json=body, headers=own | headers, timeout=None) as response:
            if not 200 <= response.status < 300:
                refusal, what = await read_response(response), f"the agent's endpoint answered HTTP {response.status}"
                failure = reported(what, refusal.json or refusal.body[:300].decode(errors="replace"), response.status)
                if is_model and type(failure) is AgentError and _will_not_pass(response.status, failure.detail):
                    failure = _as(BadRequest(what), failure)
                lasts = isinstance(failure, Spent) or (is_model and isinstance(failure, BadRequest))
                lasts |= refusal.seconds() >= UNREACHABLE_FOR  # the wait is too long, so tell the sender now
                if response.status in settings.retry_on and not lasts:
                    failure = _as(Unreachable(what, after=refusal.seconds()), failure)
                raise failure
            try:
                yield response
            except BadRequest as error:  # after a 2xx the endpoint may have acted, so only its length allows a repeat
                if isinstance(error, TooLong):
                    raise
                raise _as(AgentError(str(error)), error) from None
    except Retry as error:
        raise Unreachable(str(error)) from None
    except Unknown as error:
        raise AgentError(str(error)) from None
    except AgentError as error:
        for secret in (*own.values(), *(headers.get(name, "") for name in _KEY_HEADERS)):  # an endpoint may quote them
            error.detail = error.detail.replace(secret.split()[-1], "…") if len(secret) > 7 else error.detail
        raise
