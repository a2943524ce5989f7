"""Speech from espeak-ng, as Opus in Ogg, reaches the model through a real Whisper."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support.waiting import program, until

from .programs import installed, started


def recording(voice, words):
    speak, encode = (
        program("espeak-ng", hint="apt install espeak-ng"),
        program("opusenc", hint="apt install opus-tools"),
    )
    sound = subprocess.check_output([speak, "-v", voice, "-s", "130", "--stdout", words])
    return subprocess.check_output([encode, "--quiet", "--ignorelength", "-", "-"], input=sound)


@pytest.mark.parametrize(
    ("voice", "words", "language", "heard"),
    [
        ("en-us", "Where is my order? I paid on Monday.", None, "(?i)my order.*monday"),
        ("cmn-latn-pinyin", "你好，谢谢", "zh", "你好"),
    ],
)
async def test_a_voice_note_is_heard(serve, fakes, model, voice, words, language, heard):
    fakes.whatsapp.files["voice1"] = recording(voice, words)
    async with started(installed("python"), "-P", Path(__file__).with_name("whisper.py")) as whisper:
        url = f"http://127.0.0.1:{int(await whisper.stdout.readline())}/v1"
        transcribe = {"base_url": url, "model": "whisper", **({"language": language} if language else {})}
        server = await serve(agent=model.agent(), transcribe=transcribe)
        audio = {"id": "voice1", "mime_type": "audio/ogg; codecs=opus", "voice": True}
        await server.deliver(fakes.whatsapp.message("", type="audio", audio=audio))
        await until(lambda: fakes.whatsapp.shown, 150)
    assert re.search(heard, model.prompts[0][0]), model.prompts
