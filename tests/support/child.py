"""Runs the `gateway` command in a forked process. The faults live here, where no configuration can reach them."""

import asyncio
import importlib
import os
import resource
import signal
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from gateway.cli import main
from gateway.delivery import courier
from gateway.intake.intake import Intake
from gateway.ledger.inbox import actions
from gateway.runtime import runner
from gateway.support.clock import Clock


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


def let_clock_stop():
    """The ledger's clock and the runs' timer stand still while the test's folder has the file `clock-stopped`."""
    switch, stopped_at, read = Path(os.environ["TEST_FOLDER"], "clock-stopped"), {}, Clock.read

    def shown(clock, now):
        if switch.exists():
            return stopped_at.setdefault(clock, now)
        stopped_at.clear()
        return now

    def read_unless_stopped(*arguments):
        reading = read(*arguments)
        return reading._replace(now=shown("ledger", reading.now))

    Clock.read = read_unless_stopped
    runner.time = SimpleNamespace(monotonic=lambda: shown("runs", time.monotonic()))


def end_first_send_at(gate):
    """The first send's deadline comes when the test opens this gate."""
    timers = []

    async def run_out(limit):
        while not Path(os.environ["TEST_FOLDER"], gate).exists():
            await asyncio.sleep(0.01)
        limit.reschedule(0)

    def timeout(seconds):
        limit = asyncio.timeout(seconds)
        if seconds == courier.DEADLINE and not timers:
            timers.append(asyncio.create_task(run_out(limit)))
        return limit

    courier.asyncio = SimpleNamespace(**vars(asyncio) | {"timeout": timeout})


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
