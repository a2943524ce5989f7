"""Reads a visitor's message with files. It is a form: the part `message` holds the JSON, and each `file` its bytes.

aiohttp's reader is not used, because it walks whatever lies outside the parts line by line, on the event loop.
"""

import asyncio
import io
from email.parser import BytesHeaderParser, HeaderParser

from aiohttp import web

from gateway import Delivery, File, Host, Rejected

from .limits import MAX_FILES
from .parse import checked_file

SILENCE, LONGEST = 15, 300  # seconds; the second is enough for 10 MB on a slow phone
MAX_HEADERS = 2000  # bytes, of one part
_INCOMPLETE = "the body is not a complete form"


async def read(request: web.Request, max_json: int, max_bytes: int) -> tuple[Delivery, list[File]]:
    """The message as if it had been posted alone, and its files. Raises `Rejected`.

    The caller has checked the request's `Content-Length`.
    """
    message, *contents = await Host.in_background(None, _parts, request.headers["Content-Type"], await _body(request))
    if len(message) > max_json or sum(map(len, contents)) > max_bytes:
        raise Rejected(f"a message holds at most {max_bytes:,} bytes of files and {max_json:,} of JSON", 413)
    delivery = Delivery(request.method, request.headers, request.query, message)
    return delivery, await Host.in_background(None, _name_files, delivery, contents)


async def _body(request: web.Request) -> bytes:
    body = io.BytesIO()
    try:
        async with asyncio.timeout(LONGEST):
            while chunk := await asyncio.wait_for(request.content.readany(), SILENCE):
                body.write(chunk)
    except TimeoutError:
        raise Rejected("the files took too long to arrive", 408) from None
    except (ConnectionError, web.RequestPayloadError):
        raise Rejected(_INCOMPLETE, 400) from None
    return body.getvalue()


def _parts(content_type: str, body: bytes) -> list[bytes]:
    """The content of each part. As from a browser, the form must begin with its first boundary."""
    boundary = HeaderParser().parsestr(f"Content-Type: {content_type[:MAX_HEADERS]}").get_boundary("")
    mark, parts = f"--{boundary}".encode(errors="replace"), list[bytes]()
    if not (boundary and body.startswith(mark)):
        raise Rejected(_INCOMPLETE, 400)
    at = len(mark)
    while not body.startswith(b"--", at):
        blank_line, end = body.find(b"\r\n\r\n", at, at + MAX_HEADERS), body.find(b"\r\n" + mark, at)
        if not 0 <= blank_line < end:
            raise Rejected(_INCOMPLETE, 400)
        headers = BytesHeaderParser().parsebytes(body[at:blank_line].lstrip())
        if headers.get_param("name", header="Content-Disposition") != ("file" if parts else "message"):
            raise Rejected("the form must have the part `message`, and then a part `file` for each file", 400)
        if len(parts) > MAX_FILES:
            raise Rejected(f"a message holds at most {MAX_FILES} files", 413)
        parts.append(body[blank_line + 4 : end])
        at = end + 2 + len(mark)
    if len(parts) < 2:
        raise Rejected("the form has no file; post a message without files as JSON", 400)
    return parts


def _name_files(delivery: Delivery, contents: list[bytes]) -> list[File]:
    """Pair each file with its name from the JSON, since browsers escape the names of form parts."""
    names = delivery.json().get("files")
    if not (isinstance(names, list) and len(names) == len(contents)):
        raise Rejected("`files` must list the name of each file", 400)
    return [checked_file(name, content) for name, content in zip(names, contents, strict=True)]
