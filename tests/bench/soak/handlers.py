"""The bot of the soak. It writes down each run and effect in files that all replicas share, where they are counted."""

import os
import time
from collections import Counter
from functools import cache

from . import plan


@cache
def appending(name):
    return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def note(name, text):
    os.write(appending(name), f"{text}\n".encode())


def noted(folder, name, kind=str):
    """How often each line was written."""
    path = folder / name
    return Counter(map(kind, path.read_text().splitlines() if path.exists() else []))


def act(run, name, text):
    async def effect():
        note(name, text)
        return time.time()

    return run.once(name, effect)


async def handle(message, run):
    if not message.text.isdecimal():
        return None if message.text == "hello" else note("words", message.text)
    note("runs", number := int(message.text))
    if plan.calls_a_person(number):
        return await run.call_person(message.text)
    if not plan.acts(number):
        return None
    if plan.sleeps(number):
        began = await act(run, "reservations", number)
        await run.sleep(plan.SLEEP)
        note("early" if time.time() < began + plan.SLEEP else "woken", number)
    if not plan.is_asked(number) or await run.approve(f"Charge {number}?"):
        await act(run, "charges", number)
    return message.text


async def tick(message, run):
    note("ticks", name := f"{message.channel} {message.id}")
    await act(run, "reports", name)
    return name
