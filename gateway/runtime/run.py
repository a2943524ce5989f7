"""`Run`, the object through which a handler replies, asks questions and performs actions."""

import json
import sys
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import Any

from ..ledger.inbox import actions, conversations, desk
from ..ledger.tx import Tx
from ..model.content import File
from ..model.documents import Action, Question, Record, Scope, Step
from ..model.language import Language
from ..model.message import Message
from ..support.errors import NotDone
from ..support.jsonio import well_formed
from . import fingerprints, once, strands
from .arguments import (
    Duration,
    QuestionOptions,
    back_off,
    check_function,
    check_identity,
    check_retries,
    check_text,
    step_key,
)
from .calls import NOT_AWAITED
from .journal import Compute
from .once import ActionCall, LoggedAction, action_depth, run_id, wanted_action
from .state import State
from .threads import has_loop
from .tool_calls import ToolRun
from .waits import Waits

current: ContextVar["Run"] = ContextVar("run")


def current_run() -> "Run":
    """Return the `Run` of the message that is being handled, for code that is not given it, such as a graph's tool.

    Raises `RuntimeError` outside a run.
    """
    try:
        return current.get()
    except LookupError:
        raise RuntimeError("current_run() works only while the gateway runs a message") from None


class Answer(str):
    """The text that `run.ask` returns. It is empty if the question expired or could not be delivered."""

    by: str = ""  # the id of the person who answered
    expired: bool = False  # nobody answered in time, or the question could not be delivered


@dataclass(frozen=True)
class Decision:
    """What `run.decide` returns. In an `if`, it is true only for a yes."""

    approved: bool
    expired: bool  # it ended with neither a yes nor a no
    by: str  # who said yes or no
    refused: bool = False  # someone said no
    reason: str = ""  # the words that followed that no, if any

    def __bool__(self) -> bool:
        return self.approved


