"""What a handler should do: it runs once from top to bottom, blocks at each wait, and never crashes."""

from types import SimpleNamespace

from gateway import NotDone
from gateway.testing.driver import StoppedClock
from tests.support.replay.interpreter import SAID, Interpreter
from tests.support.replay.outside import Outside
from tests.support.replay.programs import ERRORS, MAIN


class Stuck(BaseException):
    """An action is half done, so no operator can resolve it, and its task goes no further."""


async def expect(seed, program, histories):
    """Run a handler on the reference. Returns how its message ends, and the `Outside` with its trace."""
    outside = Outside(seed, program, StoppedClock())
    outside.histories = histories
    run = BlockingRun(outside)
    try:
        await run.reply(await Interpreter(run, outside, gather=_one_by_one).handle(program))
    except ERRORS:
        return "failed", outside
    except Stuck:
        return "interrupted", outside
    await outside.look_at_state(program.tasks, run)
    return "done", outside


async def _one_by_one(*tasks):
    """Take each task as far as it can go, since on the gateway any of them may be ahead when another gets stuck."""
    is_stuck = False
    for task in tasks:
        try:
            await task
        except Stuck:
            is_stuck = True
    if is_stuck:
        raise Stuck


class _State(dict):
    async def get(self, name):
        return super().get(name)

    async def set(self, name, value):
        self[name] = value


class BlockingRun:
    def __init__(self, outside):
        self.state, self._outside, self._done = _State(), outside, {}
        self._open_actions = []  # for each, whether it is idempotent

    async def once(self, name, fn, key=None, scope=None, idempotent=False, retries=0):
        identity = (name, key)
        if identity in self._done and key is None:
            raise ValueError(f"{name} is used twice")
        while identity not in self._done:
            try:
                await self._attempt(identity, fn, idempotent)
            except ERRORS as error:
                if not idempotent and (identity in self._outside.begun or not isinstance(error, NotDone)):
                    self._resolve(identity)
                elif (retries := retries - 1) < 0:
                    raise
        return self._done[identity]

    async def _attempt(self, identity, fn, idempotent):
        self._open_actions.append(idempotent)
        try:
            self._done[identity] = await fn()
        finally:
            self._open_actions.pop()

    def _resolve(self, identity):
        """Block until an operator says whether an unknown action happened. It cuts off the actions around it."""
        if self._outside.is_half_done(identity) or not all(self._open_actions):
            raise Stuck
        self._outside.in_doubt.discard(identity)
        if identity in self._outside.results:
            self._done[identity] = self._outside.results[identity]

    async def read(self, fn):
        return await fn()

    async def look_up(self, name, key, scope):
        return SimpleNamespace(state="done" if (name, key) in self._done else None)

    async def history(self):
        return None

    async def reply(self, text, key=None):
        self._outside.note(SAID.match(text)["task"], "chat", text)

    async def send(self, address, text, key):
        self._outside.note(SAID.match(text)["task"], "sends", text)

    async def _answer(self, text, is_approval):
        said = SAID.match(text)
        await self.reply(text)
        await self._outside.meanwhile(said["task"], self)
        return self._outside.answer(said["call"], is_approval)

    async def ask(self, text, key):
        return await self._answer(text, is_approval=False) or ""

    async def decide(self, text, key):
        answer = await self._answer(text, is_approval=True)
        return SimpleNamespace(approved=answer == "Yes", expired=answer is None)

    async def approve(self, text, key):
        return (await self.decide(text, key)).approved

    async def sleep(self, duration=None, until=None, key=None):
        clock = self._outside.clock
        clock.now = until.timestamp() if until else clock.now + duration
        if self._outside.last_sleep.task == MAIN:  # nobody outside can tell which of several tasks is asleep
            await self._outside.meanwhile(MAIN, self)
