"""Takes one message through a real gateway, playing everyone around it: sender, bystander, operator and power cut."""

import itertools
import json
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from gateway.testing.driver import StoppedClock
from tests.support.replay.interpreter import MEANWHILE, SAID
from tests.support.replay.outside import Outside
from tests.support.replay.programs import MAIN

QUESTION_TIMEOUT = 600
MARGIN = 30  # seconds before and after a sleep's end at which the gateway gets a chance to wake the message
MAX_ROUNDS = 300
_QUESTIONS = ("approve", "decide", "ask")


@dataclass(frozen=True)
class Mishaps:
    on_crash: str = "resume"
    crashes: tuple = ()  # which transactions are never made, counting those of the message's entries
    operator_resolves: bool = True
    operator_retries: bool = False

    @classmethod
    def of(cls, seed):
        dice = random.Random(f"mishaps {seed}")
        crashes = sorted(dice.sample(range(24), dice.choice([0, 0, 1, 2])))  # a third crash would end even `resume`
        on_crash = dice.choice(["resume", "resume", "hold"])
        return cls(on_crash, tuple(crashes), dice.random() < 0.9, dice.random() < 0.5)


@dataclass
class Played:
    """What became of the message before any retry, except that `faults` also covers the retry."""

    message: dict
    trace: dict
    histories: dict
    has_changed_path: bool
    has_doubt: bool  # an action's function raised an error that leaves it unknown
    counts: Counter
    events: list
    faults: list = field(default_factory=list)


async def play(folder, seed, program, driver, mishaps):
    outside = Outside(seed, program, StoppedClock())
    agent = {"on_crash": mishaps.on_crash, "question_timeout": QUESTION_TIMEOUT, "timeout": 20}
    async with driver.start(folder, program, outside, agent) as world:
        outside.clock = world.clock
        return await _Play(world, program, outside, mishaps).play()


