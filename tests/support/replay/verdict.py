"""Compares what a handler did behind the gateway with what it did on the reference, and explains a difference."""

from collections import Counter
from dataclasses import dataclass
from textwrap import indent

from tests.support.replay.generator import generate
from tests.support.replay.play import Mishaps, Played, play
from tests.support.replay.programs import MAIN, Program
from tests.support.replay.reference import expect


@dataclass
class Trial:
    seed: int
    program: Program
    mishaps: Mishaps
    played: Played
    expected_state: str
    expected_trace: dict

    @classmethod
    async def of(cls, folder, seed, driver):
        program, mishaps = generate(seed, driver.features), Mishaps.of(seed)
        played = await play(folder, seed, program, driver, mishaps)
        state, outside = await expect(seed, program, played.histories)
        assert not outside.faults, f"the reference is wrong for seed {seed}: {outside.faults}"
        return cls(seed, program, mishaps, played, state, dict(outside.trace))

    @property
    def faults(self):
        """All that is wrong, each as a kind and a detail."""
        return [*self.played.faults, *self._wrong_ending(), *self._wrong_traces()]

    @property
    def counts(self):
        """What this trial exercised."""
        effects = sum(len(lines) for (_, kind), lines in self.played.trace.items() if kind == "effects")
        ending = "interrupted by a replay" if self._is_interrupted_by_replay else self.played.message["state"]
        return self.played.counts + Counter({"effects": effects, ending: 1})

    @property
    def _is_interrupted_by_replay(self):
        message = self.played.message
        return message["state"] == "interrupted" and not message["blocked_on"] and "run.read" in message["reason"]

    def _has_cause_to_stop(self):
        played, has_crashed = self.played, bool(self.played.counts["crashes"])
        if self._is_interrupted_by_replay:
            return played.has_changed_path
        if played.message["blocked_on"]:
            return has_crashed or played.has_doubt or self.expected_state == "interrupted"
        return has_crashed and self.mishaps.on_crash == "hold"

    def _wrong_ending(self):
        message = self.played.message
        state, reason = message["state"], message["reason"]
        if state == "interrupted" and not self._has_cause_to_stop():
            yield "needless unknown action" if message["blocked_on"] else "needless interruption", reason
        if state not in ("interrupted", self.expected_state):
            yield "wrong ending", f"the message is {state}, not {self.expected_state}: {reason}"
        if state in ("interrupted", "failed") and not message["needs_person"]:
            yield "nobody is told", f"the message is {state}, and needs no person"

    def _wrong_traces(self):
        may_be_short = self.played.message["state"] == "interrupted"
        for stream in sorted({*self.played.trace, *self.expected_trace}):
            got, expected = self.played.trace.get(stream, []), self.expected_trace.get(stream, [])
            if self._is_compared(*stream) and got != (expected[: len(got)] if may_be_short else expected):
                yield f"wrong {stream[1]}", f"in the task {stream[0]}"

    def _is_compared(self, task, kind):
        """An attempt that left no effect may be repeated if a crash, an operator or a sibling's wait came next."""
        counts = self.played.counts
        return kind != "attempts" or (task == MAIN and not counts["crashes"] and not counts["resolutions"])

    def __str__(self):
        message = self.played.message
        sections = {
            f"Seed {self.seed}": "\n".join(f"{kind}: {detail}" for kind, detail in self.faults),
            "The handler": str(self.program),
            "What happened": "\n".join([str(self.mishaps), *self.played.events]),
            f"On the reference, it is {self.expected_state}": _written(self.expected_trace),
            f"On the gateway, it is {message['state']} ({message['reason']})": _written(self.played.trace),
        }
        return "\n\n".join(f"{title}:\n{indent(text, '    ')}" for title, text in sections.items())


def _written(trace):
    return "\n".join(
        line
        for (task, kind), lines in sorted(trace.items())
        for line in (f"{kind} of {task}", *(f"  {x}" for x in lines))
    )
