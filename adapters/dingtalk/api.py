"""Replies by reply URL or OpenAPI, files, and Stream tickets."""

import json
import time
from typing import Any
from urllib.parse import quote

from yarl import URL

from gateway import Host, Never, Reply, Retry, Token, Unknown

from ..markup import parse_to_send
from . import format
from .errors import BAD_TOKEN, URL_EXPIRED, code_of, failure

_REPLY_ORIGINS = {f"https://{name}.dingtalk.{domain}" for name in ("oapi", "api") for domain in ("com", "io")}
BOT_TOPIC = "/v1.0/im/bot/messages/get"


class Api:
    def __init__(self, host: Host, origin: str, client_id: str, secret: str) -> None:
        self._host = host
        self._origin = origin
        self._client_id = client_id
        self._secret = secret
        self.token = Token(self._fetch_token)

    async def _fetch_token(self) -> tuple[str, float]:
        credentials = {"appKey": self._client_id, "appSecret": self._secret}
        response = await self._host.request("POST", f"{self._origin}/v1.0/oauth2/accessToken", json=credentials)
        if "accessToken" not in response.json:
            raise failure(response)
        return response.json["accessToken"], float(response.json["expireIn"])

    async def _call(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        response = await self.token.use(
            lambda token: self._host.request(
                "POST", self._origin + path, json=body, headers={"x-acs-dingtalk-access-token": token}
            ),
            # A bad token is HTTP 400.
            expired=lambda response: response.status == 401 or code_of(response) in BAD_TOKEN,
        )
        if (
            response.status != 200
            or not response.json
            or "punish" in response.json
            or code_of(response) not in ("", "0")
        ):
            raise failure(response)
        return response.json

    async def send(self, reply: Reply) -> None:
        route = reply.route
        kind, content = format.body(reply.text, await parse_to_send(reply.text))
        url = self._reply_url(route)
        if url and await self._send_by_url(url, {"msgtype": kind, kind: content}):
            return
        body = {
            "robotCode": route["robot"],
            "msgKey": f"sample{kind.title()}",
            "msgParam": json.dumps(content, ensure_ascii=False),
        }
        if route["group"]:
            result = await self._call("/v1.0/robot/groupMessages/send", {**body, "openConversationId": route["group"]})
        elif route["user"]:
            result = await self._call("/v1.0/robot/oToMessages/batchSend", {**body, "userIds": [route["user"]]})
        else:
            raise Never("the reply URL cannot be used, and the sender has no staff id to write to", unreachable=True)
        if result.get("flowControlledStaffIdList"):
            raise Retry("DingTalk throttled this user")
        for name in ("invalidStaffIdList", "filteredStaffIdList"):
            if result.get(name):
                raise Never(f"DingTalk put the user in {name}", unreachable=True)
        if "processQueryKey" not in result:
            raise Unknown("DingTalk answered HTTP 200 without a processQueryKey")

    def _reply_url(self, route: dict[str, Any]) -> str | None:
        if not route["url"] or 0 < route["url_expires"] <= time.time():
            return None
        try:
            url = URL(route["url"])
            if url.user is None and str(url.origin()) in {*_REPLY_ORIGINS, self._origin}:
                return str(url)
        except ValueError:
            pass
        self._host.log.warning("reply_url_refused", reason="not on DingTalk's hosts or api_base; using the OpenAPI")
        return None

    async def _send_by_url(self, url: str, body: dict[str, Any]) -> bool:
        """False if the URL certainly took nothing, and the OpenAPI may do better."""
        response = await self._host.request("POST", url, json=body)
        if response.status == 200 and str(response.json.get("errcode")) == "0":
            return True
        error = failure(response)  # one can come as HTTP 200 too
        if code_of(response) in URL_EXPIRED or (response.status != 200 and isinstance(error, Never)):
            return False
        raise error

    async def download(self, code: str, limit: int) -> bytes:
        found = await self._call(
            "/v1.0/robot/messageFiles/download", {"robotCode": self._client_id, "downloadCode": code}
        )
        # The URL is signed: it needs no token, and a Content-Type would break its signature.
        response = await self._host.request("GET", str(found.get("downloadUrl")), limit=limit, timeout=120)
        if response.status != 200:
            raise failure(response)
        return response.body

    async def socket_url(self) -> str:
        body = {
            "clientId": self._client_id,
            "clientSecret": self._secret,
            "ua": "once-gateway",
            "subscriptions": [{"type": "CALLBACK", "topic": BOT_TOPIC}],
        }
        response = await self._host.request("POST", f"{self._origin}/v1.0/gateway/connections/open", json=body)
        if response.status == 200:
            return f"{response.json['endpoint']}?ticket={quote(response.json['ticket'], safe='')}"
        error = failure(response)
        if isinstance(error, Never) or response.status == 401 or code_of(response) in BAD_TOKEN:
            raise Never(f"{error}; check client_id and client_secret")
        raise error
