"""Turns speech into text, through an endpoint that speaks OpenAI's transcription API."""

import io
import wave

import filetype
from yarl import URL

from ..channel.client import Client
from ..config.schema import TranscribeSettings
from ..model.content import File
from ..support.errors import AttachmentError, PlatformError
from ..support.jsonio import well_formed

LONGEST = 100_000  # characters
PATH = "/audio/transcriptions"


async def transcribe(client: Client, settings: TranscribeSettings | None, data: bytes) -> str:
    """Raises `AttachmentError`, whose text never quotes the endpoint, since the sender may read it."""
    if settings is None:
        raise AttachmentError("this bot is not set up to transcribe speech")
    if not data:
        raise AttachmentError("the recording is empty")
    if not (text := await _ask(client, settings, data)):
        raise AttachmentError("no speech was heard in it")
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}\n[The rest of the transcript was cut.]"


async def why_unusable(client: Client, settings: TranscribeSettings) -> str:
    """For `check --live`: have a second of silence transcribed. Returns what went wrong, if anything."""
    with wave.open(silence := io.BytesIO(), "wb") as recording:
        recording.setparams((1, 2, 16_000, 0, "NONE", ""))
        recording.writeframes(bytes(32_000))
    try:
        await _ask(client, settings, silence.getvalue())
    except AttachmentError as error:
        return f"{error}; check the settings under transcribe"
    return ""


async def _ask(client: Client, settings: TranscribeSettings, data: bytes) -> str:
    base = URL(settings.base_url)
    url = base.with_path(base.path.rstrip("/").removesuffix(PATH) + PATH, keep_query=True)
    headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
    headers |= {"Authorization": f"Bearer {settings.api_key.get_secret_value()}"} if settings.api_key else {}
    form: dict[str, str | File] = {"model": settings.model}
    form |= {"language": settings.language} if settings.language else {}
    try:
        form["file"] = File(f"voice.{filetype.guess_extension(data) or 'mp3'}", data)  # endpoints go by the name
        response = await client.request("POST", str(url), form=form, headers=headers, timeout=settings.timeout)
    except ValueError:
        raise AttachmentError("the recording is larger than 100 MB") from None
    except PlatformError:
        raise AttachmentError("the transcriber could not be reached, or did not answer in time") from None
    if response.status != 200:
        raise AttachmentError(f"the transcriber answered HTTP {response.status}")
    if not isinstance(text := response.json.get("text"), str):
        raise AttachmentError("the transcriber's answer is not a transcript")
    return well_formed(text).strip()
