"""Performs one action at most once: intent, call, outcome."""

import asyncio
import json
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from ..errors import Fenced, NotDone, ResultError
from ..ledger import actions
from ..logs import log
from ..store.model import Action, ActionState, Record
from .ending import Ending, Stop
from .pump import Lease
from .threads import call

MAX_RESULT = 256 * 1024

_performing: ContextVar[tuple[Action, ...]] = ContextVar("performing", default=())


def action_token() -> str:
    """Inside a function given to `run.once`: an id that is the same on every attempt at this action."""
    if not _performing.get():
        raise RuntimeError("action_token() works only inside a function given to run.once")
    return _performing.get()[-1].token


def inside_action() -> bool:
    return bool(_performing.get())


def encode_result(result: Any) -> str:
    """Raises `ResultError` with what is wrong."""
    try:
        text = json.dumps(result, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise ResultError(f"its result is not JSON ({error})") from None
    if len(text) > MAX_RESULT:
        raise ResultError(f"its result is too large ({len(text):,} bytes of JSON; the limit is {MAX_RESULT:,})")
    return text


async def perform(lease: Lease[Record], ending: Ending, wanted: Action, function: Callable[[], Any]) -> Any:
    if any(outer.id == wanted.id for outer in _performing.get()):
        raise ValueError(f"action {wanted.name!r} would wait for itself; give the inner one another name")
    try:
        action, ours = await _begin(lease, ending, wanted)
        if ours:
            action = await _call(lease, ending, action, function)
    except Fenced:
        raise ending.stop() from None
    if action.state == "unknown":
        ending.unknown.append(action.id)
        raise ending.stop()
    if action.scope == "message" and not action.key and action.site != wanted.site:
        raise ValueError(f"action {action.name!r} was already used for this message; give each use a key")
    if action.result is None:
        raise ResultError(f"action {action.name!r} is done and will not be repeated, but {action.reason}")
    return json.loads(action.result)


async def _begin(lease: Lease[Record], ending: Ending, wanted: Action) -> tuple[Action, bool]:
    """Waits while another call has the action."""
    with lease.store.signals.watch(wanted.id) as bell:
        while True:
            ending.check()
            action, ours = await lease.write(lambda tx: actions.begin(tx, lease.item, wanted))
            if ours or action.state != "started":
                return action, ours
            await bell.rung(lease.store.poll)


async def _call(lease: Lease[Record], ending: Ending, action: Action, function: Callable[[], Any]) -> Action:
    async def record(state: ActionState, reason: str = "", result: str | None = "null") -> Action:
        # Shielded: an outcome that is known must reach the log even if the handler has stopped waiting for it.
        ended = await asyncio.shield(
            lease.write(lambda tx: actions.end(tx, lease.item, action.id, state, reason, result))
        )
        (log.error if ended.needs_person else log.info)(
            "action", key=lease.key, name=action.name, action=action.id, state=state
        )
        return ended

    await lease.confirm()
    _performing.set((*_performing.get(), action))
    try:
        result = await call(function)
    except NotDone as error:
        await record("failed", describe(error))
        raise
    except BaseException as error:
        cancelled = isinstance(error, asyncio.CancelledError)
        if not action.idempotent:
            ending.stop()
            ending.unknown.append(action.id)
        # Only the type: an exception's text often quotes the request.
        await record("unknown", "it timed out or was cancelled" if cancelled else f"it raised {type(error).__name__}")
        if action.idempotent or cancelled:
            raise
        raise Stop from error
    try:
        return await record("done", result=encode_result(result))
    except ResultError as error:
        return await record("done", str(error), None)


def describe(error: BaseException) -> str:
    """An exception for the store, where only operators read it."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return text[:500].encode(errors="replace").decode()
