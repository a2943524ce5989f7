"""Replies by reply URL or OpenAPI, files, and Stream tickets. DingTalk's codes become retry, never or unknown."""

import json
import time
from typing import Any
from urllib.parse import quote

from yarl import URL

from gateway import Host, Never, PlatformError, Reply, Response, Retry, Token, Unknown

from ..markup import markup_in

_REPLY_ORIGINS = {f"https://{name}.dingtalk.{domain}" for name in ("oapi", "api") for domain in ("com", "io")}
_URL_RETRY = {"-1", "410100", "130101", "90002", "90018"}  # busy, or too fast
_URL_EXPIRED = {"300001", "300005"}  # which can come before its time
_API_RETRY = {"InvalidAuthentication", "send.too.fast", "send.byToken.tooFast", "too.many.group", "too.many.people"}
_NOT_RENDERED = {"fence", "code_block", "table_open"}
BOT_TOPIC = "/v1.0/im/bot/messages/get"


def _failure(response: Response) -> PlatformError:
    code = str(response.json.get("code") or "")
    reason = f"DingTalk answered HTTP {response.status} {code[:80]}".rstrip()
    # A block on the caller's address comes without the usual JSON.
    if (
        code in _API_RETRY
        or "QpsLimit" in code
        or response.status in (401, 429)
        or (response.status == 403 and not code)
    ):
        return Retry(reason, after=response.seconds())
    return Never(reason) if 400 <= response.status < 500 else Unknown(reason)


async def _body(text: str) -> tuple[str, dict[str, str]]:
    """Markdown only where DingTalk renders all of it. No `at` is sent, so the text can ping nobody."""
    markup = await markup_in(text)
    if not markup or markup & _NOT_RENDERED:
        return "text", {"content": text}
    title = text.strip().splitlines()[0].strip("#>*_- ")[:30] or "…"
    return "markdown", {"title": title, "text": text.replace("\n", "  \n")}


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
        if response.status != 200:
            raise _failure(response)
        return response.json["accessToken"], float(response.json["expireIn"])

    async def _call(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        response = await self.token.use(
            lambda token: self._host.request(
                "POST", self._origin + path, json=body, headers={"x-acs-dingtalk-access-token": token}
            ),
            # A bad token is HTTP 400.
            expired=lambda response: response.status == 401 or response.json.get("code") == "InvalidAuthentication",
        )
        if response.status != 200 or not response.json:
            raise _failure(response)
        return response.json

    async def send(self, reply: Reply) -> None:
        route = reply.route
        kind, content = await _body(reply.text)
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
            raise Never("the reply URL cannot be used, and the sender has no staff id to write to")
        if result.get("flowControlledStaffIdList"):
            raise Retry("DingTalk throttled this user")
        for name in ("invalidStaffIdList", "filteredStaffIdList"):
            if result.get(name):
                raise Never(f"DingTalk put the user in {name}")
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
        if response.status != 200 or "errcode" not in response.json:
            if isinstance(failure := _failure(response), Never):
                return False
            raise failure
        code = str(response.json["errcode"])  # failures come as HTTP 200 too
        if code == "0" or code in _URL_EXPIRED:
            return code == "0"
        reason = f"DingTalk answered errcode {code}: {response.json.get('errmsg')}"[:200]
        if code in _URL_RETRY:
            raise Retry(reason)
        # Its refusals have five or six digits. The short codes are system errors.
        raise Never(reason) if code.isdecimal() and len(code) >= 5 else Unknown(reason)

    async def download(self, code: str, limit: int) -> bytes:
        found = await self._call(
            "/v1.0/robot/messageFiles/download", {"robotCode": self._client_id, "downloadCode": code}
        )
        # The URL is signed: it needs no token, and a Content-Type would break its signature.
        response = await self._host.request("GET", str(found.get("downloadUrl")), limit=limit, timeout=120)
        if response.status != 200:
            raise _failure(response)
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
        failure = _failure(response)
        if isinstance(failure, Never) or response.status == 401 or response.json.get("code") == "InvalidAuthentication":
            raise Never(f"{failure}; check client_id and client_secret")
        raise failure
