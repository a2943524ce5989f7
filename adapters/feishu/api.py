"""Feishu's access token, and the API calls other than sending."""

from typing import Any
from urllib.parse import quote, urlencode

from gateway import Attachment, Host, Never, Response, Retry, Token

from ..own_name import OwnName
from .errors import BAD_TOKEN, checked, checked_optional, code_of, failure

MESSAGES = "/open-apis/im/v1/messages"
LOOKUP_TIMEOUT = 2  # an ack is due in 3 s
_IN_FULL = "card_msg_content_type=user_card_content&with_sender_name=true"  # a card's real content, and senders' names


class Api:
    def __init__(self, host: Host, origin: str, app_id: str, secret: str) -> None:
        self._host = host
        self._origin = origin
        self._app_id = app_id
        self._secret = secret
        self._token = Token(self._fetch_token)
        self.bot_id = OwnName("own id", self.fetch_bot_id, LOOKUP_TIMEOUT)

    async def _fetch_token(self) -> tuple[str, float]:
        url = f"{self._origin}/open-apis/auth/v3/tenant_access_token/internal"
        found = checked(
            await self._host.request("POST", url, json={"app_id": self._app_id, "app_secret": self._secret})
        )
        return found["tenant_access_token"], float(found["expire"])

    async def call(self, method: str, path: str, **options: Any) -> Response:
        return await self._token.use(
            lambda token: self._host.request(
                method, self._origin + path, headers={"Authorization": f"Bearer {token}"}, **options
            ),
            expired=lambda response: len(response.body) < 4096 and code_of(response) in BAD_TOKEN,
        )

    async def fetch_bot_id(self) -> str:
        found = checked(await self.call("GET", "/open-apis/bot/v3/info")).get("bot") or {}
        if not found.get("open_id"):
            raise Never("the app has no bot; add the bot capability")
        return str(found["open_id"])

    async def fetch_message(self, id: str) -> list[dict[str, Any]]:
        return list(checked(await self.call("GET", f"{MESSAGES}/{quote(id, safe='')}?{_IN_FULL}"))["data"]["items"])

    async def list_topic(self, id: str, token: str) -> tuple[list[dict[str, Any]], str]:
        """Fetch a page of a topic's messages, newest first, and the token of the next page if there is one."""
        query = {"container_id_type": "thread", "container_id": id, "sort_type": "ByCreateTimeDesc", "page_size": 50}
        path = f"{MESSAGES}?{urlencode(query | ({'page_token': token} if token else {}))}&{_IN_FULL}"
        page = checked_optional(await self.call("GET", path))["data"]
        return page.get("items") or [], (page.get("has_more") and page.get("page_token")) or ""

    async def fetch_name(self, id: str) -> str:
        path = "/open-apis/contact/v3/users/basic_batch?user_id_type=open_id"
        users = checked_optional(await self.call("POST", path, json={"user_ids": [id]}))["data"].get("users")
        return " ".join(str(users[0].get("name") or "").split())[:100] if users else ""

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        message, key = (quote(part, safe="") for part in attachment.ref.rsplit(" ", 1))
        kind = "image" if attachment.kind == "image" else "file"
        response = await self.call("GET", f"{MESSAGES}/{message}/resources/{key}?type={kind}", limit=limit, timeout=120)
        if response.status != 200:
            raise failure(response)
        return response.body

    async def add_reaction(self, message: str) -> str:
        body = {"reaction_type": {"emoji_type": "Typing"}}
        found = checked(await self.call("POST", f"{MESSAGES}/{quote(message, safe='')}/reactions", json=body))
        return str(found["data"]["reaction_id"])

    async def remove_reaction(self, message: str, reaction: str) -> None:
        await self.call("DELETE", f"{MESSAGES}/{quote(message, safe='')}/reactions/{quote(reaction, safe='')}")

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
