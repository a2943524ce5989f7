"""Makes up a handler from a seed.

Every handler has one right behaviour, however its tasks are scheduled: tasks share no action and no name in `state`,
and no error leaves a task.
"""

import itertools
import random
from dataclasses import dataclass, field, replace

from tests.support.replay import programs
from tests.support.replay.programs import ERRORS, MAIN, Edit, Gather, If, Loop, Once, Peek, Program, Question, Try

HOUR = 3600
STATE_NAMES = ("order", "note")  # other messages overwrite the first, and only read the second

_CALLS = {"action": 5, "read": 3, "look_up": 1.5, "state": 4, "history": 1, "say": 3, "question": 4, "sleep": 3}
_BLOCKS = {"branch": 2, "loop": 1.5, "catch": 1.5, "try_again": 2, "repeat": 1, "nest": 1.5, "gather": 2}
_CHANGES = {"peek": 3, "poll": 2, "edit": 5}

# What each kind of agent can say. Besides kinds of statement, `classes` is telling one class of error from another,
# and `no_keys` is making a call that only its position identifies.
PYTHON = frozenset({*_CALLS, *_BLOCKS, *_CHANGES, "classes", "no_keys"})
GRAPH = PYTHON - {"sleep", "poll"}
HTTP = PYTHON - {"look_up", "state", "repeat", "nest", "gather", "classes", "no_keys"}


@dataclass(frozen=True)
class _Place:
    """Where in the handler a statement is to go."""

    task: str = MAIN
    depth: int = 0
    is_in_loop: bool = False
    actions: list = field(default_factory=list)  # those before it in this task, under the same loops

    def deeper(self):
        return replace(self, depth=self.depth + 1)

    def in_loop(self):
        return _Place(self.task, self.depth + 1, is_in_loop=True)


def generate(seed, features):
    return _Generator(seed, features).program()


