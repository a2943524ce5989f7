"""Translates one call of the run API into a step. Any replica can take a call, so nothing is kept in memory."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, Self, TypeVar

import msgspec

from ..channel.channel import Channel
from ..channel.http import same_secret
from ..ledger.inbox import actions, runs
from ..ledger.journal import steps
from ..ledger.journal.steps import Earlier, load_earlier
from ..ledger.tx import Tx
from ..model.content import File
from ..model.documents import Action, Body, Record, Scope, Step
from ..model.states import EffectState
from ..store.base import Store
from ..store.lease import Lease
from ..support.errors import AgentError, AlreadyDone, Fenced, NotDone, Rejected, ResultError
from ..support.ids import derive
from . import ending, once
from .arguments import QuestionOptions, back_off, check_identity, check_retries, step_key
from .calls import RunCalls
from .entry import Asks, Ending, Entry, Raised, Returned, Sleeps, Stop
from .remote_journal import RemoteJournal
from .run import Run
from .stored_errors import from_stored, to_stored

T = TypeVar("T")

MAX_STEPS = 1000  # between two waits
WAITING = {"waiting": True}


def _attempt_id(action: Action) -> str:
    return action.id if action.attempts == 1 else f"{action.id}.{action.attempts}"


class RemoteRun(Run):
    """A `Run` that lasts for one call. Each `on_` method takes a call's body, and returns the response's."""

    def __init__(self, store: Store, channels: Mapping[str, Channel], record: Record, body: Body, stored: Earlier):
        lease, calls = Lease(store, record, time.monotonic(), lambda: None), RunCalls(Entry())
        super().__init__(lease, body.whole(), channels, calls)
        calls.journal = journal = RemoteJournal(lease, calls.entry, calls.strands, stored)
        journal.resume(self._speaker.covers)

    @classmethod
    async def load(cls, store: Store, channels: Mapping[str, Channel], id: int, token: str) -> Self:
        """Load a run from the store. Raises `Rejected` unless the token is that of the message's latest entry."""

        async def read(tx: Tx) -> tuple[Record, Body, Earlier]:
            record = await tx.get(Record, id)
            remote = record.remote if record else None
            if not (record and remote and remote.entry == record.attempts and same_secret(derive(token), remote.token)):
                raise Rejected("send the token of this run's latest post", 401, {"WWW-Authenticate": "Bearer"})
            if record.channel not in channels:
                raise Rejected("this replica does not serve the message's account; make the call again", 503)
            return record, await tx.need(Body, id), (await load_earlier(tx, [record]))[id]

        return cls(store, channels, *await store.view(read))

    def _conflict(self) -> Rejected:
        state = "being cancelled" if self._record.stopping else self._record.state
        return Rejected(f"the run is over for this token, so make no more calls; the message is {state}", 409)

    def _check(self) -> None:
        if self._record.state != "running" or self._record.stopping:
            raise self._conflict()
        waited = max((step.position for step in self._journal.met.values() if step.is_wait), default=0)
        if sum(step.position > waited for step in self._journal.met.values()) >= MAX_STEPS:
            raise ValueError(f"a run over HTTP makes at most {MAX_STEPS:,} different calls between two waits")

    async def _end(self, how: Ending | None = None) -> Record:
        self._entry.stop(how)

        async def end(tx: Tx) -> Record:
            if isinstance(self._entry.ending, Asks | Sleeps) and (await tx.need(Record, self._record.id)).open_actions:
                raise Rejected("an action has begun and not ended; report it before you ask or sleep", 409)
            return await ending.end(tx, self._record, self._entry, self._journal)

        self._record = await self._lease.write(end)
        return self._record

    async def _make(self, call: Awaitable[T]) -> T:
        """Make a call, and store its step. Raises `Stop` at a wait, and `Rejected` if the run has ended otherwise."""
        try:
            value = await call
            self._journal.mark_as_met()
            if self._journal.has_unsaved:
                await self._journal.save()
            return value
        except Stop:
            if isinstance(self._entry.ending, Asks | Sleeps):
                raise
            if self._entry.ending is None and not self._entry.unknown:
                raise Fenced from None
            raise Rejected(f"the run has been stopped: {(await self._end()).reason}", 409) from None

    async def _wait(self, call: Callable[[], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
        if self._record.state in ("waiting", "queued"):
            return WAITING
        self._check()
        try:
            return await self._make(call())
        except Stop:
            await self._end()
            return WAITING

    async def on_history(self) -> dict[str, Any]:
        self._check()
        return {"messages": await self._make(self.history())}

    async def on_call_person(self, reason: str) -> dict[str, Any]:
        self._check()
        await self._make(self.call_person(reason))
        return {}

    async def on_read(self, key: object, value: Any) -> dict[str, Any]:
        async def store_first(tx: Tx, step: Step) -> Step:
            record, first = await runs.may_go_on(tx, self._record), await tx.get(Step, step.id)
            await steps.save(tx, record, [] if first else [step])  # a repeat of this call may have overtaken it
            return first or step

        async def read() -> Any:
            step = await self._journal.meet(self._journal.place(Step(kind="read", key=step_key(key))))
            if step.state == "begun":
                await self._journal.clear(step)
                step = self._journal.as_latest(step, state="done", value=text)
                step = await self._lease.write(lambda tx: store_first(tx, step))
            return await self._journal.value_of(step)

        self._check()
        try:
            text = once.encode_result(value, "the value")
        except ResultError as error:
            raise ValueError(str(error)) from None
        return {"value": await self._make(read())}

    async def on_reply(
        self, to: str | None, text: str, files: Sequence[File], key: object, mention: Sequence[str], variables: object
    ) -> dict[str, Any]:
        self._check()
        await self._make(self._speaker.say(to, text, files, key, mention, variables=variables))
        return {}

    async def on_action(
        self, name: str, key: object, scope: Scope | None, *, idempotent: bool, shared: bool
    ) -> dict[str, Any]:
        self._check()
        check_identity(name, key, scope)
        wanted = once.wanted_action(self._record, self._message, name, step_key(key), scope)
        wanted.idempotent = idempotent
        step, started = await self._make(self._begin(wanted, shared))
        if started:
            return {"id": _attempt_id(started), "call": True, "token": started.token}
        if step.state == "begun":
            raise Rejected("the action has begun and not ended; do not perform it again", 409, {"Retry-After": "1"})
        if step.error:
            error = from_stored(step.error, self._journal.diverge)
            status = 424 if isinstance(error, NotDone) else 403 if isinstance(error, AlreadyDone) else 409
            raise Rejected(str(error), status)
        return {"id": wanted.id, "call": False, "result": step.file or msgspec.json.decode(step.value)}

    async def _begin(self, wanted: Action, shared: bool) -> tuple[Step, Action | None]:
        """Return the action's step, and the action too if the agent must now perform it."""
        journal = self._journal
        step = await journal.meet(journal.place(once.as_call(wanted)))
        if step.state != "begun":
            return step, None
        await once.may_call(journal, self._lease, step, wanted)
        if wanted.id not in self._record.open_actions:
            step = journal.record(step)
        action, ours = await once.begin(journal, wanted)
        if action.state == "started":
            return step, action if ours else None
        return self._record_done(step, action, wanted, shared), None

    def _record_done(self, step: Step, action: Action, wanted: Action, shared: bool) -> Step:
        try:
            return self._journal.record(
                step, state="done", **once.outcome_of(action, wanted, self._message, shared=shared)
            )
        except (AlreadyDone, ResultError) as error:
            return self._journal.record(step, state="failed", error=to_stored(error))

    async def on_outcome(self, attempt: str, state: EffectState, result: Any, retries: int = 0) -> dict[str, Any]:
        """Store the outcome that the agent reports for an action, and tell it whether to try again."""
        check_retries(retries)
        id, _, number = attempt.partition(".")
        stored: str | None
        try:
            stored, reason = (
                once.encode_result(result),
                f"the agent reported this action as {state}" * (state != "done"),
            )
        except ResultError as error:
            stored, reason = None, str(error)

        async def store(tx: Tx) -> Action:
            action, record = await tx.get(Action, id), await tx.need(Record, self._record.id)
            if action is None or action.record_id != record.id:
                raise Rejected("this run has begun no such action", 404)
            if not _is_repeat(record, action, attempt, state):
                record = await runs.require_lease(tx, self._record)
                await self._store_outcome(tx, await actions.end(tx, record, id, state, reason, stored), record)
            return action

        action, tries = await self._lease.write(store), int(number or 1)
        may_repeat = state == "failed" or (state == "unknown" and action.idempotent)
        return {"retry_after": round(back_off(tries), 1)} if may_repeat and tries <= retries else {}

    async def _store_outcome(self, tx: Tx, action: Action, record: Record) -> None:
        """Give the action's step its outcome, and end the run if that is in doubt or the run is being cancelled."""
        is_unknown = action.state == "unknown" and not action.idempotent
        for step in [step for step in self._journal.met.values() if step.mark == action.id][-1:]:
            if action.state == "done" and action.result is not None:
                tx.put(self._journal.as_latest(step, state="done", value=action.result))
            elif action.state != "done" and not is_unknown:
                failure = NotDone("the action failed here when the message was posted before; go on as you did then")
                tx.put(self._journal.as_latest(step, state="failed", error=to_stored(failure)))
        if is_unknown or (record.stopping and not record.open_actions):
            await ending.end(tx, self._record, Entry(unknown=[action.id] * is_unknown), None)

    async def on_question(self, text: str, approval: bool, options: QuestionOptions) -> dict[str, Any]:
        async def ask() -> dict[str, Any]:
            asked = await self._waits.ask(text, approval, options)
            if not approval:
                answer = self._answer(asked)
                return {"answer": str(answer), "by": answer.by, "expired": answer.expired}
            decision = self._decision(asked)
            return {"answer": decision.approved, **vars(decision)}  # the text "no" would be truthy

        return await self._wait(ask)

    async def on_sleep(self, duration: str | float | None, until: datetime | None, key: object) -> dict[str, Any]:
        async def sleep() -> dict[str, Any]:
            await self._waits.sleep(duration, until, key)
            return {}

        return await self._wait(sleep)

    async def on_error(self, error: str) -> dict[str, Any]:
        """End the run as failed. An action that has begun and not ended becomes unknown."""
        if self._record.state == "running":
            await self._end(Raised(AgentError(error)))
        elif self._record.state not in ("failed", "interrupted", "cancelled"):
            raise self._conflict()
        return {}

    async def on_finish(self, reply: str | None) -> dict[str, Any]:
        if self._record.state not in ("running", "done"):
            raise self._conflict()
        if self._record.state == "running":
            await self._end(Returned(*await self._channels[self._record.channel].render_reply(reply or "")))
        if self._record.state != "done":
            raise Rejected(f"the message is {self._record.state}: {self._record.reason}", 409)
        return {}


def _is_repeat(record: Record, action: Action, attempt: str, state: EffectState) -> bool:
    """Whether an outcome has been reported before. Raises `Rejected` if it contradicts what is stored."""
    if attempt != _attempt_id(action):  # from before the action was begun again
        if state == "done":
            raise Rejected("that attempt at the action has ended already", 409)
        return True
    if action.id not in record.open_actions and action.state != state:
        raise Rejected(f"the action is {action.state} already", 409)
    return action.id not in record.open_actions
