"""Anthropic's Messages API."""

import httpx2
from anthropic import AsyncAnthropic
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from .dialect import NO_KEY, Dialect


class Anthropic(Dialect):
    api = "anthropic"
    key_header = ("x-api-key", "")
    own_path = ("v1", "messages")
    sdk_headers = ("anthropic-version", "anthropic-beta")

    def build(self, name: str, base_url: str, http: httpx2.AsyncClient) -> Model:
        client = AsyncAnthropic(api_key=NO_KEY, base_url=base_url, http_client=http, max_retries=0)
        return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=client))
