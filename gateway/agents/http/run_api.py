"""A run over HTTP, for an agent in any language. docs/openapi.yaml describes it."""

import asyncio
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web

from ...channel.channel import Channel
from ...channel.http import Delivery, problem
from ...intake.uploads import FileBody, Text, Uploads, take_files
from ...model.content import File
from ...model.documents import Scope
from ...runtime.arguments import QuestionOptions
from ...runtime.remote import RemoteRun
from ...store.base import Store
from ...support.errors import Fenced, Rejected, StoreUnavailable
from ...support.jsonio import encode
from ..thoughts import ONLY_THOUGHTS, as_question, as_reply, without_thoughts
from ..tool_markup import CALL_AS_TEXT, has_tool_markup

DEADLINE = 20  # seconds for the store; every call is safe to repeat


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _Reply(_Body):
    text: Text = ""
    key: str | int | None = None
    to: Text | None = None
    files: list[FileBody] = []
    mention: list[str] = []
    variables: dict[str, str | int] = {}


class _Action(_Body):
    name: str
    key: str | int | None = None
    scope: Scope | None = None
    idempotent: bool = False
    shared: bool = False


class _Read(_Body):
    key: str | int
    value: Any


class _Outcome(_Body):
    state: Literal["done", "failed", "unknown"]
    result: Any = None
    retries: int = 0


class _Question(_Body):
    text: Text
    key: str | int | None = None
    approval: bool = False
    choices: list[str] | None = None
    by: list[str] | str | None = None
    to: Text | None = None
    timeout: str | float | None = None
    remind: str | float | None = None


class _Sleep(_Body):
    key: str | int
    duration: str | float | None = None
    until: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _History(_Body):
    pass


class _CallPerson(_Body):
    reason: Text = ""


class _Finish(_Body):
    reply: Text | None = None
    error: Text | None = None


_BODIES: dict[str, type[_Body]] = {
    "replies": _Reply,
    "actions": _Action,
    "reads": _Read,
    "questions": _Question,
    "sleep": _Sleep,
    "finish": _Finish,
    "history": _History,
    "call_person": _CallPerson,
}


class RunApi:
    def __init__(self, store: Store, uploads: Uploads, channels: Mapping[str, Channel]) -> None:
        self._uploads = uploads
        self._store = store
        self._channels = channels

    def routes(self) -> list[web.RouteDef]:
        run = r"/runs/{id:\d{1,18}}"
        calls = f"{{call:{'|'.join(_BODIES)}}}", "{call:actions}/{action}"
        return [web.post(f"{run}/{call}", self._handle) for call in calls]

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            async with asyncio.timeout(DEADLINE):
                await self._load(request)  # before a body is read
            async with self._uploads.read(request) as delivery, asyncio.timeout(DEADLINE):
                body, files = await delivery.parse_with(partial(_parse, request.match_info))
                try:
                    answer = await _call(await self._load(request), request.match_info, body, files)
                except Fenced:  # another call has just ended the entry; this one may be its repeat
                    answer = await _call(await self._load(request), request.match_info, body, files)
            return web.Response(body=encode(answer), content_type="application/json")
        except Rejected as rejection:
            return problem(rejection.status, str(rejection), rejection.headers)
        except Fenced:
            return problem(409, "the run is over for this token, so make no more calls")
        except (ValueError, TypeError) as error:
            return problem(400, str(error))
        except (StoreUnavailable, TimeoutError):
            return problem(503, "the store is unavailable; make the call again")

    async def _load(self, request: web.Request) -> RemoteRun:
        token = request.headers.get("Authorization", "").partition(" ")[2].strip()
        return await RemoteRun.load(self._store, self._channels, int(request.match_info["id"]), token)


def _parse(path: Mapping[str, str], delivery: Delivery) -> tuple[_Body, list[File]]:
    body = msgspec.convert(delivery.json(), _Outcome if "action" in path else _BODIES[path["call"]])
    delivery.body = b""
    return body, take_files(body.files) if isinstance(body, _Reply) else []


async def _call(run: RemoteRun, path: Mapping[str, str], body: _Body, files: list[File]) -> dict[str, Any]:
    match body:
        case _Outcome():
            return await run.on_outcome(path["action"], body.state, body.result, body.retries)
        case _Action():
            return await run.on_action(body.name, body.key, body.scope, idempotent=body.idempotent, shared=body.shared)
        case _Read():
            return await run.on_read(body.key, body.value)
        case _Reply():
            if has_tool_markup(text := as_reply(body.text)):
                raise ValueError(CALL_AS_TEXT)
            return await run.on_reply(body.to, text, files, body.key, body.mention, body.variables)
        case _Question():
            if body.approval and body.choices:
                raise ValueError("an approval has no choices")
            options = QuestionOptions(body.key, "", body.by, body.to, body.timeout, body.choices, body.remind)
            text = as_question(body.text, decides=body.approval or bool(body.choices))
            return await run.on_question(text, body.approval, options)
        case _Sleep():
            return await run.on_sleep(body.duration, body.until, body.key)
        case _CallPerson():
            return await run.on_call_person(body.reason)
        case _Finish():
            return await _finish(run, body)
    return await run.on_history()


async def _finish(run: RemoteRun, body: _Finish) -> dict[str, Any]:
    if body.error is not None:
        return await run.on_error(body.error)
    if has_tool_markup(answer := without_thoughts(body.reply or "")):
        return await run.on_error(CALL_AS_TEXT)
    return await (run.on_error(ONLY_THOUGHTS) if body.reply and not answer else run.on_finish(answer))
