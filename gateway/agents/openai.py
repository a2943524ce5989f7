import base64
import re
from typing import Annotated, Any

import filetype
from pydantic import BeforeValidator, NonNegativeInt

from ..config.fields import HttpUrl, Secret, Word, off_is_zero
from ..config.source import typed
from ..model.message import Attachment, Message, as_prompt
from ..runtime.run import Run
from ..support.errors import AgentError
from ..support.ids import derive
from .base import Agent
from .remote import RemoteSettings, post

MAX_PICTURES = 8
_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


class OpenAISettings(RemoteSettings):
    base_url: HttpUrl = "https://api.openai.com/v1"
    model: Word
    api_key: Secret | None = None
    system_prompt: str = ""
    history: Annotated[NonNegativeInt, BeforeValidator(off_is_zero)] = 20
    vision: bool = False
    extra_body: Annotated[dict[str, Any], BeforeValidator(typed)] = {}


class OpenAI(Agent[OpenAISettings]):
    """Any endpoint that speaks OpenAI's chat completions."""

    Settings = OpenAISettings

    async def handle(self, message: Message, run: Run) -> str:
        settings = self.settings
        text = as_prompt(message)
        messages: list[dict[str, Any]] = (
            [{"role": "system", "content": settings.system_prompt}] if settings.system_prompt else []
        )
        if settings.history:
            messages += (await run.history())[-2 * settings.history :]
        pictures = [item for item in message.attachments if settings.vision and item.kind == "image"][:MAX_PICTURES]
        content = [{"type": "text", "text": text}, *[await _picture(item) for item in pictures]] if pictures else text
        messages.append({"role": "user", "content": content})

        body = {
            "user": derive(message.session, *filter(None, [message.thread])),
            **settings.extra_body,
            "model": settings.model,
            "messages": messages,
        }
        headers = {"Authorization": f"Bearer {settings.api_key.get_secret_value()}"} if settings.api_key else {}
        url = f"{settings.base_url.rstrip('/').removesuffix('/chat/completions')}/chat/completions"
        response = await post(self.gateway.client, settings, url, body, headers)
        try:
            reply = _THOUGHTS.sub("", response.json["choices"][0]["message"]["content"] or "").strip()
        except (LookupError, TypeError):
            raise AgentError("the endpoint's answer is not a chat completion; check base_url") from None
        if not reply:
            raise AgentError("the model answered with no text")
        return reply


async def _picture(attachment: Attachment) -> dict[str, Any]:
    content = await attachment.read()
    kind = attachment.mime_type or filetype.guess_mime(content) or "image/jpeg"  # few platforms name the type
    return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{base64.b64encode(content).decode()}"}}
