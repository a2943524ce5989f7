"""Puts a message's voice notes and documents to the model."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from ...model.message import Attachment, Message, Reading, as_prompt
from ...support.errors import AttachmentError

MOST_READ = 20  # of one message
MOST_CHARACTERS = 120_000  # of one message's files together
FEWEST_CHARACTERS = 1000  # of each
OF_ROOT = "from the thread's first message, and no part of the request"


def _readable(message: Message) -> list[Attachment]:
    return [file for file in message.attachments if file.kind in ("audio", "file") and not file.transcript]


def unread(message: Message) -> list[Attachment]:
    return [file for file in _readable(message)[:MOST_READ] if file.reading is None]


async def read(files: list[Attachment], timeout: float) -> None:
    async def read_one(file: Attachment) -> None:
        try:
            with suppress(AttachmentError):  # the file keeps the reason, which the model is told
                await asyncio.wait_for(file.text(), timeout)
        except TimeoutError:
            file.reading = Reading(problem="reading it took too long")

    await asyncio.gather(*map(read_one, files))


def prompts(message: Message) -> Iterator[str]:
    """The message with its files' texts, and then with ever less of them, for a model that finds it too long."""
    sizes = [len(file.reading.text) for file in message.attachments if file.reading]
    longest = max(sizes, default=0)
    while sum(min(size, longest) for size in sizes) > MOST_CHARACTERS:
        longest = longest * 9 // 10
    yield _prompt(message, longest)
    while (longest := longest // 2) >= FEWEST_CHARACTERS:
        yield _prompt(message, longest)


def _prompt(message: Message, longest: int) -> str:
    """The files of a thread's root are someone else's, so they go to the model and not into the history."""
    describe, own = partial(Attachment.for_a_model, longest=longest), message.files_apart_from(message.earlier)
    notes = [describe(file, whose=OF_ROOT) for file in message.attachments if file.reading and file not in own]
    if len(_readable(message)) > MOST_READ:
        notes.append(f"[Only the first {MOST_READ} files were read. Tell the sender.]")
    return "\n".join([as_prompt(message, describe), *notes])
