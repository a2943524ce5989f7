"""Runs a generated handler on a `run`, which may be the gateway's, the reference's, or a client of the run API."""

import asyncio
import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from tests.support.replay import programs
from tests.support.replay.outside import Call, Outside, are_in_line
from tests.support.replay.programs import MAIN

ELSEWHERE = "chat/main:chat:ops"
MEANWHILE = "meanwhile"  # begins someone else's message. The name of the waiting task follows.
SAID = re.compile(r"(?P<call>(?P<task>main\S*) \S+) (?P<method>reply|send|approve|decide|ask|return):.*")


@dataclass
class Interpreter:
    """Runs the statements of one task."""

    run: Any
    outside: Outside
    seen: list = field(default_factory=list)
    gather: Any = asyncio.gather
    task: str = MAIN
    turn: str = ""

    async def handle(self, program):
        for part in program.parts:
            await self.block(part)
        return self.last_reply()

    def last_reply(self):
        return f"{MAIN} end return: {_words(self.seen)}"

    async def block(self, statements):
        for statement in statements:
            await _MEANINGS[type(statement)](self, statement)

    def _call(self, statement):
        return Call(self.task, statement.site, self.turn)

    def _key(self, statement):
        return str(self._call(statement)) if statement.is_keyed else None

    def _action_key(self, action):
        return f"turn{self.turn}" if action.scope else None

    def _is_true(self):
        return bool(self.seen and self.seen[-1])

    def _in_turn(self, turn):
        return replace(self, turn=f"{self.turn}.{turn}")

    async def _once(self, action):
        key, call, argument = self._action_key(action), self._call(action), _words(self.seen[-3:])

        async def perform():
            inner = replace(self, seen=[*self.seen])
            return await self.outside.perform(action, key, call, argument, lambda: inner.block(action.body))

        self.outside.check_progress(call)
        options = {"key": key, "scope": action.scope, "idempotent": action.idempotent, "retries": action.retries}
        self.seen.append(await self.run.once(action.name, perform, **options))

    async def _read(self, read):
        self.seen.append(await self.run.read(Fact(self.outside, self._call(read), read.may_fail).get))

    async def _look_up(self, look_up):
        if action := look_up.action:
            found = await self.run.look_up(action.name, key=self._action_key(action), scope=action.scope)
        else:
            found = await self.run.look_up("ship", key=self.task, scope="session")
        self.seen.append(found.state == "done")

    async def _get_state(self, get):
        self.seen.append(await self.run.state.get(f"{self.task} {get.name}"))

    async def _set_state(self, change):
        await self.run.state.set(f"{self.task} {change.name}", f"set{change.site}{self.turn}")

    async def _history(self, history):
        """Which turns a history holds is not the journal's business, so the reference is told the first count."""
        turns, call = await self.run.history(), self._call(history)
        if turns is None:
            self.seen.append(self.outside.histories.get(call))
            return
        tasks = re.findall(rf"{MEANWHILE} (\S+)", " ".join(turn["content"] for turn in turns))
        self.seen.append(sum(are_in_line(self.task, task) for task in tasks))
        self.outside.histories.setdefault(call, self.seen[-1])

    async def _say(self, say):
        words, key = _words(self.seen[-3:]), self._key(say)
        if say.method == "reply":
            await self.run.reply(f"{self._call(say)} reply: {words}", key=key)
        else:  # without the turn, so that a loop may send the same text twice on purpose
            await self.run.send(ELSEWHERE, f"{self.task} {say.site} send: {words}", key=key)

    async def _question(self, question):
        text = f"{self._call(question)} {question.method}: {_words(self.seen[-3:])}"
        answer = await getattr(self.run, question.method)(text, key=self._key(question))
        if question.method == "decide":
            answer = None if answer.expired else answer.approved
        self.seen.append(str(answer) if question.method == "ask" else answer)

    async def _sleep(self, sleep):
        call, end = self._call(sleep), self.outside.clock.now + sleep.seconds
        length = {"until": datetime.fromtimestamp(end, UTC)} if sleep.is_until else {"duration": sleep.seconds}
        self.outside.fall_asleep(call, sleep.seconds)
        try:
            await self.run.sleep(**length, key=self._key(sleep))
        except BaseException:
            self.outside.alarms.add(end)
            raise
        self.outside.wake(call)

    async def _if(self, branch):
        await self.block(branch.then if self._is_true() else branch.otherwise)

    async def _loop(self, loop):
        for turn in range(loop.turns):
            await self._in_turn(turn).block(loop.body)
            if loop.ends_early and self._is_true():
                return

    async def _try(self, attempt):
        try:
            await self.block(attempt.body)
        except attempt.catches:
            self.seen.append("caught")
            await self.block(attempt.handler)

    async def _gather(self, gather):
        before = len(self.seen)
        children = [replace(self, task=task, seen=[*self.seen]) for task in gather.tasks]
        await self.gather(*(child.block(gather.tasks[child.task]) for child in children))
        self.seen += [outcome for child in children for outcome in child.seen[before:]]

    async def _peek(self, peek):
        for turn in map(self._in_turn, range(peek.turns)):
            if not self.outside.peek(turn._call(peek)):
                return
            await turn.block(peek.body)

    async def _edit(self, edit):
        await self.block(edit.new if self.outside.is_deployed(self._call(edit)) else edit.old)


@dataclass
class Fact:
    """`get` is the function of a read. An agent over HTTP takes the read's key from `call`."""

    outside: Outside
    call: Call
    may_fail: bool

    async def get(self):
        return self.outside.fact(self.call, self.may_fail)


def _words(outcomes):
    """Write outcomes so that no Markdown renderer changes them."""
    return (
        " ".join(re.sub(r"[^\w.]", "", repr(outcome).replace("[", "list")) or "empty" for outcome in outcomes) or "nil"
    )


_MEANINGS = {
    programs.Once: Interpreter._once,
    programs.Read: Interpreter._read,
    programs.LookUp: Interpreter._look_up,
    programs.GetState: Interpreter._get_state,
    programs.SetState: Interpreter._set_state,
    programs.History: Interpreter._history,
    programs.Say: Interpreter._say,
    programs.Question: Interpreter._question,
    programs.Sleep: Interpreter._sleep,
    programs.If: Interpreter._if,
    programs.Loop: Interpreter._loop,
    programs.Try: Interpreter._try,
    programs.Gather: Interpreter._gather,
    programs.Peek: Interpreter._peek,
    programs.Edit: Interpreter._edit,
}
