import base64
import hmac
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from aiohttp import web
from pydantic import AfterValidator, SecretStr
from standardwebhooks import Webhook

from ...channel.client import read_response
from ...channel.http import problem, same_secret
from ...config.fields import HttpUrl, Secrets
from ...model.documents import Body, Record
from ...model.message import Message, as_prompt
from ...runtime.run import Run
from ...support.errors import AgentError, AttachmentError, StoreUnavailable
from ...support.ids import derive
from ...support.jsonio import encode, read_json
from ..base import Agent
from ..remote import RemoteSettings, post
from ..thoughts import without_thoughts
from ..tool_markup import checked_answer

LINK_LIFE = 3600  # beyond the run's timeout
_FIELDS = "key provider account_id session id sender sender_name group thread text quoted quoted_id sent_at raw".split()  # noqa: SIM905
_REMARK_FIELDS = ("id", "sender", "sender_name", "text", "from_bot")


def _signing_secret(secret: SecretStr) -> SecretStr:
    try:
        size = len(base64.b64decode(secret.get_secret_value().removeprefix("whsec_") + "=="))
    except ValueError:
        size = 0
    if size < 24:
        raise ValueError(
            "must be whsec_ and the base64 of 24 or more bytes; try `echo whsec_$(openssl rand -base64 32)`"
        )
    return secret


class HttpSettings(RemoteSettings):
    url: HttpUrl
    secret: Annotated[Secrets, AfterValidator(lambda secrets: [*map(_signing_secret, secrets)])]


class Http(Agent[HttpSettings]):
    """A POST to the user's endpoint, signed as Standard Webhooks describes."""

    Settings = HttpSettings

    async def handle(self, message: Message, run: Run) -> str | None:
        now = datetime.now(UTC)
        data: dict[str, Any] = {name: getattr(message, name) for name in _FIELDS}
        data["attachments"] = [
            {
                "kind": item.kind,
                "name": item.name,
                "mime_type": item.mime_type,
                "url": (link := self._link(run.record_id, number)),
                "text_url": f"{link}/text",
            }
            for number, item in enumerate(message.attachments)
        ]
        data["earlier"] = [{name: getattr(remark, name) for name in _REMARK_FIELDS} for remark in message.earlier]
        data["earlier_note"] = message.earlier_note
        token = await run.hand_over(self.settings.timeout, as_prompt(message))
        data |= {"address": message.address, "run": {"url": f"{self.gateway.url}/runs/{run.record_id}", "token": token}}
        id = derive(run.id, run.waits) if run.waits else run.id  # the post that follows an answer is no repeat
        body = encode({"type": "message.received", "timestamp": now, "data": data})
        headers = {
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(
                Webhook(key.get_secret_value()).sign(id, now, body.decode()) for key in self.settings.secret
            ),
        }
        async with post(self.gateway.client, self.settings, self.settings.url, body, headers) as response:
            content = (await read_response(response)).body
        try:
            answer = msgspec.convert(read_json(content), _Answer) if content.strip() else _Answer(None)
        except ValueError:
            answer = _Answer()
        if answer.pending:
            run.leave_pending()
        if answer.reply is msgspec.UNSET:
            raise AgentError(
                'the endpoint must answer {"reply": "text"}, {"reply": null}, {"pending": true} or nothing'
            )
        reply = answer.reply and checked_answer(without_thoughts(answer.reply))
        if answer.reply and answer.reply.strip() and not reply:
            raise AgentError("the endpoint's reply holds nothing but a model's thoughts")
        return reply

    @property
    def _links(self) -> str:
        return "/attachments" if self.place == ("agent",) else f"/agents/{self.place[1]}/attachments"

    def routes(self) -> Iterable[web.AbstractRouteDef]:
        link = self._links + r"/{record:\d{1,18}}/{number:\d{1,6}}/{expires:\d{1,12}}/{proof}"
        return [web.get(link, self._serve), web.get(link + "/{part:text}", self._serve)]

    def _proofs(self, *link: int) -> list[str]:
        keys = (secret.get_secret_value().encode() for secret in self.settings.secret)
        return [hmac.digest(key, f"attachment {link}".encode(), "sha256").hex() for key in keys]

    def _link(self, record: int, number: int) -> str:
        expires = int(time.time() + self.settings.timeout + LINK_LIFE)
        return f"{self.gateway.url}{self._links}/{record}/{number}/{expires}/{self._proofs(record, number, expires)[0]}"

    async def _serve(self, request: web.Request) -> web.Response:
        id, number, expires = (int(request.match_info[name]) for name in ("record", "number", "expires"))
        if not same_secret(request.match_info["proof"], self._proofs(id, number, expires)) or expires < time.time():
            return problem(403, "this link is not valid, or has expired")
        wants_text = "part" in request.match_info
        try:
            record = await self.gateway.store.view(lambda tx: tx.get(Record, id))
            body = await self.gateway.store.view(lambda tx: tx.get(Body, id))
            channel = self.gateway.served.get(record.channel) if record else None
            files = body.whole().attachments[number:] if body else []
            if not (record and channel and files):
                return problem(404, "the message is gone")
            self.gateway.texts.bind(file := files[0], channel, record)
            content = (await file.text()).encode() if wants_text else await file.read()
        except (AttachmentError, StoreUnavailable) as error:
            return problem(422 if wants_text and isinstance(error, AttachmentError) else 502, str(error))
        # A stranger chose these bytes, so no browser may render them on this origin.
        headers = {"Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff"}
        headers["Content-Type"] = "text/plain; charset=utf-8" if wants_text else "application/octet-stream"
        return web.Response(body=content, headers=headers)


class _Answer(msgspec.Struct):
    reply: str | msgspec.UnsetType | None = msgspec.UNSET
    pending: bool = False