class Run(ToolRun):
    """A handler's way to reply, ask questions, read and act for one message.

    A handler can be called several times for the same message: after an answer, a sleep, an operator's retry, or a
    crash under `on_crash: resume`. Each call is an "entry", and starts from the top of the handler. It must make the
    same calls on `run` as before, and gets their outcomes back. So put every side effect inside `once`, and whatever
    else can change inside `read`.
    """

    @cached_property
    def _waits(self) -> Waits:
        channel = self._channels[self._record.channel]
        return Waits(self._lease, self._message, channel, self._journal, self._calls, self._speaker)

    @cached_property
    def id(self) -> str:
        """An id for this run. It is the same on every entry, and no other message has it."""
        return run_id(self._record)

    @property
    def record_id(self) -> int:
        """The message's number, as operators see it in the console and the command line."""
        return self._record.id

    @property
    def message(self) -> Message:
        """The message as the agent got it, for code that has only `current_run()`."""
        return self._entry.message or self._message

    @property
    def entry(self) -> int:
        """1 for the first entry into the handler, 2 for the next, and so on."""
        return self._record.attempts

    @property
    def language(self) -> Language:
        """`en`, `zh` or `both`: the language of this message's notices. It is the same on every entry."""
        return self._channels[self._record.channel].language_for(self._record)

    @cached_property
    def state(self) -> State:
        """JSON values that belong to the conversation. Use `await run.state.get(name)` and `set(name, value)`."""
        read = partial(self._write, partial(conversations.as_seen_by, record=self._record))
        return State(read, self._step, self._journal)

    @property
    def previews(self) -> bool:
        """Whether `preview` shows anything on this account."""
        return self._channels[self._record.channel].has_previews

    async def reply(
        self, text: str = "", *, files: Sequence[File] = (), mention: Iterable[str] = (), key: str | int | None = None
    ) -> None:
        """Reply in the message's own chat, with Markdown `text`, `files`, or both.

        This returns when the reply is stored. The gateway then sends replies in order. `mention` lists the ids of
        people to notify.

        A later entry does not send the same reply again. Its text must be the same on every entry, unless the reply
        has a `key`, which then identifies it.
        """
        await self._calls.make(self._speaker.say(None, text, files, key, mention))

    async def send(
        self,
        address: str,
        text: str = "",
        *,
        files: Sequence[File] = (),
        mention: Iterable[str] = (),
        key: str | int | None = None,
        variables: Mapping[str, str | int] | None = None,
    ) -> None:
        """Send to any chat or person, at an address such as `"slack/main:chat:C123"`.

        The other arguments are those of `reply`. `variables` fill the account's template, on a platform that needs a
        template to reach someone who has not written lately.
        """
        await self._calls.make(self._speaker.say(address or "", text, files, key, mention, variables=variables))

    async def preview(self, text: str) -> None:
        """Show the text so far, if the account has previews. The text is not stored, and the next reply replaces it."""
        await self._calls.make(self._speaker.preview(text))

    async def ask(
        self,
        question: str,
        *,
        choices: Sequence[str] | None = None,
        by: str | Iterable[str] | None = None,
        to: str | None = None,
        timeout: Duration | None = None,
        remind: Duration | None = None,
        key: str | int | None = None,
        task: str = "",
    ) -> Answer:
        """Ask a question, and return the answer. The answer is empty if the question expires.

        The handler ends at this call. When the answer comes, the handler is entered again from its top, and this call
        returns the answer.

        `choices` limits the answer to a list, shown as buttons where possible. `by` lists the ids of those who may
        answer, and `to` is the address where they are asked. By default the sender is asked, in the message's chat.
        `timeout` and `remind` are durations such as `"4h"`: when the question expires, and when a reminder is sent.
        `key` is part of what identifies the question. `task` is for frameworks; see `count_steps_by`.
        """
        options = QuestionOptions(key, task, by, to, timeout, choices, remind)
        return self._answer(await self._calls.make(self._waits.ask(question, False, options)))

    @staticmethod
    def _answer(asked: Question) -> Answer:
        answer = Answer(asked.decision.text if asked.decision else "")
        answer.by, answer.expired = asked.decision.by if asked.decision else "", asked.decision is None
        return answer

    async def approve(
        self,
        question: str,
        *,
        by: str | Iterable[str] | None = None,
        to: str | None = None,
        timeout: Duration | None = None,
        remind: Duration | None = None,
        key: str | int | None = None,
        task: str = "",
    ) -> bool:
        """Ask for approval, and return True only for a plain yes. A no and an expired question both give False.

        The yes covers this question and the replies shown with it. The handler ends and is entered again as with `ask`,
        which also describes the arguments.
        """
        return (await self.decide(question, by=by, to=to, timeout=timeout, remind=remind, key=key, task=task)).approved

    async def decide(
        self,
        question: str,
        *,
        by: str | Iterable[str] | None = None,
        to: str | None = None,
        timeout: Duration | None = None,
        remind: Duration | None = None,
        key: str | int | None = None,
        task: str = "",
    ) -> Decision:
        """Ask for approval as `approve` does.

        The `Decision` that this returns also tells a no from silence, and says who answered.
        """
        options = QuestionOptions(key, task, by, to, timeout, remind=remind)
        return self._decision(await self._calls.make(self._waits.ask(question, True, options)))

    @staticmethod
    def _decision(asked: Question) -> Decision:
        if not (asked.decision and (asked.granted or asked.refused)):
            return Decision(approved=False, expired=True, by="")
        return Decision(asked.granted, False, asked.decision.by, asked.refused, asked.decision.reason)

    async def sleep(
        self, duration: Duration | None = None, *, until: datetime | None = None, key: str | int | None = None
    ) -> None:
        """Pause for a `duration` such as `"4h"`, or `until` a date and time. The pause survives restarts.

        The handler ends at this call. When the time has passed, it is entered again from its top, and this call
        returns. Every entry must give the same `duration` and `key`; only `until` may vary.
        """
        await self._calls.make(self._waits.sleep(duration, until, key))

    async def call_person(self, reason: str = "") -> None:
        """Hand the conversation over to the account's `desk`, which is shown `reason`.

        The sender is told, and this run goes on. Their later messages go to the desk, until it gives them back.
        """
        if not self._channels[self._record.channel].account.settings.desk:
            raise ValueError(desk.NO_DESK)
        text = well_formed(check_text(reason))

        async def call(tx: Tx, record: Record) -> None:
            await desk.call_person(tx, record, self._message, None, text)

        async def compute() -> dict[str, Any]:
            await self._journal.write(call)
            return {}

        await self._step(Step(kind="read", name="call_person"), compute)

    async def read(self, fn: Callable[[], Any]) -> Any:
        """Look at the world once: `price = await run.read(lambda: price_of(order))`.

        `fn` takes no arguments, and is called as by `once`. A later entry does not call it, and gets the same JSON
        value, or the same error. It may be called again after a crash, so it must be harmless to repeat.
        """
        return await self._calls.make(self._read(fn, fingerprint=fingerprints.of(fn, sys._getframe(1))))  # noqa: SLF001

    def read_sync(self, fn: Callable[[], Any]) -> Any:
        """Do what `read` does, from code that runs in a thread. It blocks that thread."""
        strands.check_reading_thread()
        return self._calls.make_from_thread(partial(self._read, fn))

    def once(
        self,
        name: str,
        fn: Callable[[], Any],
        *,
        key: str | int | None = None,
        scope: Scope | None = None,
        idempotent: bool = False,
        retries: int = 0,
        shared: bool = False,
    ) -> Coroutine[Any, Any, Any]:
        """Perform a side effect at most once: `await run.once("refund", lambda: refund(order))`.

        `fn` takes no arguments. It may be async; a plain function runs in a thread. Its result is stored as JSON, and
        this call returns the stored value, also on later entries, which do not call `fn` again.

        Without a `key`, the action happens once for this message. With a `key`, it happens once for that key within the
        `scope`: `"message"`, `"session"` or `"global"`. The result then belongs to the sender who first got it. Any
        other sender gets `AlreadyDone`, unless the call says `shared=True` or the result is `None`.

        If `fn` raises `NotDone`, nothing has happened, and the action may be tried again. After any other exception or
        a crash, the outcome is unknown, so the run stops until an operator resolves the action. Set `idempotent=True`
        if repeating `fn` is safe in that case too. `retries` is how many more times to try at once, with back-off,
        after a failure that is safe to repeat.
        """
        call = object()
        if not has_loop():
            if self._calls.strands.node_of():  # its model would be given the coroutine as the tool's result
                raise RuntimeError(NOT_AWAITED)
            self._calls.unawaited.add(call)
        return self._await_once(call, partial(self._once, name, fn, key, scope, idempotent, retries, shared))

    async def _await_once(self, call: object, perform: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        self._calls.unawaited.discard(call)
        return await self._calls.make(perform())

    def once_sync(
        self,
        name: str,
        fn: Callable[[], Any],
        *,
        key: str | int | None = None,
        scope: Scope | None = None,
        idempotent: bool = False,
        retries: int = 0,
        shared: bool = False,
    ) -> Any:
        """Do what `once` does, from code that runs in a thread, such as a synchronous tool. It blocks that thread."""
        return self._calls.make_from_thread(partial(self._once, name, fn, key, scope, idempotent, retries, shared))

    async def once_by_rule(self, name: str, fn: Callable[[], Any], rule: str, *, key: str, scope: Scope) -> Any:
        """Like `once`, for the tool loop. The audit trail gets the `rule` under which no approval was needed."""
        return await self._calls.make(self._once(name, fn, key, scope, False, 0, False, rule))

    async def _once(
        self,
        name: str,
        fn: Callable[[], Any],
        key: object,
        scope: Scope | None,
        idempotent: bool,
        retries: int,
        shared: bool,
        rule: str = "",
    ) -> Any:
        self._calls.check()
        check_function(fn, "run.once", "run.once(name, lambda: send(mail))")
        check_identity(name, key, scope)
        check_retries(retries)
        wanted = wanted_action(self._record, self._message, name, step_key(key), scope)
        wanted.idempotent, wanted.task, wanted.rule = idempotent, self._calls.strands.node_of(), rule
        is_reused = wanted.mark in self._unkeyed
        if key is None:
            self._unkeyed.add(wanted.mark)

        async def perform() -> dict[str, Any]:
            if is_reused:
                raise ValueError(f"action {name!r} is used twice in this run; give each use a key and a scope")
            return await self._perform(wanted, fn, retries, shared)

        try:
            step = await self._journal.meet(self._journal.place(once.as_call(wanted)))
            if step.state == "begun":
                await once.may_call(self._journal, self._lease, step, wanted)
                step = await self._journal.carry_out(step, perform)
            return await self._journal.value_of(step)
        except BaseException as error:
            if isinstance(error, NotDone):
                self._entry.note_not_done(error, wanted.id)
            if not is_reused and (idempotent or isinstance(error, NotDone)):
                self._unkeyed.discard(wanted.mark)  # it may be tried again
            raise

    async def _perform(self, wanted: Action, fn: Callable[[], Any], retries: int, shared: bool) -> dict[str, Any]:
        """Perform the action, and retry only a failure that certainly had no effect or is safe to repeat."""
        failures = 0
        async with self._calls.action_slots[action_depth()]:
            while True:
                self._calls.add(attempt := ActionCall(self._lease, self._journal, wanted, fn))
                try:
                    action = await attempt.result()
                except Exception:
                    failures += 1
                    if failures > retries or not attempt.called:
                        raise
                else:
                    return once.outcome_of(action, wanted, self._message, shared=shared or attempt.called)
                await self._lease.store.clock.pause(back_off(failures))

    async def look_up(
        self, name: str, *, key: str | int | None = None, scope: Scope | None = None, shared: bool = False
    ) -> LoggedAction:
        """Return the state and result of the action with this name, key and scope, without starting it."""
        check_identity(name, key, scope)
        wanted = wanted_action(self._record, self._message, name, step_key(key), scope)

        async def look() -> dict[str, Any]:
            found = await self._write(partial(actions.look_up, claimed=self._record, id=wanted.id))
            logged = LoggedAction(None, None, 0, actions.token_of(found or wanted, self._record))
            if found:
                is_withheld = actions.is_withheld(found, self._message, shared=shared)
                result = None if is_withheld else json.loads(found.result or "null")
                logged = LoggedAction(found.state, result, found.record_id, logged.token, is_withheld)
            return {"value": json.dumps(logged), "sources": [] if logged.result is None else [wanted.id]}

        return LoggedAction(*await self._step(Step(kind="look_up", name=wanted.name, key=wanted.key), look))

    async def history(self) -> list[dict[str, str]]:
        """Return the conversation's earlier turns, oldest first, each as a `user` and an `assistant` message."""

        async def read() -> dict[str, Any]:
            past = await self.past()
            sources = [self._record.history_id, *past.parents, *(sent.id for sent in past.sent)]
            return {"value": json.dumps(past.messages()), "sources": sources if past.turns else []}

        messages: list[dict[str, str]] = await self._step(Step(kind="history"), read)
        return messages

    async def fresh_start(self, *, own: bool = False) -> int:
        """Return a number that is 0 at first, and changes with each `/new`.

        With `own`, only the sender's `/new` counts.
        """

        async def read() -> dict[str, Any]:
            conversation = await self._write(partial(conversations.of, record=self._record))
            return {"value": str(conversations.fresh_start(conversation, self._record, own=own))}

        return int(await self._step(Step(kind="fresh_start"), read))

    async def _step(self, call: Step, compute: Compute) -> Any:
        self._calls.check()
        return await self._calls.make(self._journal.step(call, compute))
