"""The model APIs besides chat completions. Only the modules inside this package need the extra `models`."""

from typing import Literal

Api = Literal["chat", "responses", "anthropic", "gemini"]

BASE_URLS: dict[Api, str] = {
    "chat": "https://api.openai.com/v1",
    "responses": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
