"""Token, send and download. Feishu's codes become retry, never or unknown."""

import asyncio
import json
from typing import Any
from urllib.parse import quote

from gateway import Attachment, Host, Never, PlatformError, Reply, Response, Retry, Token, Unknown

from ..markup import markup_in

_BAD_TOKEN = {99991661, 99991663, 99991664, 99991671}
_THROTTLED = {99991400, 230020, 11232}
_STILL_SENDING = 230049
_BAD_CONTENT = {230001, 230099}
_NO_TOPIC = {230019, 230071, 230072}
_RECALLED = {230011, 231003}
_MESSAGES = "/open-apis/im/v1/messages"
LOOKUP_TIMEOUT = 2  # an ack is due in 3 s


def _code(response: Response) -> Any:
    return response.json.get("code")  # failures come with HTTP 200, 400 or 429


def _failure(response: Response) -> PlatformError:
    code = _code(response)
    reason = f"Feishu answered HTTP {response.status}, code {code}: {response.json.get('msg', '')}"[:200].removesuffix(
        ": "
    )
    if code in _THROTTLED | _BAD_TOKEN or response.status in (401, 429):
        return Retry(reason, after=response.seconds("x-ogw-ratelimit-reset"))
    refused = 400 <= response.status < 500 or (response.status == 200 and code)
    return Never(reason) if refused and code != _STILL_SENDING else Unknown(reason)


def _checked(response: Response) -> dict[str, Any]:
    if _code(response) != 0:
        raise _failure(response)
    return response.json


class Api:
    def __init__(self, host: Host, origin: str, app_id: str, secret: str) -> None:
        self._host = host
        self._origin = origin
        self._app_id = app_id
        self._secret = secret
        self._token = Token(self._fetch_token)
        self._bot_id = ""
        self._looking_up = asyncio.Lock()

    async def _fetch_token(self) -> tuple[str, float]:
        url = f"{self._origin}/open-apis/auth/v3/tenant_access_token/internal"
        found = _checked(
            await self._host.request("POST", url, json={"app_id": self._app_id, "app_secret": self._secret})
        )
        return found["tenant_access_token"], float(found["expire"])

    async def _call(self, method: str, path: str, **options: Any) -> Response:
        return await self._token.use(
            lambda token: self._host.request(
                method, self._origin + path, headers={"Authorization": f"Bearer {token}"}, **options
            ),
            expired=lambda response: len(response.body) < 4096 and _code(response) in _BAD_TOKEN,
        )

    async def fetch_bot_id(self) -> str:
        found = _checked(await self._call("GET", "/open-apis/bot/v3/info")).get("bot") or {}
        if not found.get("open_id"):
            raise Never("the app has no bot; add the bot capability")
        return str(found["open_id"])

    async def bot_id(self) -> str:
        """Raises `Retry`: without it, a mention of the bot cannot be told from any other."""
        try:
            async with asyncio.timeout(LOOKUP_TIMEOUT), self._looking_up:
                if not self._bot_id:
                    self._bot_id = await self.fetch_bot_id()
        except (PlatformError, TimeoutError) as error:
            raise Retry(f"cannot learn the bot's own id: {str(error) or 'timed out'}") from None
        return self._bot_id

    async def send(self, reply: Reply) -> str | None:
        as_text = {"msg_type": "text", "content": json.dumps({"text": reply.text}, ensure_ascii=False)}
        if not await markup_in(reply.text):
            response = await self._deliver(reply, {**as_text, "uuid": reply.id})
        else:
            post = json.dumps({"zh_cn": {"content": [[{"tag": "md", "text": reply.text}]]}}, ensure_ascii=False)
            response = await self._deliver(reply, {"msg_type": "post", "content": post, "uuid": reply.id})
            if _code(response) in _BAD_CONTENT and not reply.doubtful:  # other content needs another uuid
                response = await self._deliver(reply, {**as_text, "uuid": f"{reply.id}-text"})
        return (_checked(response).get("data") or {}).get("message_id")

    async def _deliver(self, reply: Reply, body: dict[str, Any]) -> Response:
        route = reply.route
        path = f"{_MESSAGES}/{quote(route['message'], safe='')}/reply"
        response = await self._call("POST", path, json={**body, "reply_in_thread": route["topic"]})
        # Whether a reply and a new message share a uuid's window is not known, so a doubtful part stays a reply.
        if _code(response) in _NO_TOPIC | _RECALLED and not reply.doubtful:
            return await self._call(
                "POST", f"{_MESSAGES}?receive_id_type=chat_id", json={**body, "receive_id": route["chat"]}
            )
        return response

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        message, key = (quote(part, safe="") for part in attachment.ref.rsplit(" ", 1))
        kind = "image" if attachment.kind == "image" else "file"
        response = await self._call(
            "GET", f"{_MESSAGES}/{message}/resources/{key}?type={kind}", limit=limit, timeout=120
        )
        if response.status != 200:
            raise _failure(response)
        return response.body

    async def add_reaction(self, message: str) -> str:
        body = {"reaction_type": {"emoji_type": "Typing"}}
        found = _checked(await self._call("POST", f"{_MESSAGES}/{quote(message, safe='')}/reactions", json=body))
        return str(found["data"]["reaction_id"])

    async def remove_reaction(self, message: str, reaction: str) -> None:
        await self._call("DELETE", f"{_MESSAGES}/{quote(message, safe='')}/reactions/{quote(reaction, safe='')}")

    async def socket_endpoint(self) -> dict[str, Any]:
        body = {"AppID": self._app_id, "AppSecret": self._secret}
        response = await self._host.request(
            "POST", f"{self._origin}/callback/ws/endpoint", json=body, headers={"locale": "zh"}
        )
        if response.status == 200 and _code(response) == 0:
            return dict(response.json["data"])
        if response.status != 200 or _code(response) in (None, 1):
            raise Retry(str(_failure(response)))
        # 1000040343 means both an internal error and wrong credentials.
        failure = Retry if _code(response) == 1000040343 else Never
        raise failure(f"{_failure(response)}; check app_id and app_secret")
