"""Random handlers, people and mishaps. A handler that waits behaves as if it had never stopped, or is interrupted.

To run other seeds, or one seed alone, name them: `REPLAY_SEEDS=0:2000` or `REPLAY_SEEDS=17`.
"""

import os
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from tests.support.replay.drivers import DRIVERS
from tests.support.replay.verdict import Trial

CHOSEN_SEEDS = os.environ.get("REPLAY_SEEDS", "")
SEED_COUNTS = {"function": 120, "graph": 50, "http": 40}
# How often each thing must happen for every 100 seeds, or the test proves little.
AT_LEAST = {
    "done": 40,
    "effects": 100,
    "questions": 60,
    "sleeps": 30,
    "crashes": 15,
    "resolutions": 8,
    "retries": 2,
    "interrupted": 2,
    "interrupted by a replay": 2,
}


def seeds_for(driver):
    if not CHOSEN_SEEDS:
        return range(SEED_COUNTS[driver])
    first, _, end = CHOSEN_SEEDS.partition(":")
    return range(int(first), int(end or int(first) + 1))


async def run_trial(tmp_path, seed, driver):
    with tempfile.TemporaryDirectory(dir=tmp_path) as folder, capture_logs():
        try:
            return await Trial.of(Path(folder), seed, DRIVERS[driver])
        except Exception as error:
            error.add_note(f"in the trial of seed {seed}")
            raise


def report(failed):
    """The seeds that fail in each way, and the whole of the trial with the shortest handler."""
    seeds = defaultdict(list)
    for trial in failed:
        for kind in dict(trial.faults):
            seeds[kind].append(trial.seed)
    lines = [f"{kind} ({len(found)}): {found[:30]}" for kind, found in sorted(seeds.items())]
    shortest = min(failed, key=lambda trial: len(str(trial.program)))
    return "\n".join([f"{len(failed)} seeds fail", *lines, "", str(shortest)])


@pytest.mark.long
@pytest.mark.timeout(0 if CHOSEN_SEEDS else 600)
@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.exhaustive(after=1)
async def test_a_handler_that_waits_does_what_it_would_have_done_without_stopping(tmp_path, driver):
    if driver == "graph":
        pytest.importorskip("langgraph")
    seeds = seeds_for(driver)
    trials = [await run_trial(tmp_path, seed, driver) for seed in seeds]
    counts = sum((trial.counts for trial in trials), Counter())
    print(f"{len(seeds)} seeds exercised {dict(counts)}")
    if failed := [trial for trial in trials if trial.faults]:
        pytest.fail(report(failed), pytrace=False)
    wanted = {kind: rate for kind, rate in AT_LEAST.items() if (driver, kind) != ("graph", "sleeps")}
    rare = {kind: counts[kind] for kind, rate in wanted.items() if counts[kind] < rate * len(seeds) / 100}
    assert CHOSEN_SEEDS or not rare, "so little happens that this test proves nothing"
