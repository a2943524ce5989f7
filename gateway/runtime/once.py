"""Performs one action at most once: it stores the intent, calls the function, and stores the outcome."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

from ..ledger.inbox import actions
from ..ledger.tx import Tx
from ..model.content import File, FileRef
from ..model.documents import Action, Record, Scope, Step
from ..model.message import Message
from ..model.states import EffectState
from ..store.base import R
from ..store.files import reference, save_file
from ..store.lease import Lease
from ..support.errors import AgentError, AlreadyDone, Fenced, NotDone, ResultError
from ..support.ids import derive
from ..support.jsonio import well_formed
from ..support.logs import log
from .entry import Stop
from .errors import describe, innermost
from .journal import Journal
from .threads import call

MAX_RESULT = 256 * 1024


_performing: ContextVar[tuple[Action, ...]] = ContextVar("performing", default=())


class ErrorResult(dict[str, Any]):
    """A tool's error as its action's result. The call is not made again, but nobody may be told that it was done."""


class LoggedAction(NamedTuple):
    """What `run.look_up` returns."""

    state: EffectState | None  # None if it has never been tried
    result: Any  # if it is done, its result is JSON, and this sender may have that
    record_id: int  # of the message that last tried it, or 0
    token: str  # what `action_token()` gives inside it
    is_withheld: bool = False  # its result is another sender's, or has been erased

    @property
    def has_begun(self) -> bool:
        """Whether the action has happened, or may have."""
        return self.state in ("started", "done", "unknown")


def action_token() -> str:
    """Return an id that is the same on every attempt at the current action, to use as an API's idempotency key.

    Raises `RuntimeError` outside a function given to `run.once`.
    """
    if not _performing.get():
        raise RuntimeError("action_token() works only inside a function given to run.once")
    return _performing.get()[-1].token


def action_depth() -> int:
    """How many actions this code is inside."""
    return len(_performing.get())


def encode_result(result: Any, called: str = "the result") -> str:
    """Return an action's result as JSON. Raises `ResultError` if it is not JSON, or is too large."""
    try:
        text = json.dumps(result, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise ResultError(f"{called} is not JSON ({error})") from None
    if len(text) > MAX_RESULT:
        raise ResultError(f"{called} is too large ({len(text):,} bytes of JSON; the limit is {MAX_RESULT:,})")
    return text


async def keep_file(lease: Lease[Record], file: File) -> FileRef:
    """Store a file that an action or a read has returned."""
    ref = await asyncio.to_thread(reference, file, str(lease.item.id))
    await save_file(lease.write, file, ref, lease.item.id)
    return ref


def run_id(record: Record) -> str:
    return derive("run", record.id, record.key)


def wanted_action(record: Record, message: Message, name: str, key: str, scope: Scope | None) -> Action:
    """Build the action that a call of `run.once` asks for. Its id comes from its scope, name and key."""
    scope = scope or "message"
    within = {"message": run_id(record), "session": record.session, "global": ""}[scope]
    return Action(
        id=derive("action", scope, within, name, key),
        seq=0,
        name=well_formed(name),
        key=well_formed(key),
        scope=scope,
        record_id=record.id,
        message_key=record.key,
        channel=record.channel,
        owners=[] if scope == "message" else actions.owners_for(message),
    )


def as_call(action: Action) -> Step:
    return Step(kind="action", name=action.name, key=action.key, mark=action.mark)


def outcome_of(action: Action, wanted: Action, message: Message, *, shared: bool) -> dict[str, Any]:
    """Return the outcome that a done action gives to a step. Raises if the step may not have the result."""
    if action.scope == "message" and not action.key and action.task != wanted.task:
        raise ValueError(f"action {action.name!r} was already used for this message; give each use a key")
    if actions.is_withheld(action, message, shared=shared):
        cause = "has been erased" if action.is_erased else "is another sender's; if they may share it, say shared=True"
        raise AlreadyDone(f"the action {action.name!r} was already done for this key, and its result {cause}")
    if action.result is None:
        raise ResultError(f"action {action.name!r} is done and will not be repeated, but {action.reason}")
    return {"value": action.result, "file": action.file, "sources": [] if action.scope == "message" else [action.id]}


async def may_call(journal: Journal, lease: Lease[Record], step: Step, wanted: Action) -> None:
    """Wait until an action's function may be called. After an upgrade, an action that is done need not wait."""
    if journal.is_upgraded and not actions.may_start(await lease.write(lambda tx: tx.get(Action, wanted.id))):
        return
    await journal.clear(step)


async def begin(journal: Journal, wanted: Action) -> tuple[Action, bool]:
    """Store the intent, and return the action and whether to call it. An action in doubt stops the entry."""
    action, ours = await journal.write(partial(actions.begin, wanted=wanted))
    if action.state == "unknown":
        journal.entry.unknown.append(action.id)
        raise journal.entry.stop()
    return action, ours


async def end(
    journal: Journal, id: str, state: EffectState, reason: str, result: str | FileRef | None, is_error: bool = False
) -> Action:
    async def store(tx: Tx, record: Record) -> Action:
        return await actions.end(tx, record, id, state, reason, result, is_error)

    ended = await journal.write(store, even_if_stopping=True)
    report = log.error if ended.needs_person else log.info
    report("action", key=ended.message_key, name=ended.name, action=id, state=state)
    return ended


class ActionCall:
    """One attempt at an action. It has its own task, which stores the outcome even if the handler stops waiting."""

    def __init__(self, lease: Lease[Record], journal: Journal, wanted: Action, function: Callable[[], Any]) -> None:
        if any(outer.id == wanted.id for outer in _performing.get()):
            raise ValueError(f"action {wanted.name!r} would wait for itself; give the inner one another name")
        self._lease = lease
        self._journal = journal
        self._entry = journal.entry
        self._wanted = wanted
        self._function = function
        self.called = False
        self._withdrawn = False
        self._writing = False
        self.task = asyncio.create_task(self._perform())

    async def result(self) -> Action:
        """Return the action once it is done, or raise what its function raised."""
        try:
            return await asyncio.shield(self.task)
        except asyncio.CancelledError:
            # When a run stops, the handler's task group cancels its tasks. Let their actions finish anyway.
            if not self._entry.stopped:
                self.cancel()
                await asyncio.wait([self.task])  # the handler must not go on before the outcome has stopped the run
            raise

    def cancel(self) -> None:
        """Cancel the action, but never during a write, or the log could not tell whether the function was called."""
        self._withdrawn = True
        if not self._writing:
            self.task.cancel()

    async def _perform(self) -> Action:
        try:
            action, ours = await self._begin()
            return await self._call(action) if ours else action
        except Fenced:
            raise self._entry.stop() from None

    async def _write(self, write: Awaitable[R]) -> R:
        self._writing = True
        try:
            return await write
        finally:
            self._writing = False

    async def _begin(self) -> tuple[Action, bool]:
        """Begin the action, waiting while another call performs it."""
        with self._lease.store.signals.watch(self._wanted.id) as wakeup:
            while True:
                self._entry.check()
                action, ours = await self._write(begin(self._journal, self._wanted))
                if ours or action.state != "started":
                    return action, ours
                if self._withdrawn:
                    raise asyncio.CancelledError
                await wakeup.wait(self._lease.store.poll)

    async def _call(self, action: Action) -> Action:
        await self._write(self._lease.confirm())
        if self._withdrawn:
            await self._end("failed", "the action was cancelled before its function was called")
            raise asyncio.CancelledError
        self.called = True
        _performing.set((*_performing.get(), action))
        try:
            result = await call(self._function)
        except BaseException as error:
            if isinstance(error, NotDone) and self._entry.speaks_for(error, action.id):
                await self._end("failed", describe(error))
            else:
                await self._end_in_doubt(action, error)
            raise
        if isinstance(result, File) and action.scope == "message":
            ref = await self._write(keep_file(self._lease, result))
            return await self._end("done", "the action's result is a file", ref)
        try:
            if isinstance(result, ErrorResult):
                return await self._end("done", "the tool answered with an error", encode_result(result), is_error=True)
            return await self._end("done", result=encode_result(result))
        except ResultError as error:
            return await self._end("done", str(error), None)

    async def _end_in_doubt(self, action: Action, error: BaseException) -> None:
        """Record that an action may or may not have happened. Unless it is idempotent, that stops the entry."""
        cancelled = isinstance(error, asyncio.CancelledError)
        if not action.idempotent:
            self._entry.stop()
            self._entry.unknown.append(action.id)
            self._entry.action_error = self._entry.action_error or (None if cancelled else error)
        await self._end("unknown", _cause_of_doubt(innermost(error)))
        if not (action.idempotent or cancelled):
            raise Stop from error

    async def _end(
        self, state: EffectState, reason: str = "", result: str | FileRef | None = "null", is_error: bool = False
    ) -> Action:
        return await self._write(end(self._journal, self._wanted.id, state, reason, result, is_error))


def _cause_of_doubt(error: BaseException) -> str:
    """Of an exception that is not our own, give only the type, because its text often quotes the request."""
    if isinstance(error, asyncio.CancelledError):
        return "the action timed out or was cancelled, so it may or may not have happened"
    if isinstance(error, NotDone):
        return "a call inside the action raised NotDone, which does not say whether this action happened"
    return str(error) if type(error) is AgentError else f"the action's function raised {type(error).__name__}"
