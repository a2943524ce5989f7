"""Requests and responses on the gateway's own listeners."""

import asyncio
import hashlib
import hmac
import io
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypeVar

from aiohttp import web
from pydantic import SecretStr
from yarl import URL

from ..model.message import Credential
from ..support.background import in_background
from ..support.errors import Rejected
from ..support.ids import derive
from ..support.jsonio import TooCostly, read_json

T = TypeVar("T")

MAX_BODY = 4 * 2**20
SMALL_BODY = 64 * 2**10  # parsing more could hold up acks
BODY_TIMEOUT = 15
MAX_NAME = 255
MAX_WAIT = 300
_NO_QUERY = URL().query  # parsing an empty one for each webhook is not free
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_WAIT = re.compile(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]+)', re.IGNORECASE)
_PARSER = ThreadPoolExecutor(1, "parse")  # one body at a time bounds the memory

# For a page of ours: it runs only its own scripts, and loads nothing from elsewhere.
PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def off_loop(parse: Callable[..., T], *arguments: Any) -> Awaitable[T]:
    return in_background(_PARSER, parse, *arguments)


def same_secret(given: object, expected: str | SecretStr | Sequence[str | SecretStr]) -> bool:
    """Whether `given` equals the secret, or one of several. It compares in constant time, and accepts any input."""
    if not isinstance(expected, (str, SecretStr)):
        return any(same_secret(given, one) for one in expected)
    secret = expected.get_secret_value() if isinstance(expected, SecretStr) else expected
    return isinstance(given, str) and hmac.compare_digest(given.encode(errors="surrogatepass"), secret.encode())


def check_bearer(headers: Mapping[str, str], token: SecretStr | Sequence[SecretStr]) -> None:
    """Raise `Rejected` with status 401 unless the request has this bearer token, or one of these."""
    scheme, _, given = headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not same_secret(given.strip(), token):
        raise Rejected("send the token as a bearer token", 401, {"WWW-Authenticate": "Bearer"})


def printable_name(value: object, what: str) -> str:
    """Return `value` if it is 1 to 255 printable characters. Otherwise raise `Rejected`, which calls it `what`."""
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME or _UNPRINTABLE.search(value):
        raise Rejected(f"{what} is required: a string of 1 to {MAX_NAME} printable characters", 400)
    return value


@dataclass(slots=True)
class Delivery:
    """One request to the account's webhook URL."""

    method: str
    headers: Mapping[str, str]
    query: Mapping[str, str]
    body: bytes
    credential: Credential | None = None

    def bind_signature(self, signature: str, *, lasts: float) -> None:
        """Have the gateway refuse this signature with any other body. Use it if a signature does not cover the body.

        `lasts` is the longest time for which the signature may still verify, in seconds.
        """
        self.credential = Credential(derive(signature), hashlib.sha256(self.body).hexdigest()[:32], lasts)

    def json(self) -> dict[str, Any]:
        """The body as a JSON object. Anything else is rejected with 400."""
        try:
            value = read_json(self.body)
        except TooCostly as error:
            raise Rejected(str(error), 400) from None
        except ValueError:
            raise Rejected("the body is not JSON in UTF-8, or is nested too deeply", 400) from None
        if not isinstance(value, dict):
            raise Rejected("the body is not a JSON object", 400)
        return value

    async def parse_with(self, parse: Callable[["Delivery"], T]) -> T:
        """Return `parse(self)`. A large body is parsed in a thread, so that it does not delay other requests."""
        if len(self.body) <= SMALL_BODY:
            return parse(self)
        return await off_loop(parse, self)

    def idempotency_key(self) -> str:
        """Return the `Idempotency-Key` header. Raises `Rejected` if it is missing or malformed."""
        key = self.headers.get("Idempotency-Key", "").strip()
        if len(key) > 1 and key[0] == key[-1] == '"':  # the IETF draft quotes it, Stripe does not
            key = re.sub(r'\\(["\\])', r"\1", key[1:-1])
        return printable_name(key, "the Idempotency-Key header")

    def preferred_wait(self) -> float | None:
        """Return the seconds in the header `Prefer: wait=N`, up to 300, or None without that header."""
        wait = _WAIT.search(",".join(value for name, value in self.headers.items() if name.lower() == "prefer"))
        return min(float(wait[1]), MAX_WAIT) if wait else None


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> web.Response:
    """Build an error response in the format `application/problem+json`."""
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    headers = ({"Retry-After": "1"} if status == 503 else {}) | (headers or {})
    response = web.json_response(body, status=status, content_type="application/problem+json", headers=headers)
    if status in (408, 413, 429):
        response.force_close()
    return response


async def read_delivery(request: web.Request, limit: int = MAX_BODY, start: bytes = b"") -> Delivery:
    """Read a request of at most `limit` bytes. `start` is the part of its body that has been read already."""
    if (request.content_length or 0) > limit or len(body := await read_past(request, limit, start)) > limit:
        raise Rejected(f"the body is larger than {limit / 2**20:g} MiB", 413)
    return Delivery(request.method, request.headers, request.query if "?" in request.raw_path else _NO_QUERY, body)


async def read_past(request: web.Request, size: int, start: bytes = b"") -> bytes:
    """The body, up to its end or until there is more of it than `size`."""
    try:
        if request.content.is_eof():  # as good as always, and no timer is needed
            return start + request.content.read_nowait()
        body = io.BytesIO()  # it hands over its bytes without a copy
        body.write(start)
        async with asyncio.timeout(BODY_TIMEOUT):
            while body.tell() <= size and (chunk := await request.content.readany()):
                body.write(chunk)
                if not request.content.is_eof():
                    await asyncio.sleep(0)  # `readany` may never wait, and a body of tiny chunks is slow to read
        return body.getvalue()
    except TimeoutError:
        raise Rejected(f"the body took longer than {BODY_TIMEOUT} s", 408) from None
    except (ConnectionError, web.RequestPayloadError):
        raise Rejected("the body is incomplete", 400) from None
