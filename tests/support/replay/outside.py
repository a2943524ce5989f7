"""All that a handler meets outside the gateway: facts, services, people and other messages. It records what is done.

The world moves on at each wait, so a call that is wrongly made again gets another outcome. Between two waits it stands
still, so a read or a failure that is rightly repeated after a crash gets the same outcome. A task does not see the
changes that come with a sibling's wait, because either may go first.
"""

import random
from collections import Counter, defaultdict
from typing import NamedTuple

from gateway import NotDone
from tests.support.replay.generator import STATE_NAMES
from tests.support.replay.programs import MAIN, Declined, OutOfStock


class Call(NamedTuple):
    """One execution of a statement. It is the same on every entry."""

    task: str
    site: int
    turn: str  # the turns of the loops around it, such as `.0.2`

    def __str__(self):
        return f"{self.task} {self.site}{self.turn}"


class Attempt(NamedTuple):
    """How one call of an action's function goes."""

    has_effect: bool
    error: type | None


SUCCESS = Attempt(True, None)
MAX_ATTEMPTS = 60  # of one call. Three nested actions with two retries each make 27.


def are_in_line(task, other):
    """Whether two tasks never run side by side, because one is the other or waits for it."""
    return f"{task}.".startswith(f"{other}.") or f"{other}.".startswith(f"{task}.")


class Outside:
    def __init__(self, seed, program, clock):
        self._seed, self._tasks, self.clock = seed, program.tasks, clock
        self.trace = defaultdict(list)  # lines, by task and kind
        self.faults = []  # what is wrong whatever the reference does, each as a kind and a detail
        self.waits = []  # the task of each wait so far
        self.begun, self.results, self.in_doubt = set(), {}, set()  # actions, by name and key
        self.histories = {}  # what each call of `history` first gave
        self.has_changed_path = False  # a peek or a deploy has sent a later entry another way
        self.last_sleep, self.alarms = None, set()
        self._attempts, self._paths, self._sleep_ends, self._shipped = Counter(), {}, {}, set()

    def _dice(self, *about):
        return random.Random(repr((self._seed, *about)))

    def _age(self, task):
        return sum(are_in_line(task, other) for other in self.waits)

    def note(self, task, kind, line):
        self.trace[task, kind].append(line)

    def fact(self, call, may_fail=False):
        dice = self._dice("fact", call, self._age(call.task))
        if may_fail and dice.random() < 0.5:
            raise dice.choice([ConnectionError, Declined, OutOfStock])("no fact")
        return dice.choice([0, 0, 1, 2, 3])

    def peek(self, call):
        return self._take_path(call, bool(self.fact(call)))

    def is_deployed(self, call):
        return self._take_path(call, self.waits.count(MAIN) >= self._dice("deploy").randint(1, 2))

    def _take_path(self, call, path):
        self.has_changed_path |= self._paths.setdefault(call, path) != path
        return path

    def answer(self, question, is_approval):
        """What the person says to the question of this call, or None for nothing."""
        return self._dice("answer", question).choice(
            ["Yes", "Yes", "No", None] if is_approval else ["red", "tea", None]
        )

    async def perform(self, action, key, call, argument, run_body):
        """Be the function of an action."""
        identity, attempt = (action.name, key), self._next_attempt(action, call)
        self.note(call.task, "attempts", f"{action.name} at {call}: {getattr(attempt.error, '__name__', 'ok')}")
        if not action.idempotent and identity in self.begun | self.in_doubt:
            self.faults.append(("called again", f"{identity} had happened, or may have"))
        if attempt.has_effect:
            if not (action.idempotent and identity in self.begun):
                self.note(call.task, "effects", f"{action.name} {key or ''}: {argument}")
            self.begun.add(identity)
            await run_body()
            self.results[identity] = self._dice("result", identity).choice([0, 1, 2, "ok", None, [1]])
        if attempt.error is None:
            return self.results[identity]
        if not (action.idempotent or issubclass(attempt.error, NotDone)):
            self.in_doubt.add(identity)
        raise attempt.error("it went wrong")

    def check_progress(self, call):
        """End a handler whose action the gateway keeps calling, or its trial would never end."""
        if self._attempts[call, self._age(call.task)] > MAX_ATTEMPTS:
            self.faults.append(("endless attempts", f"at {call}"))
            raise RuntimeError("this action has been tried too often")

    def _next_attempt(self, action, call):
        occasion = (call, self._age(call.task))
        plan = _plan(action, self._dice("plan", occasion))
        self._attempts[occasion] += 1
        return plan[min(self._attempts[occasion], len(plan)) - 1]

    def is_half_done(self, identity):
        """Whether an action stopped between its effect and its end, so that neither done nor not done is true."""
        return identity in self.begun and identity not in self.results

    def fall_asleep(self, call, seconds):
        self.last_sleep = call
        self._sleep_ends.setdefault(call, self.clock.now + seconds)

    def wake(self, call):
        if (left := self._sleep_ends[call] - self.clock.now) > 1:
            self.faults.append(("woke early", f"the sleep at {call} had {left:.0f} s left"))

    async def meanwhile(self, task, run):
        """Move the world on while `task` waits, as the handler of someone else's message."""
        await self.look_at_state([task], run)
        self.waits.append(task)
        for other in (other for other in self._tasks if are_in_line(task, other)):
            await run.state.set(
                f"{other} {STATE_NAMES[0]}", self._dice(other, self._age(other)).choice([0, 7, 8, None])
            )
            if other not in self._shipped:
                self._shipped.add(other)
                await run.once("ship", _ship, key=other, scope="session")

    async def look_at_state(self, tasks, run):
        for task in tasks:
            self.note(task, "state", repr({name: await run.state.get(f"{task} {name}") for name in STATE_NAMES}))


async def _ship():
    return None


def _plan(action, dice):
    """How an action's attempts go, the last for ever. No plan ends differently if a crash renews the retries."""
    if dice.random() > (0.75 if action.is_flaky else 0.3):
        return [SUCCESS]
    errors = [NotDone, OutOfStock] + [ConnectionError, Declined] * action.idempotent
    failure, doubt = Attempt(False, dice.choice(errors)), dice.choice([ConnectionError, Declined])
    plans = [[failure], [failure], [failure] * action.retries + [SUCCESS if action.retries else failure]]
    if not action.idempotent:
        plans += [dice.choice([[Attempt(True, doubt)], [Attempt(False, doubt), dice.choice([SUCCESS, failure])]])]
    return dice.choice(plans)