class _Play:
    def __init__(self, world, program, outside, mishaps):
        self._world, self._program, self._outside, self._mishaps = world, program, outside, mishaps
        self._agent, world.handler = world.handler, self._handle
        self._events, self._counts, self._ended_waits = [], Counter(), set()
        self._transactions, self._is_in_entry, self._is_ending = itertools.count(), False, False

    async def play(self):
        outside, world = self._outside, self._world
        await world.deliver(world.type("start"))
        self._id = (await world.messages())[0]["id"]
        message = await self._carry_on()
        if message["state"] == "done":
            await world.say("look", sender="bo")
        trace = {stream: [*lines] for stream, lines in outside.trace.items()} | _trace_of(world.shown)
        has_doubt = bool(outside.in_doubt or self._counts["doubts"])
        facts = dict(outside.histories), outside.has_changed_path, has_doubt, self._counts.copy()
        played = Played(message, trace, *facts, self._events, [*outside.faults])
        if self._mishaps.operator_retries and message["needs_person"] and not message["blocked_on"]:
            played.counts["retries"] += 1
            played.faults += await self._retry()
        return played

    async def _retry(self):
        """A retry may take another path, so the only fault is to call again what has happened."""
        self._outside.faults.clear()
        self._log("retries", "the operator retries the message; the traces end here")
        await self._world.operations.change_message("retry", self._id)
        await self._carry_on()
        return [fault for fault in self._outside.faults if fault[0] == "called again"]

    def _log(self, kind, event):
        self._counts[kind] += 1
        self._events.append(event)

    async def _handle(self, message, run):
        if message.text == "start":
            return await self._enter(message, run)
        if message.text == "look":
            await self._outside.look_at_state(self._program.tasks, run)
        elif message.text.startswith(MEANWHILE):
            await self._outside.meanwhile(message.text.split()[1], run)
        else:
            self._outside.faults.append(("answer not taken", f"{message.text!r} ran as a message"))
        return "Noted."

    async def _enter(self, message, run):
        self._log("entries", f"entry {run.entry}")
        self._is_in_entry = True
        try:
            return await self._agent(message, run)
        finally:
            self._is_in_entry, self._is_ending = False, True

    async def _dies_now(self):
        """Crash only in an entry or at its end. A crash while a reply is being sent tells nothing about replay."""
        is_exposed, self._is_ending = self._is_in_entry or self._is_ending, False
        return is_exposed and next(self._transactions) in self._mishaps.crashes

    async def _work(self):
        while await self._world._driver.work_until_crash(self._dies_now):
            self._log("crashes", "the gateway crashes")
            self._is_ending = False
            await self._world.store.attach()

    async def _carry_on(self):
        """Do whatever the message waits for until nothing more can be done, and return the operator's view of it."""
        for _ in range(MAX_ROUNDS):
            await self._work()
            message = await self._world.operations.show(self._id)
            if not await (self._end_wait() if message["state"] == "waiting" else self._resolve(message)):
                break
        return message

    async def _end_wait(self):
        for shown in self._world.shown:
            said = SAID.match(shown.text)
            if said and said["method"] in _QUESTIONS and shown.id not in self._ended_waits:
                self._ended_waits.add(shown.id)
                await self._answer(shown, said)
                return True
        return await self._let_time_pass()

    async def _answer(self, shown, said):
        world, answer = self._world, self._outside.answer(said["call"], said["method"] != "ask")
        self._log("questions", f"the answer to {said['call']} is {answer}")
        await world.say(f"{MEANWHILE} {said['task']}", sender="bo")
        if answer is None:
            world.clock.now += QUESTION_TIMEOUT + MARGIN
        elif said["method"] == "ask":
            await world.deliver(world.type(answer, quoted_id=shown.id))
        else:
            (button,) = (button for button in shown.buttons if button.label == answer)
            await world.deliver(world.type(answer, choice=button.id))

    async def _let_time_pass(self):
        """Move the clock to just before, or just after, the next time at which a sleep may end."""
        clock, sleep = self._world.clock, self._outside.last_sleep
        if sleep and sleep not in self._ended_waits:
            self._ended_waits.add(sleep)
            self._log("sleeps", f"the message sleeps at {sleep}")
            if sleep.task == MAIN:
                await self._world.say(f"{MEANWHILE} {MAIN}", sender="bo")
        times = [alarm + margin for alarm in self._outside.alarms for margin in (-MARGIN, MARGIN)]
        if later := [time for time in times if time > clock.now]:
            clock.now = min(later)
        return bool(later)

    async def _resolve(self, message):
        """Say truthfully whether each unknown action happened. Returns whether any was resolved."""
        outside, before = self._outside, self._counts["resolutions"]
        for action in message["actions"]:
            identity = (action["name"], None if action["key"] == action["message_key"] else action["key"])
            if action["id"] not in message["blocked_on"] or outside.is_half_done(identity):
                continue
            if self._mishaps.operator_resolves:
                command = "done" if identity in outside.results else "not-done"
                self._log("resolutions", f"the operator resolves {identity} as {command}")
                self._counts["doubts"] += identity in outside.in_doubt
                outside.in_doubt.discard(identity)
                await self._world.operations.change_action(
                    command, action["id"], json.dumps(outside.results.get(identity))
                )
        return self._counts["resolutions"] > before


def _trace_of(shown):
    """The handler's words as they reached the chats."""
    said = [words for one in shown if (words := SAID.match(one.text))]
    chat, trace = [], defaultdict(list)
    for words in said:
        if words["method"] == "send":
            trace[words["task"], "sends"].append(words[0])
            continue
        if words["method"] in _QUESTIONS:
            _drop_replies_shown_again(chat)
        chat.append(words)
    for words in chat:
        trace[words["task"], "chat"].append(words[0])
    return trace


def _drop_replies_shown_again(chat):
    """A question shows once more, just before itself, the replies that it covers, if other talk came after them."""
    texts = [words[0] for words in chat]
    while chat and chat[-1]["method"] == "reply" and texts.count(chat[-1][0]) > 1:
        texts = [text for text in texts if text != chat[-1][0]]
        chat.pop()
