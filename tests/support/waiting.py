import asyncio
import atexit
import inspect
import os
import shutil
import socket
import time
from contextlib import suppress
from datetime import datetime

import pytest


async def until(probe, timeout=90):
    """Poll until `probe` gives something true, and return that."""
    began = time.monotonic()
    while True:
        value = probe()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        waited = time.monotonic() - began
        assert waited < timeout, f"still not true: {inspect.getsource(probe).strip()}"
        await asyncio.sleep(min(0.25, 0.02 + waited / 3))  # a probe takes time from what it is waiting for


def zone_at_noon():
    """A time zone in which the day will not end during a test."""
    return f"Etc/GMT{time.gmtime().tm_hour - 12:+d}"


def at_noon(chat):
    """Set the clock of a `Chat`, so that the day will not end during a test."""
    chat._clock.now = datetime(2027, 3, 26, 12).timestamp()
    return chat


def _own_ports():
    """Blocks of ports. A process holds a block's first port, so that other workers and test runs pass it by."""
    held = []
    for first in range(10100, 32000, 200):  # browsers refuse some well-known ports, of which the highest is 10080
        with suppress(OSError):
            held.append(socket.create_server(("127.0.0.1", first)))
            atexit.register(held[-1].close)
            yield from range(first + 1, first + 200)


_ports = _own_ports()


def free_port():
    """From below the ephemeral range and this worker's own, so that it stays free while its server is down."""
    for port in _ports:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise RuntimeError("no free port")


def program(*names, hint):
    """The path of a program that tests need. Without it they skip, or fail in CI."""
    for name in names:
        if path := shutil.which(name):
            return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed: {hint}")
