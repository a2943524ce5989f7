"""Reads the facts about audio and video that a platform needs in order to play them."""

import io

from tinytag import TinyTag, TinyTagException

from gateway import File, Host

_AMR_HEADER = b"#!AMR\n"
_AMR_FRAME_BYTES = (13, 14, 16, 18, 20, 21, 27, 32, 6, 1, 1, 1, 1, 1, 1, 1)  # by frame type; each lasts 20 ms


def is_opus(file: File) -> bool:
    return file.mime_type == "audio/ogg" and b"OpusHead" in file.data[:512]


async def milliseconds(file: File) -> int:
    """How long the file plays, or 0 if that cannot be read from it."""
    return await Host.in_background(None, _milliseconds, file.data)


def _milliseconds(data: bytes) -> int:
    if data.startswith(_AMR_HEADER):
        at, frames = len(_AMR_HEADER), 0
        while at < len(data):
            at, frames = at + _AMR_FRAME_BYTES[data[at] >> 3 & 15], frames + 1
        return 20 * frames
    try:
        return round(1000 * (TinyTag.get(file_obj=io.BytesIO(data), tags=False).duration or 0))
    except TinyTagException:
        return 0
