"""A file that was sent to a session. No browser may render it as a page of this origin."""

from contextlib import suppress
from urllib.parse import quote

from aiohttp import web

from gateway import Host, Rejected, SentReply

from .streaming import write

_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Cache-Control": "private, no-store",
}


def describe(reply: SentReply, base: str, query: str = "") -> dict[str, object]:
    assert reply.file
    file = reply.file
    return {"name": file.name, "mime_type": file.mime_type, "size": file.size, "url": f"{base}/files/{reply.id}{query}"}


def for_api(host: Host, session_key: str, reply: SentReply) -> dict[str, object]:
    return describe(reply, f"/webhooks/{host.provider}/{host.name}", f"?session={quote(session_key, safe='')}")


async def serve(host: Host, request: web.Request, session: str) -> web.StreamResponse:
    found = await host.sessions.file(session, request.match_info["id"])
    if found is None:
        raise Rejected("this session has no such file", 404)
    file, chunks = found
    response = web.StreamResponse(headers=_HEADERS)
    response.headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"
    response.content_type = file.mime_type if file.is_picture else "application/octet-stream"
    response.content_length = file.size
    with suppress(ConnectionError):
        await response.prepare(request)
        async for chunk in chunks:
            await write(request, response, chunk)
    return response
