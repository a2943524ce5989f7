"""A real Whisper behind OpenAI's transcription API. Like that API, it goes by the file's name. It prints its port.

With `--fetch`, it only downloads the model, so that no test needs the network.
"""

import io
import socket
import sys

import soundfile
import soxr
from aiohttp import web
from transformers import WhisperForConditionalGeneration, WhisperProcessor

MODEL, RATE = "openai/whisper-small", 16_000
is_fetching = "--fetch" in sys.argv
processor = WhisperProcessor.from_pretrained(MODEL, local_files_only=not is_fetching)
model = WhisperForConditionalGeneration.from_pretrained(MODEL, local_files_only=not is_fetching)
if is_fetching:
    sys.exit()


async def transcribe(request):
    form = await request.post()
    if not form["file"].filename.endswith((".ogg", ".wav", ".flac", ".mp3")):
        return web.json_response({"error": {"message": "Invalid file format."}}, status=400)
    sound, rate = soundfile.read(io.BytesIO(form["file"].file.read()), dtype="float32")
    features = processor(soxr.resample(sound, rate, RATE), sampling_rate=RATE, return_tensors="pt").input_features
    tokens = model.generate(features, language=form.get("language"), max_new_tokens=40)
    return web.json_response({"text": processor.batch_decode(tokens, skip_special_tokens=True)[0]})


app, listener = web.Application(), socket.create_server(("127.0.0.1", 0))
app.router.add_post("/v1/audio/transcriptions", transcribe)
print(listener.getsockname()[1], flush=True)
web.run_app(app, sock=listener, print=None)
