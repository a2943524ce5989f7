"""Token, send and download."""

import asyncio
import json
from typing import Any
from urllib.parse import quote

from gateway import Attachment, Host, Never, PlatformError, Reply, Response, Retry, Token

from ..markup import markup_of, parse_to_send
from .errors import BAD_CONTENT, BAD_TOKEN, CANNOT_REPLY, checked, code_of, failure
from .format import as_markdown, as_text

_MESSAGES = "/open-apis/im/v1/messages"
LOOKUP_TIMEOUT = 2  # an ack is due in 3 s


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
        found = checked(
            await self._host.request("POST", url, json={"app_id": self._app_id, "app_secret": self._secret})
        )
        return found["tenant_access_token"], float(found["expire"])

    async def _call(self, method: str, path: str, **options: Any) -> Response:
        return await self._token.use(
            lambda token: self._host.request(
                method, self._origin + path, headers={"Authorization": f"Bearer {token}"}, **options
            ),
            expired=lambda response: len(response.body) < 4096 and code_of(response) in BAD_TOKEN,
        )

    async def fetch_bot_id(self) -> str:
        found = checked(await self._call("GET", "/open-apis/bot/v3/info")).get("bot") or {}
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
        plain = {"msg_type": "text", "content": json.dumps({"text": as_text(reply.text)}, ensure_ascii=False)}
        if not markup_of(tokens := await parse_to_send(reply.text)):
            response = await self._deliver(reply, {**plain, "uuid": reply.id})
        else:
            post = json.dumps(
                {"zh_cn": {"content": [[{"tag": "md", "text": as_markdown(reply.text, tokens)}]]}}, ensure_ascii=False
            )
            response = await self._deliver(reply, {"msg_type": "post", "content": post, "uuid": reply.id})
            if code_of(response) in BAD_CONTENT and not reply.doubtful:  # other content needs another uuid
                response = await self._deliver(reply, {**plain, "uuid": f"{reply.id}-text"})
        return (checked(response).get("data") or {}).get("message_id")

    async def _deliver(self, reply: Reply, body: dict[str, Any]) -> Response:
        route = reply.route
        path = f"{_MESSAGES}/{quote(route['message'], safe='')}/reply"
        response = await self._call("POST", path, json={**body, "reply_in_thread": route["topic"]})
        # Whether a reply and a new message share a uuid's window is not known, so a doubtful part stays a reply.
        if code_of(response) in CANNOT_REPLY and not reply.doubtful:
            return await self._call(
                "POST", f"{_MESSAGES}?receive_id_type=chat_id", json={**body, "receive_id": route["chat"]}
            )
        return response

    async def fetch_message(self, id: str) -> list[dict[str, Any]]:
        return list(checked(await self._call("GET", f"{_MESSAGES}/{quote(id, safe='')}"))["data"]["items"])

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        message, key = (quote(part, safe="") for part in attachment.ref.rsplit(" ", 1))
        kind = "image" if attachment.kind == "image" else "file"
        response = await self._call(
            "GET", f"{_MESSAGES}/{message}/resources/{key}?type={kind}", limit=limit, timeout=120
        )
        if response.status != 200:
            raise failure(response)
        return response.body

    async def add_reaction(self, message: str) -> str:
        body = {"reaction_type": {"emoji_type": "Typing"}}
        found = checked(await self._call("POST", f"{_MESSAGES}/{quote(message, safe='')}/reactions", json=body))
        return str(found["data"]["reaction_id"])

    async def remove_reaction(self, message: str, reaction: str) -> None:
        await self._call("DELETE", f"{_MESSAGES}/{quote(message, safe='')}/reactions/{quote(reaction, safe='')}")

    async def socket_endpoint(self) -> dict[str, Any]:
        body = {"AppID": self._app_id, "AppSecret": self._secret}
        response = await self._host.request(
            "POST", f"{self._origin}/callback/ws/endpoint", json=body, headers={"locale": "zh"}
        )
        if response.status == 200 and code_of(response) == 0:
            return dict(response.json["data"])
        if response.status != 200 or code_of(response) in (None, 1):
            raise Retry(str(failure(response)))
        if code_of(response) == 1000040351:
            other = "feishu.cn" if "larksuite" in self._origin else "larksuite.com"
            raise Never(f"{failure(response)}; this app is not on this host, so set api_base: https://open.{other}")
        # 1000040343 means both an internal error and wrong credentials.
        kind = Retry if code_of(response) == 1000040343 else Never
        raise kind(f"{failure(response)}; check app_id and app_secret")
