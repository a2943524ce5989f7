"""Anthropic's Messages API."""

import httpx2
from anthropic import AsyncAnthropic
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from ..prompt import Json
from .dialect import NO_KEY, Dialect
from .wire import Events

MOST_JOINED = 10_000  # characters
_TEXT_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class Anthropic(Dialect):
    api = "anthropic"
    key_header = ("x-api-key", "")
    own_path = ("v1", "messages")
    sdk_headers = ("anthropic-version", "anthropic-beta")
    no_signature = "unsigned"  # other vendors' endpoints may give none, and the library would make the thought a user's

    def build(self, name: str, base_url: str, http: httpx2.AsyncClient) -> Model:
        client = AsyncAnthropic(api_key=NO_KEY, base_url=base_url, http_client=http, max_retries=0)
        return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=client))

    async def condensed(self, events: Events) -> Events:
        """A large `max_tokens` makes every request a stream, and the libraries take 0.1 ms for each event."""
        held: Json = {}
        async for name, event in events:
            piece = _piece_of(event)
            if piece and piece == _piece_of(held) and len(held["delta"][piece[1]]) < MOST_JOINED:
                held["delta"][piece[1]] += event["delta"][piece[1]]
                continue
            if held:
                yield b"content_block_delta", held
            held = event if piece else {}
            if not piece:
                yield name, event
        if held:
            yield b"content_block_delta", held


def _piece_of(event: object) -> tuple[int, str] | None:
    """If the event only adds text to a block: that block's index, and the field that has the text."""
    match event:
        case {"type": "content_block_delta", "index": int(index), "delta": {"type": str(kind), **fields}}:
            name = _TEXT_FIELDS.get(kind, "")
            return (index, name) if name and isinstance(fields.get(name), str) else None
    return None
