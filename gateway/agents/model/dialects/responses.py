"""OpenAI's Responses API."""

import httpx2
from openai import AsyncOpenAI
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider

from ..prompt import Json
from .dialect import NO_KEY, Dialect

_WITHOUT_REASONING = ("gpt-3", "gpt-4")


class Responses(Dialect):
    api = "responses"
    key_header = ("Authorization", "Bearer ")
    own_path = ("responses",)
    chat_fields = tuple(name for name in Dialect.chat_fields if name != "user")
    model_settings = OpenAIResponsesModelSettings(openai_store=False)

    def build(self, name: str, base_url: str, http: httpx2.AsyncClient) -> Model:
        client = AsyncOpenAI(api_key=NO_KEY, base_url=base_url, http_client=http, max_retries=0)
        # The library would drop the reasoning of a model whose name it does not know, such as a deployment's.
        profile = OpenAIModelProfile(
            openai_supports_encrypted_reasoning_content=not name.startswith(_WITHOUT_REASONING)
        )
        return OpenAIResponsesModel(name, provider=OpenAIProvider(openai_client=client), profile=profile)

    def amended(self, event: Json) -> Json:
        if event.get("type") == "response.failed":
            return {"error": event["response"].get("error") or "the response failed"}
        return event

    def refusal(self, response: ModelResponse) -> str:
        return str((response.provider_details or {}).get("refusal") or "")
