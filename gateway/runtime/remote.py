"""Handles one call of the run API. Any replica can take a call, so nothing is kept in memory between calls."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Self

import msgspec

from ..channel.channel import Channel
from ..channel.http import same_secret
from ..ledger.inbox import actions, conversations, runs
from ..ledger.inbox.actions import NotInJournal
from ..ledger.tx import Tx
from ..model.content import File
from ..model.documents import Action, Body, Decision, Question, Record, Reply, Scope
from ..model.states import EffectState
from ..store.base import Store
from ..store.lease import Lease
from ..support.errors import AgentError, Fenced, Rejected, ResultError
from ..support.ids import derive
from ..support.jsonio import encode
from . import ending
from .arguments import QuestionOptions, back_off, check_action, check_retries, step_key
from .calls import Calls
from .journal import Journal, Step
from .once import encode_result, wanted_action
from .outcome import RunOutcome, Stop
from .speaker import Speaker

MAX_STEPS = 1000  # of one entry
WAITING = {"waiting": True}


def _attempt_id(action: Action) -> str:
    return action.id if action.attempts == 1 else f"{action.id}.{action.attempts}"


class RemoteRun:
    def __init__(self, store: Store, channels: Mapping[str, Channel], record: Record, body: Body, journal: Journal):
        self._record = record
        self._lease = Lease(store, record, time.monotonic(), lambda: None)
        self._channel = channels[record.channel]
        self._message = body.whole()
        self._journal = journal
        self._outcome = RunOutcome()
        self._speaker = Speaker(self._lease, self._message, channels, journal, Calls(self._outcome))

    @classmethod
    async def load(cls, store: Store, channels: Mapping[str, Channel], id: int, token: str) -> Self:
        """Load a run from the store. Raises `Rejected` unless the token is that of the message's latest entry."""

        async def read(tx: Tx) -> tuple[Record, Body, Journal]:
            record = await tx.get(Record, id)
            remote = record.remote if record else None
            if not (record and remote and remote.entry == record.attempts and same_secret(derive(token), remote.token)):
                raise Rejected("send the token of this run's latest post", 401, {"WWW-Authenticate": "Bearer"})
            if record.channel not in channels:
                raise Rejected("this replica does not serve the message's account; make the call again", 503)
            journal = Journal(await tx.owned_by(Reply, id), await tx.owned_by(Question, id))
            journal.resume(msgspec.convert(remote.steps, list[Step]))
            return record, await tx.need(Body, id), journal

        return cls(store, channels, *await store.view(read))

    def _conflict(self) -> Rejected:
        state = "being cancelled" if self._record.stopping else self._record.state
        return Rejected(f"the run is over for this token, so make no more calls; the message is {state}", 409)

    async def _note_steps(self, tx: Tx) -> None:
        """Store this call's steps, so that the next call's journal goes on from here."""
        record = await runs.require_lease(tx, self._record)
        assert record.remote
        steps = msgspec.json.decode(encode(self._journal.steps))
        record.remote.steps += [step for step in steps if step not in record.remote.steps]
        tx.put(record)

    def _check(self) -> None:
        if self._record.state != "running" or self._record.stopping:
            raise self._conflict()
        if self._record.remote and len(self._record.remote.steps) >= MAX_STEPS:
            raise ValueError(f"one run token allows at most {MAX_STEPS:,} replies, actions and questions")

    async def _end(self) -> Record:
        self._record = await self._lease.write(partial(ending.end, claimed=self._record, outcome=self._outcome))
        return self._record

    async def _interrupt(self) -> Rejected:
        return Rejected(f"the run has been stopped: {(await self._end()).reason}", 409)

    async def history(self) -> list[dict[str, str]]:
        self._check()
        return (await self._lease.store.view(lambda tx: conversations.past(tx, self._record, self._message))).messages()

    async def reply(
        self,
        to: str | None,
        text: str,
        files: Sequence[File],
        key: object,
        mention: Sequence[str],
        variables: object = None,
    ) -> None:
        self._check()
        try:
            await self._speaker.say(to, text, files, key, mention, variables=variables)
        except Stop:
            raise Fenced from None
        await self._lease.write(self._note_steps)

    async def begin(self, name: str, key: object, scope: Scope | None, idempotent: bool) -> dict[str, Any]:
        self._check()
        check_action(name, int, key, scope)
        wanted = wanted_action(self._record, name, step_key(key), scope or "message", idempotent)
        permit = self._journal.permit(wanted)

        async def begin(tx: Tx) -> tuple[Action, bool]:
            found = await actions.begin(tx, self._record, wanted, permit)
            await self._note_steps(tx)
            return found

        try:
            action, ours = await self._lease.write(begin)
        except NotInJournal as refusal:
            self._outcome.diverged = str(refusal)
            raise await self._interrupt() from None
        if ours:
            return {"id": _attempt_id(action), "call": True, "token": action.token}
        if action.state == "unknown":
            self._outcome.unknown.append(action.id)
            raise await self._interrupt()
        if action.state == "failed":
            raise Rejected(
                "the action failed here when the message was posted before; handle the failure as you did then",
                424,
            )
        if action.state == "started":
            raise Rejected("the action has begun and not ended; do not perform it again", 409, {"Retry-After": "1"})
        if action.result is None:
            raise Rejected(f"the action is done and will not be repeated, but {action.reason}", 409)
        return {"id": action.id, "call": False, "result": action.file or msgspec.json.decode(action.result)}

    async def end_action(self, attempt: str, state: EffectState, result: Any, retries: int = 0) -> dict[str, Any]:
        """Store the outcome that the agent reports for an action, and tell it whether to try again."""
        check_retries(retries)
        id = attempt.partition(".")[0]
        stored: str | None
        try:
            stored, reason = (
                encode_result(result),
                "" if state == "done" else f"the agent reported this action as {state}",
            )
        except ResultError as error:
            stored, reason = None, str(error)

        async def store_outcome(tx: Tx) -> Record | None:
            action, record = await tx.get(Action, id), await tx.need(Record, self._record.id)
            if action is None or action.record_id != record.id:
                raise Rejected("this run has begun no such action", 404)
            if attempt != _attempt_id(action):  # a late repeat, from before it was begun again
                if state == "done":
                    raise Rejected("that attempt at the action has ended already", 409)
                return None
            if id not in record.open_actions:
                if action.state != state:
                    raise Rejected(f"the action is {action.state} already", 409)
                return None
            await actions.end(tx, self._record, id, state, reason, stored)
            record = await tx.need(Record, record.id)
            is_unknown = state == "unknown" and not action.idempotent
            if is_unknown or (record.stopping and not record.open_actions):
                await ending.end(tx, record, RunOutcome(unknown=[id] * is_unknown))
            return record

        await self._lease.write(store_outcome)
        tries = int(attempt.partition(".")[2] or 1)
        if state == "done" or tries > retries:
            return {}
        may_repeat = state == "failed" or (await self._lease.store.view(lambda tx: tx.need(Action, id))).idempotent
        return {"retry_after": round(back_off(tries), 1)} if may_repeat else {}

    async def ask(self, text: str, approval: bool, options: QuestionOptions) -> dict[str, Any]:
        if self._record.state in ("waiting", "queued"):
            return WAITING
        self._check()
        try:
            found = await self._speaker.ask(text, approval, options)
        except Stop:
            if self._record.open_actions:
                raise Rejected("an action has begun and not ended; report it before you ask", 409) from None
            if self._outcome.diverged:
                raise await self._interrupt() from None
            await self._end()
            return WAITING
        await self._lease.write(self._note_steps)
        decision = found.decision or Decision()
        answer = {"answer": decision.text, "by": decision.by, "expired": found.decision is None}
        return answer | (
            dict.fromkeys(("answer", "approved"), found.granted) if approval else {}
        )  # the text "no" is truthy

    async def sleep(self, duration: str | float | None, until: datetime | None, key: object) -> dict[str, Any]:
        if self._record.state in ("waiting", "queued"):
            return WAITING
        self._check()
        if self._record.open_actions:
            raise Rejected("an action has begun and not ended; report it before you sleep", 409)
        try:
            await self._speaker.sleep(duration, until, key)
        except Stop:
            await self._end()
            return WAITING
        await self._lease.write(self._note_steps)
        return {}

    async def fail(self, error: str) -> None:
        """End the run as failed. An action that has begun and not ended becomes unknown."""
        if self._record.state == "running":
            self._outcome.error = AgentError(error)
            await self._end()
        elif self._record.state not in ("failed", "interrupted", "cancelled"):
            raise self._conflict()

    async def finish(self, reply: str | None) -> None:
        if self._record.state == "done":
            return
        if self._record.state != "running":
            raise self._conflict()
        self._outcome.reply, self._outcome.reply_target = await self._channel.render_reply(reply or "")
        if (await self._end()).state != "done":
            raise Rejected(f"the message is {self._record.state}: {self._record.reason}", 409)
