"""Fetches a model's next turn through Pydantic AI's model layer, given a request in the form of chat completions."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any, ClassVar, NoReturn

import aiohttp
import anyio
import httpx2
from genai_prices.data_snapshot import get_snapshot
from pydantic import SecretStr
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ModelResponse, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta, ThinkingPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from yarl import URL

from ....channel.adapter import SHAPE_ERRORS
from ....channel.client import Client
from ....support.errors import AgentError
from ....support.jsonio import encode, read_json
from ...remote import BadRequest, RemoteSettings, post
from .. import prompt
from ..completions import Completion, counted
from ..prompt import SIGNED, Json
from . import turns, wire
from .pictures import Pictures

Show = Callable[[Completion], Awaitable[None]]

NO_KEY = "unused"  # what an SDK gets as its key, so that it looks for none in the environment
_FINISHES = {"tool_call": "tool_calls", "stop": "stop", "length": "length", "content_filter": "content_filter"}


class Dialect(ABC):
    api: ClassVar[str]
    key_header: ClassVar[tuple[str, str]]  # its name, and what comes before the key
    own_path: ClassVar[tuple[str, ...]]  # the segments that the SDK adds, in case `base_url` has them already
    sdk_headers: ClassVar[tuple[str, ...]] = ()  # the others only describe this machine, or come from its environment
    chat_fields: ClassVar[tuple[str, ...]] = ("model", "messages", "tools", "stream", "stream_options", "user")
    model_settings: ClassVar[ModelSettings] = {}
    no_signature: ClassVar[str | None] = None  # what goes back with a thought that came without one

    def __init__(self, client: Client, settings: RemoteSettings, url: URL, model: str, key: SecretStr | None) -> None:
        self._client, self._settings, self._name = client, settings, model
        header, prefix = self.key_header
        self._key = {header: prefix + key.get_secret_value()} if key else {}
        path, self._query = url.path.rstrip("/"), url.query
        for segment in reversed(self.own_path):
            path = path.removesuffix(f"/{segment}")
        self._base = url.with_path(path)
        self._model = self.build(model, str(self._base.with_user(None)), wire.http_client())

    @abstractmethod
    def build(self, name: str, base_url: str, http: httpx2.AsyncClient) -> Model:
        """Make the library's model, with an SDK client that uses `http`."""

    def amended(self, event: Json) -> Json:
        """Return an answer, or an event of a stream, as the SDK should see it. An error goes under `error`."""
        return event

    def condensed(self, events: wire.Events) -> wire.Events:
        """Return a stream that says the same in fewer events. Its text may come late."""
        return events

    def refusal(self, response: ModelResponse) -> str:
        """The words with which the model has declined, if this API keeps them apart from its text."""
        return ""

    async def warm_up(self) -> None:
        """Load now what the libraries would load at their first use, by writing a request that is never sent."""

        async def refuse(_: Any) -> NoReturn:
            raise AgentError("nothing is sent")

        body = {"messages": [prompt.user("Hello", [])], "stream": True}
        with wire.Wire(refuse, self.amended).in_use(), suppress(Exception):
            await self._fetch(body, Pictures(self._model), Completion(), refuse)
        get_snapshot()  # says where each API reports its tokens
        await anyio.sleep(0)  # imports its backend

    async def complete(self, body: Json, show: Show, *, is_watched: bool) -> Completion:
        so_far, pictures, condense = Completion(), Pictures(self._model), None if is_watched else self.condensed
        async with AsyncExitStack() as stack:
            line = wire.Wire(partial(self._post, body, pictures, stack), partial(self._checked, so_far), condense)
            stack.enter_context(line.in_use())
            try:
                response = await self._fetch(body, pictures, so_far, show)
            except Exception as error:
                raise line.failure or self._failure(error, line.is_used) from None
            return self._completion(response, line.is_stream)

    async def _fetch(self, body: Json, pictures: Pictures, so_far: Completion, show: Show) -> ModelResponse:
        own = prompt.unsigned(body["messages"], self._is_foreign)
        messages = turns.conversation(own, self._model, pictures, self.no_signature)
        tools = [turns.tool(one["function"]) for one in body.get("tools") or () if "function" in one]
        options: Json = {
            "model_settings": self.model_settings.copy(),
            "model_request_parameters": ModelRequestParameters(function_tools=tools),
            "instrument": False,
        }
        if not body.get("stream"):
            return await model_request(self._model, messages, **options)
        async with model_request_stream(self._model, messages, **options) as stream:
            async for event in stream:
                if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                    text = event.part.content
                elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                    text = event.delta.content_delta
                else:
                    continue
                with wire.current.get().noting_failure():
                    so_far.add_text(text)
                    await show(so_far)
            return stream.get()

    def _is_foreign(self, turn: Json) -> bool:
        signed = turn.get(SIGNED, {})
        return (signed.get("api"), signed.get("model")) != (self.api, self._name)

    async def _post(
        self, body: Json, pictures: Pictures, stack: AsyncExitStack, request: httpx2.Request
    ) -> aiohttp.ClientResponse:
        """Send what the SDK has written, with the agent's `extra_body`, `headers` and key."""
        extra = {name: value for name, value in body.items() if name not in self.chat_fields}
        if vendors_tools := [one for one in body.get("tools") or () if "function" not in one]:
            extra["tools"] = vendors_tools
        given = {name.lower() for name in self._settings.headers}
        headers = {name: request.headers[name] for name in {*self.sdk_headers} - given if name in request.headers}
        asked = URL(str(request.url), encoded=True)
        url = self._base.with_path(asked.raw_path, encoded=True).with_query(self._query).update_query(asked.query)
        sent = pictures.filled_in(encode(_merged(read_json(await request.aread()), extra)))
        posting = post(self._client, self._settings, str(url), sent, headers | self._key, is_model=True)
        return await stack.enter_async_context(posting)

    def _checked(self, so_far: Completion, event: Json) -> Json:
        try:
            so_far.check(event := self.amended(event))
        except SHAPE_ERRORS:
            raise self._misfit() from None
        return event

    def _misfit(self) -> AgentError:
        return AgentError(f"the endpoint's answer does not fit `api: {self.api}`; check base_url")

    def _failure(self, error: Exception, is_sent: bool) -> AgentError:
        """The library's own text is left out once there is an answer, because it may quote the model's reasoning."""
        if is_sent:
            misfit = self._misfit()
            misfit.detail = type(error).__name__
            return misfit
        refused = BadRequest(f"the request cannot be written for `api: {self.api}`")
        refused.detail, refused.status = str(error)[:300] if isinstance(error, UserError) else type(error).__name__, 400
        return refused

    def _completion(self, response: ModelResponse, is_stream: bool) -> Completion:
        completion = Completion(refusal=self.refusal(response), calls=turns.calls(response))
        completion.add_text(turns.text(response))
        theirs = str((response.provider_details or {}).get("finish_reason") or "").lower()
        if not (is_stream or theirs or response.finish_reason):
            raise self._misfit()
        completion.ended = "stop" if completion.refusal else _FINISHES.get(response.finish_reason or "", theirs)
        completion.finish = "tool_calls" if completion.calls else completion.ended
        completion.thought_apart = any(isinstance(part, ThinkingPart) for part in response.parts)
        completion.has_file = bool(response.files)
        completion.model = (response.model_name or "")[:100]
        completion.tokens = counted(response.usage.input_tokens, response.usage.output_tokens)
        if completion.calls:
            completion.thoughts = {
                SIGNED: {"api": self.api, "model": self._name, "parts": turns.stored_parts(response)}
            }
        return completion


def _merged(own: Any, extra: Any) -> Any:
    """Add to a JSON value. Objects are merged, lists are joined, and a null removes its field."""
    if isinstance(own, dict) and isinstance(extra, dict):
        both = own | {name: _merged(own.get(name), value) for name, value in extra.items()}
        return {name: value for name, value in both.items() if name not in extra or value is not None}
    if isinstance(own, list) and isinstance(extra, list):
        return [*own, *(item for item in extra if item not in own)]
    return extra