class _Generator:
    def __init__(self, seed, features):
        self._random, self._sites, self._tasks = random.Random(seed), itertools.count(1), [MAIN]
        # Most handlers keep the rules and are never redeployed, so they must get to their end.
        changes = self._random.choice([(), (), (), ("peek", "poll"), ("edit",)])
        self._features = features - {*_CHANGES} | features & {*changes}

    def program(self):
        place = _Place()
        parts = tuple(self._block(place, 2, 4) for _ in range(self._random.randint(1, 3)))
        return Program(parts, tuple(self._tasks))

    def _chance(self, probability):
        return self._random.random() < probability

    def _is_keyed(self):
        return "no_keys" not in self._features or self._chance(0.3)

    def _block(self, place, least=1, most=3):
        return tuple(self._statement(place) for _ in range(self._random.randint(least, most)))

    def _statement(self, place):
        weights = _CALLS | (_BLOCKS if place.depth < 2 else {}) | {"edit": _CHANGES["edit"]}
        if place.task == MAIN and not place.is_in_loop:
            weights |= _CHANGES
        kinds = [kind for kind in weights if kind in self._features]
        (kind,) = self._random.choices(kinds, [weights[kind] for kind in kinds])
        return getattr(self, f"_{kind}")(place)

    def _once(self, *, needs_key, **fields):
        site, scopes = next(self._sites), ["message", "session", "global"] + [None] * (0 if needs_key else 3)
        options = {"idempotent": self._chance(0.35), "retries": self._random.choice([0, 0, 1, 2])}
        return Once(site, f"act{site}", self._random.choice(scopes), **options | fields)

    def _guarded(self, statement):
        """Usually catch a statement's errors, or few handlers would get far."""
        return Try((statement,), ERRORS) if self._chance(0.7) else statement

    def _action(self, place):
        place.actions.append(action := self._once(needs_key=place.is_in_loop))
        return self._guarded(action)

    def _repeat(self, place):
        if not place.actions:
            return self._action(place)
        return self._guarded(replace(self._random.choice(place.actions), site=next(self._sites)))

    def _nest(self, place, depth=1):
        outer = self._once(needs_key=place.is_in_loop or depth > 1)
        body = [self._inner(place, outer, depth) for _ in range(self._random.randint(1, 2))]
        return self._guarded(replace(outer, body=tuple(body)))

    def _inner(self, place, outer, depth):
        if depth == 1 and self._chance(0.15):
            return self._nest(place, depth + 1)
        may_repeat = place.is_in_loop or outer.idempotent or depth > 1
        inner = self._once(needs_key=may_repeat, is_flaky=self._chance(0.4))
        return Try((inner,), ERRORS) if self._chance(0.4) else inner

    def _try_again(self, place):
        """An action that is tried again after a yes or a sleep."""
        action = self._once(needs_key=place.is_in_loop, is_flaky=True, retries=0)
        again = self._guarded(replace(action, site=next(self._sites), is_flaky=False))
        if "sleep" in self._features and self._chance(0.3):
            return Try((action,), self._catches(), (self._sleep(place), again))
        return Try((action,), self._catches(), (self._question(place), If((again,))))

    def _read(self, place):
        read = programs.Read(next(self._sites), may_fail="classes" in self._features and self._chance(0.3))
        return Try((read,), self._catches()) if read.may_fail else read

    def _look_up(self, place):
        return programs.LookUp(self._random.choice([None, *place.actions]))

    def _state(self, place):
        name = self._random.choice(STATE_NAMES)
        return programs.SetState(next(self._sites), name) if self._chance(0.45) else programs.GetState(name)

    def _history(self, place):
        return programs.History(next(self._sites))

    def _say(self, place):
        return programs.Say(next(self._sites), self._random.choice(["reply", "reply", "send"]), self._is_keyed())

    def _question(self, place):
        method = self._random.choice(["approve", "approve", "decide", "ask"])
        return Question(next(self._sites), method, self._is_keyed())

    def _sleep(self, place):
        seconds = self._random.choice([HOUR, 5 * HOUR, 14 * 24 * HOUR])
        return programs.Sleep(next(self._sites), seconds, self._chance(0.3), self._is_keyed())

    def _branch(self, place):
        return If(self._block(place.deeper()), self._block(place.deeper(), 0, 2))

    def _loop(self, place):
        return Loop(self._random.randint(2, 3), self._block(place.in_loop()), self._chance(0.4))

    def _catches(self):
        return tuple(self._random.sample(ERRORS, 3)) if "classes" in self._features and self._chance(0.5) else ERRORS

    def _catch(self, place):
        return Try(self._block(place.deeper()), self._catches(), self._block(place.deeper(), 0, 2))

    def _gather(self, place):
        site = next(self._sites)
        tasks = [f"{place.task}.{site}{letter}" for letter in "abc"[: self._random.choice([2, 2, 3])]]
        self._tasks += tasks
        places = [_Place(task, place.depth + 1, place.is_in_loop) for task in tasks]
        return Gather({own.task: (Try(self._block(own), ERRORS),) for own in places})

    # No gateway can notice a change that leaves the calls as they were, and a changed question is simply asked anew.
    # So what follows always changes a call that no other can be taken for.

    def _peek(self, place):
        return Peek(next(self._sites), 1, (self._guarded(self._once(needs_key=False)),))

    def _poll(self, place):
        site = next(self._sites)
        return Peek(site, 3, (programs.Sleep(site, 2 * HOUR + site, False, self._is_keyed()),))

    def _edit(self, place):
        action = self._once(needs_key=place.is_in_loop)
        old, renamed = Try((action,), ERRORS), Try((replace(action, name=f"{action.name}b"),), ERRORS)
        step = old if self._chance(0.7) else programs.Read(action.site, may_fail=False)
        return Edit(next(self._sites), *self._random.choice([((old,), (renamed,)), ((), (step,)), ((step,), ())]))
