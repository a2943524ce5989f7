"""Outgoing HTTP that never repeats a request, follows no redirect, and says whether a failed one may have arrived."""

import asyncio
import email.utils
import io
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import aiohttp
from yarl import URL

from ..model.content import File
from ..support.errors import PlatformError, Retry, Unknown
from ..support.jsonio import encode, read_json
from .connector import Connector

MAX_RESPONSE = 8 * 2**20


@dataclass
class LastAnswer:
    status: int = 0  # 0 if the last request got no answer, or none was made


_watched: ContextVar[LastAnswer] = ContextVar("watched")


@contextmanager
def watch_answers() -> Iterator[LastAnswer]:
    """Learn the HTTP status of the last request that the enclosed code makes, whatever it then raises."""
    token = _watched.set(last := LastAnswer())
    try:
        yield last
    finally:
        _watched.reset(token)


class TooLarge(Unknown):
    pass


@dataclass
class Response:
    """An HTTP response whose body has been read."""

    status: int
    headers: Mapping[str, str]
    body: bytes

    @cached_property
    def json(self) -> dict[str, Any]:
        """The body as a JSON object; empty if it is anything else."""
        try:
            value = read_json(self.body)
        except ValueError:
            return {}
        return value if isinstance(value, dict) else {}

    def seconds(self, header: str = "Retry-After") -> float:
        """Return the wait in a header that gives seconds or a date, or 0 if it gives neither."""
        value = self.headers.get(header, "")
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
            return float(value)
        date = email.utils.parsedate_tz(value)
        return max(0, email.utils.mktime_tz(date) - time.time()) if date else 0


async def read_within(content: aiohttp.StreamReader, limit: int) -> bytes | None:
    """The whole stream, or None as soon as it passes `limit`."""
    body = bytearray()
    while chunk := await content.readany():
        body += chunk
        if len(body) > limit:
            return None
        if not content.is_eof():
            await asyncio.sleep(0)  # `readany` may never wait, and a body of tiny chunks is slow to read
    return bytes(body)


async def _once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Stop aiohttp from repeating a request. After these two errors it would send a GET, PUT or DELETE again."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise Unknown(f"no answer from {request.url.host} ({type(error).__name__})") from None


def _multipart(fields: Mapping[str, str | File]) -> aiohttp.FormData:
    form = aiohttp.FormData(quote_fields=False)  # platforms do not undo percent-escapes in a name
    for name, value in fields.items():
        if isinstance(value, File):
            form.add_field(name, io.BytesIO(value.data), filename=value.name, content_type=value.mime_type)
        else:
            form.add_field(name, value)
    return form


@lru_cache(16)
def _timeout(total: float | None) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=total, connect=10)


class Client:
    @cached_property
    def session(self) -> aiohttp.ClientSession:
        timeout = aiohttp.ClientTimeout(total=30)
        return aiohttp.ClientSession(connector=Connector(), cookie_jar=aiohttp.DummyCookieJar(), timeout=timeout)

    async def close(self) -> None:
        await self.session.close()

    async def request(
        self,
        method: str,
        url: str,
        *,
        json: Any = None,
        form: Mapping[str, str | File] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = 30,
        limit: int = MAX_RESPONSE,
    ) -> Response:
        """Make one HTTP request, and return the response, whatever its status.

        Raises `Retry` if no connection was made, and `Unknown` if the request may have arrived but no whole response
        came. `url` is sent as it is, so escape what you put in it. `json` is a value or its encoded bytes. `form` is
        sent as multipart.
        """
        async with self.open(method, url, json=json, form=form, headers=headers, timeout=timeout) as response:
            return await read_response(response, limit)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        url: str,
        *,
        json: Any = None,
        form: Mapping[str, str | File] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = 30,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Make a request as `request` does, but leave the response's body for the caller to read."""
        body = json if json is None or isinstance(json, bytes) else encode(json)
        last = _watched.get(LastAnswer())
        last.status = 0
        try:
            async with self.session.request(
                method,
                URL(url, encoded=True),
                data=_multipart(form) if form else body,
                headers={**({"Content-Type": "application/json; charset=utf-8"} if body else {}), **(headers or {})},
                timeout=_timeout(timeout),
                allow_redirects=False,
                middlewares=() if method == "POST" else (_once,),
            ) as response:
                if response.status == 407:
                    raise Retry("the proxy wants credentials; put them in its URL", needs_mending=True)
                last.status = response.status
                yield response
        # aiohttp's own texts quote the URL, which can be a credential.
        except (aiohttp.ClientError, TimeoutError) as error:
            last.status = 0
            raise Unknown(f"no answer from {URL(url).host} ({type(error).__name__})") from None


async def read_response(response: aiohttp.ClientResponse, limit: int = MAX_RESPONSE) -> Response:
    content = None if (response.content_length or 0) > limit else await read_within(response.content, limit)
    if content is None:
        raise TooLarge(f"the answer is larger than {limit} bytes")
    return Response(response.status, response.headers, content)


class Token:
    """Caches a platform's access token, and renews it before it expires. Concurrent callers share one renewal."""

    def __init__(self, fetch: Callable[[], Awaitable[tuple[str, float]]]) -> None:
        """`fetch` returns a token and its life in seconds."""
        self._fetch = fetch
        self._value = ""
        self._renew_at = 0.0
        self._renewal: asyncio.Task[str] | None = None

    async def get(self) -> str:
        """Return a valid token. Any `PlatformError` becomes `Retry`, because nothing has been sent without a token."""
        if self._value and time.monotonic() < self._renew_at:
            return self._value
        try:
            return await self.renew()
        except PlatformError as error:
            after = error.after if isinstance(error, Retry) else 0
            raise Retry(f"no access token: {error}", after, needs_mending=True) from None

    async def renew(self) -> str:
        """Fetch a new token, even if the last one is still good. Raises the `PlatformError` that `fetch` raised."""
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
        return await asyncio.shield(self._renewal)

    async def use(self, call: Callable[[str], Awaitable[Response]], expired: Callable[[Response], bool]) -> Response:
        """Make a call with the token, and once more with a new one if the platform turns that token down."""
        token = await self.get()
        response = await call(token)
        if not expired(response):
            return response
        if self._value == token:
            self._value = ""
        return await call(await self.get())

    async def _renew(self) -> str:
        try:
            self._value, life = await self._fetch()
        except (LookupError, TypeError, ValueError) as error:
            raise Retry(f"an answer of an unexpected shape ({type(error).__name__})") from None
        self._renew_at = time.monotonic() + life - min(300, life / 2)
        return self._value
