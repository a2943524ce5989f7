"""A feature that is not configured costs a message nothing. `tests/bench/cost.py` does the counting."""

import gc
import subprocess
import sys
from pathlib import Path

from gateway.testing import Chat
from tests.bench.cost import compare


def test_a_message_costs_no_more_than_the_baseline():
    """In a process of its own, because counting stops the clocks."""
    command = [sys.executable, "-m", "tests.bench.cost"]
    counted = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=350)
    assert counted.returncode == 0, counted.stdout + counted.stderr


def test_growth_past_the_tolerance_fails_and_is_named():
    baseline = {"plain": {"calls": {"admit": 100, "claim": 2}}}
    assert compare(baseline, {"plain": {"calls": {"admit": 101, "claim": 2}}})[0]
    is_within, report = compare(baseline, {"plain": {"calls": {"admit": 100, "audit": 9}}})
    assert not is_within
    assert report.splitlines() == ["plain, calls: 102 -> 109   TOO MANY", "     +9  audit", "     -2  claim"]


async def test_a_plain_message_leaves_nothing_of_ours_for_the_garbage_collector():
    async with Chat(lambda message, run: None) as chat:
        gc.collect()
        gc.set_debug(gc.DEBUG_SAVEALL)
        try:
            await chat.say("hi")
            gc.collect()
            left = {type(one) for one in gc.garbage if str(type(one).__module__).startswith("gateway.")}
        finally:
            gc.set_debug(0)
            gc.garbage.clear()
    assert not left
