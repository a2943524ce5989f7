"""Calls to the Bot API. The token is part of every URL, so no URL may reach a reason or a log."""

import json
import re
from typing import Any
from urllib.parse import quote

from gateway import SHAPE_ERRORS, File, Host, PlatformError, Response

from ..own_name import OwnName
from .errors import failure

LOOKUP_TIMEOUT = 3  # for the calls that an acknowledgement waits for
MAX_BATCH = 32 * 2**20  # bytes, for 100 updates
_FIRST_UPDATE = re.compile(rb'\s*{\s*"ok":\s*true,\s*"result":\s*\[\s*{\s*"update_id":\s*(\d{1,18})')


class Api:
    def __init__(self, host: Host, origin: str, token: str) -> None:
        self._host = host
        self._origin = origin
        self._token = token
        self.bot_id, _, self._secret = token.partition(":")
        self.username = OwnName("username", self._fetch_username, LOOKUP_TIMEOUT)

    async def call(self, method: str, fields: dict[str, Any] | None = None, timeout: float | None = 30) -> Any:
        """The method's result. With a `File` among the fields, they are sent as a form."""
        url, fields = f"{self._origin}/bot{self._token}/{method}", fields or {}
        if any(isinstance(value, File) for value in fields.values()):
            form = {name: value if isinstance(value, File) else json.dumps(value) for name, value in fields.items()}
            response = await self._host.request("POST", url, form=form, timeout=timeout)
        else:
            response = await self._host.request("POST", url, json=fields, timeout=timeout)
        return self._result(response)

    async def updates(self, fields: dict[str, Any], timeout: float) -> list[Any]:
        """Call getUpdates. One update can make a whole batch unreadable, as by its depth, so then take only the first.

        If that one is unreadable, its text stands in for its message, to be stored for the operator.
        """
        url = f"{self._origin}/bot{self._token}/getUpdates"
        for asked in (fields, {**fields, "limit": 1}):
            response = await self._host.request("POST", url, json=asked, timeout=timeout, limit=MAX_BATCH)
            if response.json or not (first := _FIRST_UPDATE.match(response.body)):
                return list(self._result(response))
            update = {"update_id": int(first[1]), "message": response.body.decode(errors="replace")}
        return [update]

    def _result(self, response: Response) -> Any:
        if response.json.get("ok") is not True:
            raise self._failure(response)
        return response.json.get("result")

    def _failure(self, response: Response) -> PlatformError:
        return failure(response, self.without_token(response.json.get("description") or ""))

    def without_token(self, text: object) -> str:
        """Words from the other end, fit for a reason. A proxy's error may quote the URL."""
        return str(text).replace(self._secret, "…")[:200]

    async def _fetch_username(self) -> str:
        return str((await self.call("getMe"))["username"])

    async def confirm_tap(self, query: Any) -> None:
        """Stop the button's spinner. That tells the person that the tap has arrived, so store the tap first."""
        try:
            await self.call("answerCallbackQuery", {"callback_query_id": query["id"]}, LOOKUP_TIMEOUT)
        except (PlatformError, *SHAPE_ERRORS) as error:  # the tap counts all the same
            self._host.log.debug("tap_unconfirmed", error=type(error).__name__)

    async def download(self, file_id: str, limit: int) -> bytes:
        path = quote((await self.call("getFile", {"file_id": file_id}))["file_path"])
        url = f"{self._origin}/file/bot{self._token}/{path}"
        response = await self._host.request("GET", url, limit=limit, timeout=120)
        if response.status != 200:
            raise self._failure(response)
        return response.body
