"""Google's Gemini API."""

import httpx2
from google.genai.client import Client, DebugConfig
from google.genai.types import HttpOptions, HttpRetryOptions
from pydantic_ai.models import Model
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

from ..prompt import Json
from .dialect import NO_KEY, Dialect


class Gemini(Dialect):
    api = "gemini"
    key_header = ("x-goog-api-key", "")
    own_path = ("v1beta",)

    def build(self, name: str, base_url: str, http: httpx2.AsyncClient) -> Model:
        once = HttpRetryOptions(attempts=1)
        options = HttpOptions(base_url=base_url, api_version="v1beta", httpx_async_client=http, retry_options=once)
        no_replays = DebugConfig(client_mode=None, replays_directory=None, replay_id=None)
        client = Client(vertexai=False, api_key=NO_KEY, http_options=options, debug_config=no_replays)
        return GoogleModel(name, provider=GoogleProvider(client=client))

    def amended(self, event: Json) -> Json:
        for candidate in event.get("candidates") or ():
            candidate.pop("continuationToken", None)  # the SDK would make more requests, outside the budget
        return event
