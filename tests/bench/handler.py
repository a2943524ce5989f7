"""The handlers that the subjects call. The file `marks` gets the time of every nth call."""

import asyncio
import os
import time
from datetime import UTC, datetime

_calls = 0
_every = int(os.environ.get("BENCH_MARK_EVERY", 1))


def count():
    global _calls
    _calls += 1
    if _calls % _every == 0:
        with open("marks", "a") as marks:
            marks.write(f"{time.monotonic()}\n")


async def nothing(message, run):
    count()


async def reply(message, run):
    return "A short reply."


async def ask(message, run):
    if message.text != "ask":
        return count()
    return "Done." if await run.approve("Go on?") else None


async def stall(message, run):
    await asyncio.Future()


async def pace(message, run):
    """Takes 10 ms, and writes down how long after its sending a quiet session's message began."""
    if message.text.startswith("quiet"):
        with open("marks", "a") as marks:
            marks.write(f"{time.monotonic() - float(message.text.split()[1])}\n")
    await asyncio.sleep(0.01)


async def wake(message, run):
    if message.text.startswith("until"):
        await run.sleep(until=datetime.fromtimestamp(float(message.text.split()[1]), UTC))
        count()


async def sleep(message, run):
    count()
    await run.sleep("1d")


async def echo(message, run):
    return message.text if message.text.startswith("echo") else None
