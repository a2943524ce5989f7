"""Calls to Slack's Web API, and the transfer of files."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from yarl import URL

from gateway import Attachment, File, Host, Never, Response

from ..own_name import OwnName
from .content import download_url
from .errors import BAD_TOKEN, checked, code_of, failure

LOOKUP_TIMEOUT = 1.2  # an event may need two look-ups, and its ack is due in 3 s
MAX_REDIRECTS = 3
_REDIRECTS = (301, 302, 303, 307, 308)
_SLACK_ORIGIN = re.compile(r"https://([a-z0-9-]+\.)*slack(-gov)?\.com")
_FILE_ORIGIN = re.compile(r"https://files(-[a-z]+)?\.slack(-gov)?\.com")  # files-origin on Enterprise Grid
_SIGN_IN = "Slack answered with its sign-in page; the app needs the scope files:read, and access to the file"


class Api:
    def __init__(self, host: Host, origin: str, bot_token: str, app_token: str) -> None:
        self._host = host
        self._origin = origin
        self._as_bot = {"Authorization": f"Bearer {bot_token}"}
        self._as_app = {"Authorization": f"Bearer {app_token}"}
        self.bot_id = OwnName("own id", self._fetch_bot_id, LOOKUP_TIMEOUT)

    async def call(self, method: str, **fields: str | int) -> dict[str, Any]:
        """Call a method with its fields as a form, since most methods do not read JSON."""
        return checked(await self._post_form(method, self._as_bot, fields))

    async def call_with_json(self, method: str, body: dict[str, Any]) -> dict[str, Any]:
        url = f"{self._origin}/api/{method}"
        return checked(await self._host.request("POST", url, json=body, headers=self._as_bot))

    async def _post_form(self, method: str, token: dict[str, str], fields: dict[str, str | int]) -> Response:
        url, headers = f"{self._origin}/api/{method}", {"Content-Type": "application/x-www-form-urlencoded", **token}
        return await self._host.request("POST", url, json=urlencode(fields).encode(), headers=headers)

    async def _fetch_bot_id(self) -> str:
        return str((await self.call("auth.test"))["user_id"])

    async def message(self, channel: str, ts: str) -> dict[str, Any]:
        """Fetch one message, whether it is in a thread or not."""
        found = await self.call("conversations.replies", channel=channel, ts=ts, oldest=ts, inclusive=1, limit=2)
        for item in found["messages"]:
            if item["ts"] == ts:
                return dict(item)
        raise Never("the message is not in the chat")

    async def socket_url(self) -> str:
        response = await self._post_form("apps.connections.open", self._as_app, {})
        if code_of(response) in BAD_TOKEN:
            raise Never(f"{failure(response)}; app_token must be an app-level token with connections:write")
        return str(checked(response)["url"])

    async def upload(self, file: File, name: str) -> str:
        """Returns the file's id. Nobody sees the file until `files.completeUploadExternal` shares it."""
        slot = await self.call("files.getUploadURLExternal", filename=name, length=len(file.data))
        url, headers = self._file_url(slot["upload_url"]), {"Content-Type": "application/octet-stream"}
        response = await self._host.request("POST", url, json=file.data, headers=headers, timeout=None)
        if response.status != 200:
            raise failure(response)
        return str(slot["file_id"])

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        url = attachment.ref
        if url.isalnum():  # a file's id
            url = download_url((await self.call("files.info", file=url))["file"])
        response = await self._get_file(self._file_url(url), limit)
        is_page = response.headers.get("Content-Type", "").startswith("text/html") and response.status == 200
        is_file = "Content-Disposition" in response.headers or attachment.mime_type == "text/html"
        if is_page and not is_file:
            raise Never(_SIGN_IN)
        if response.status in (404, 410):
            raise Never(f"Slack no longer has the file (HTTP {response.status})")
        if response.status != 200:
            raise failure(response)
        return response.body

    async def _get_file(self, url: str, limit: int) -> Response:
        """Each of Slack's file hosts needs the token, so a redirect is checked as the first URL was."""
        for _ in range(MAX_REDIRECTS + 1):
            response = await self._host.request("GET", url, headers=self._as_bot, limit=limit, timeout=120)
            if response.status not in _REDIRECTS:
                return response
            url = self._redirected(url, response.headers.get("Location", ""))
        raise Never(f"Slack redirected the download more than {MAX_REDIRECTS} times")

    def _redirected(self, url: str, location: str) -> str:
        try:
            target = URL(url).join(URL(location))
            origin = str(target.origin())
        except ValueError:
            raise Never("Slack redirected the download to an address that is not valid") from None
        if "redir" in target.query and (origin == self._origin or _SLACK_ORIGIN.fullmatch(origin)):
            raise Never(_SIGN_IN)
        if not self._holds_files(target):
            raise Never(f"Slack redirected the download to {origin[:100]}, outside Slack's own file hosts")
        return str(target)

    def _file_url(self, text: str) -> str:
        with suppress(ValueError):
            if self._holds_files(url := URL(text)):
                return str(url)
        raise Never("the file is not on one of Slack's own file hosts")

    def _holds_files(self, url: URL) -> bool:
        """The bot's token and its files go only to Slack's file hosts or `api_base`, and never to a method there."""
        origin = str(url.origin())
        if url.user or url.path.lstrip("/").startswith("api/"):
            return False
        is_workspaces_file = _SLACK_ORIGIN.fullmatch(origin) and url.path.startswith("/files-pri/")
        return bool(origin == self._origin or _FILE_ORIGIN.fullmatch(origin) or is_workspaces_file)
