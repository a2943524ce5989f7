"""Runs the `gateway` command in a forked process. The faults live here, where no configuration can reach them."""

import asyncio
import importlib
import os
import resource
import signal
import sys
import threading
import time

import pytest

from gateway.cli import main
from gateway.intake.intake import Intake
from gateway.ledger.inbox import actions


def run(env, out, err, steps):
    """Each step is a function and its arguments. The last is the program, and those before it set up its faults."""
    for descriptor, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    sys.stderr.reconfigure(line_buffering=True)
    os.environ.update(env)
    for function, *arguments in steps:
        function(*arguments)


def gateway(args):
    main(args, prog_name="gateway")


def run_pytest(folder, *args):
    """As an adapter's author would, with no plugin but the one that the contract needs."""
    os.chdir(folder)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    sys.exit(pytest.main(["-q", "-p", "pytest_asyncio.plugin", *args]))


def skip_intent_write():
    """The fault that the crash suite exists to catch: an action is recorded only after it has happened."""
    begin, end, wanted_by_id = actions.begin, actions.end, {}

    async def begin_unrecorded(tx, record, wanted):
        wanted_by_id[wanted.id] = wanted
        stored = await tx.get(type(wanted), wanted.id)
        return stored or wanted, stored is None

    async def end_with_intent(tx, record, id, *outcome):
        await begin(tx, record, wanted_by_id[id])
        return await end(tx, record, id, *outcome)

    actions.begin, actions.end = begin_unrecorded, end_with_intent


def shift_clock(seconds):
    real = time.time
    time.time = lambda: real() + seconds


def shift_clock_by_file(path):
    """By as many seconds as the file says at each reading."""
    real = time.time
    time.time = lambda: real() + float(path.read_text() or 0)


def die_above_megabytes(cap):
    """As a container's memory limit would. An address-space limit counts threads' unused stacks too."""

    def watch():
        while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < cap * (2**20 if sys.platform == "darwin" else 2**10):
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def kill_self(*args):
    os.kill(os.getpid(), signal.SIGKILL)


def patch(module, name, value):
    assert hasattr(importlib.import_module(module), name)
    setattr(importlib.import_module(module), name, value)


def hold_socket_acks(gate):
    """Pause between storing an event from a long connection and acknowledging it, until the file `gate` exists."""
    receive = Intake.receive

    async def receive_and_pause(self, *args):
        stored = await receive(self, *args)
        while not gate.exists():
            await asyncio.sleep(0.01)
        return stored

    Intake.receive = receive_and_pause
