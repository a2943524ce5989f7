"""Runs the parsers in a child process, so that no file can stall the gateway or use up its memory."""

import asyncio
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from pathlib import Path, PurePath
from weakref import WeakKeyDictionary

from ...support.errors import AttachmentError
from .parsers import REFUSED

SECONDS = 60
MEMORY_MIB = 512
UNPACKED_MIB = 256
AT_ONCE = 2

# What Python needs to find its libraries. The rest of the environment can hold secrets.
_INHERITED = ("PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


async def read_document(data: bytes, name: str, mime_type: str) -> str:
    """The document's text as Markdown. An `AttachmentError` holds a clause to follow "could not be read: "."""
    async with _slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(AT_ONCE)):
        child = await _start(_extension(name, mime_type))
        try:
            async with asyncio.timeout(SECONDS):
                output, _ = await child.communicate(data)
        except TimeoutError:
            raise AttachmentError(f"reading it took longer than the limit of {SECONDS} s") from None
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
    if child.returncode == 0:
        return output.decode()
    raise AttachmentError(output.decode() if child.returncode == REFUSED else "the program that reads it crashed")


def _extension(name: str, mime_type: str) -> str:
    """What the sender calls the file. It only settles what the content leaves open."""
    extension = PurePath(name).suffix[1:].lower()
    if extension.isascii() and extension.isalnum():
        return extension[:16]
    return {"text/csv": "csv", "text/tab-separated-values": "tsv"}.get(mime_type.partition(";")[0].lower(), "")


async def _start(extension: str) -> Process:
    # As a package of its own, `parsers` starts without importing the gateway.
    command = [sys.executable, "-P", "-m", "parsers", extension, str(SECONDS), str(MEMORY_MIB), str(UNPACKED_MIB)]
    paths = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    # openpyxl imports NumPy if it is installed, and NumPy would reserve memory for every core.
    environment |= {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}
    try:
        # Libraries quote the file in their warnings. In its own session, the child is spared the terminal's Ctrl-C.
        return await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment, start_new_session=True
        )
    except OSError as error:
        raise AttachmentError(f"the program that reads it could not be started ({error.strerror})") from error
