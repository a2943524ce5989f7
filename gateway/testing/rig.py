"""A real gateway between a contract's webhooks and a platform that answers as it is told."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import pytest
from aiohttp.test_utils import TestClient

from ..app import Gateway
from ..channel.channel import Channel
from ..model.documents import Record, StoredReply
from ..model.message import Message
from ..model.queries import Filter
from ..model.states import IN_OUTBOX
from ..runtime.run import Run

Answer = tuple[int, Any]  # an HTTP status and a JSON body
TEXT = 'contract test: olá 你好 😀 "quoted"'
REPLY = "contract-reply"
NOTICE = "contract-notice"
HANG_UP: Answer = (0, None)


@dataclass
class Webhook:
    """A request as the platform would make it."""

    body: bytes
    headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    method: str = "POST"
    path: str = ""  # what the platform adds to the webhook's URL


@dataclass
class Rig:
    gateway: Gateway = field(init=False)
    client: TestClient[Any, Any] = field(init=False)
    path: str = ""
    runs: list[Message] = field(default_factory=list)
    sends: int = 0
    tokens: list[str] = field(default_factory=list)  # as issued
    last_send: str = ""  # its URL, headers and body
    answers: list[Answer] = field(default_factory=list)  # for the next sends
    marks: list[str] = field(default_factory=lambda: [REPLY])  # a call that holds one is a send
    failing_uploads: int = 0
    handler: Callable[[Run], Awaitable[str | None]] | None = None

    @property
    def channel(self) -> Channel:
        (channel,) = self.gateway.channels.values()
        return channel

    def needs(self, method: str) -> None:
        if not self.channel.can(method):
            pytest.skip(f"the adapter has no `{method}`")

    async def post(self, webhook: Webhook) -> int:
        async with self.client.request(
            webhook.method, self.path + webhook.path, data=webhook.body, headers=webhook.headers, params=webhook.query
        ) as response:
            return response.status

    def with_new_token(self, body: Any, name: str = "") -> Any:
        """Return the body with a fresh value for each token in it, as a real platform would."""
        if isinstance(body, dict):
            return {key: self.with_new_token(value, key) for key, value in body.items()}
        if isinstance(body, str) and name.lower().endswith("token"):
            self.tokens.append(f"{body}-{len(self.tokens)}-issued")
            return self.tokens[-1]
        return body

    async def records(self) -> list[Record]:
        return await self.gateway.store.page(Record, Filter(), 100)

    async def settled(self, waiting: int = 0) -> list[StoredReply]:
        """Wait until only `waiting` messages are unfinished and no reply is being sent.

        Returns the replies, newest first.
        """
        deadline = time.monotonic() + 20
        while True:
            backlog = (await self.gateway.store.summary()).backlog
            replies = await self.gateway.store.page(StoredReply, Filter(), 100)
            is_sending = any(reply.state in IN_OUTBOX for reply in replies)
            if backlog == waiting and (replies or not waiting) and not is_sending:
                return replies
            assert time.monotonic() < deadline, f"replies did not settle: {[(r.state, r.reason) for r in replies]}"
            await asyncio.sleep(0.02)
