"""What a handler is given beside its message."""

import asyncio
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property
from types import FrameType
from typing import Any, get_args

from ..ledger import outbox, questions, runs
from ..ledger.tx import Tx
from ..model.documents import Action, Note, Question, Record, Scope, Step
from ..model.message import Message
from ..store.lease import Lease
from ..support.errors import Fenced, NotDone
from ..support.ids import derive
from ..support.jsonio import well_formed
from .account import Renders
from .calls import Calls
from .once import ActionCall, action_depth
from .outcome import RunOutcome

_NOT_THE_USERS = ("gateway.", "asyncio.", "langgraph.", "langchain_core.")
MAX_NAME = 512
TIMELINE_SKIPS = 100  # later ones are not shown

current: ContextVar["Run"] = ContextVar("run")
_last_step: ContextVar[str] = ContextVar("last_step", default="")


def current_run() -> "Run":
    """The run that this code is part of; for a graph's nodes and tools."""
    try:
        return current.get()
    except LookupError:
        raise RuntimeError("current_run() works only while the gateway runs a message") from None


def _calling_lines() -> str:
    """The user's calls that led here. Lines count from their function, so that an edit elsewhere changes nothing."""
    frame: FrameType | None = sys._getframe(2)
    lines = []
    while frame and not str(frame.f_globals.get("__name__")).startswith(_NOT_THE_USERS):
        lines.append(f"{frame.f_code.co_qualname}+{frame.f_lineno - frame.f_code.co_firstlineno}")
        frame = frame.f_back
    return " ".join(lines)


def _needs_arguments(function: Callable[..., Any]) -> bool:
    """Calling such a function would raise, and leave its action unknown though none of it has run."""
    try:
        inspect.signature(function, follow_wrapped=False).bind()
    except TypeError:
        return True
    except ValueError:  # some built-ins have no signature
        pass
    return False


class Run:
    """One entry into the handler. It is entered again after an answer, a retry, or a crash under `resume`."""

    def __init__(
        self, lease: Lease[Record], renderer: Renders | None, message: Message, outcome: RunOutcome, calls: Calls
    ) -> None:
        self._lease = lease
        self._record = lease.item
        self._renderer = renderer
        self._message = message
        self._outcome = outcome
        self._uses: dict[tuple[str, ...], int] = {}
        self._unkeyed: set[str] = set()
        self._calls = calls
        self._said_before: set[str] | None = None if lease.item.attempts > 1 else set()
        self._site: Callable[[], str] = str

    @cached_property
    def id(self) -> str:
        """The same for every entry of this admission, and for no other."""
        return derive("run", self._record.id, self._record.key)

    async def reply(self, text: str) -> None:
        """Store a reply, to be sent in order. A later entry into the handler does not send it again."""
        await self._calls.make(self._reply(text, _calling_lines()))

    async def _reply(self, text: str, lines: str) -> None:
        self._calls.check()
        # It is the same reply if the same line makes it after the same step (its text may hold the time), or if it
        # says the same (the code may have changed). A plain count would swallow one on a branch not taken before.
        place = self._next_use("place", self._site(), _last_step.get(), lines)
        digest = self._next_use("text", self._site(), str(text))

        async def post(tx: Tx) -> None:
            record = await runs.held(tx, self._record)
            skipped = parts and not await outbox.post(tx, record, "reply", place, parts, digest)
            if skipped and len(record.steps) < TIMELINE_SKIPS:
                record.steps.append(Step(tx.now, "skipped a reply", f"an earlier entry sent its own: {parts[0][:200]}"))
                tx.put(record)

        async with self._calls.reply_turn:
            parts = await self._parts(text)
            if self._said_before is None:
                earlier = await self._lease.write(lambda tx: tx.actions_of(self._record.id))
                self._said_before = {reply.digest for reply in earlier}
            try:
                if digest not in self._said_before:
                    await self._lease.write(post)
                else:  # so that a long replay lets acks through
                    await asyncio.sleep(0)
            except Fenced:
                raise self._outcome.stop() from None

    async def ask(self, question: str) -> str:
        """The sender's answer, or "" if none came in time. The handler ends here, and is entered again from its top."""
        return await self._calls.make(self._answer(question, approval=False))

    async def approve(self, question: str) -> bool:
        """Like `ask`. True only for a plain yes."""
        return questions.verdict(await self._calls.make(self._answer(question, approval=True))) is True

    async def once(
        self,
        name: str,
        fn: Callable[[], Any],
        *,
        key: str | int | None = None,
        scope: Scope | None = None,
        idempotent: bool = False,
    ) -> Any:
        """Call `fn` unless this action has happened, and return its result as stored in JSON."""
        return await self._calls.make(self._once(name, fn, key, scope, idempotent))

    async def _once(
        self, name: str, fn: Callable[[], Any], key: str | int | None, scope: Scope | None, idempotent: bool
    ) -> Any:
        self._calls.check()
        async with self._calls.action_slots[action_depth()]:
            wanted = self._action(name, fn, key, scope, idempotent)
            if key is None and name in self._unkeyed:
                raise ValueError(f"action {name!r} is used twice in this run; give each use a key and a scope")
            if key is None:
                self._unkeyed.add(name)
            action = ActionCall(self._lease, self._outcome, wanted, fn)
            self._calls.add(action)
            try:
                result = await action.result()
            except BaseException as error:
                if idempotent or isinstance(error, NotDone):
                    self._unkeyed.discard(name)  # it may be tried again
                raise
        _last_step.set(wanted.id)
        return result

    def _action(self, name: str, fn: object, key: object, scope: Scope | None, idempotent: bool) -> Action:
        if not callable(fn):
            raise TypeError("run.once takes the function, not its result: run.once(name, lambda: send(mail))")
        if _needs_arguments(fn):
            raise TypeError("run.once calls the function with no arguments: run.once(name, lambda: send(mail))")
        if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME):
            raise ValueError(f"an action's name is a string of 1 to {MAX_NAME} characters")
        if key is None:
            if scope not in (None, "message"):  # an order id that turned out to be None must not mean "once ever"
                raise ValueError(f"scope={scope!r} needs a key")
        elif type(key) is bool or not isinstance(key, str | int) or not 0 < len(str(key)) <= MAX_NAME:
            raise ValueError(f"an action's key is an integer, or a string of 1 to {MAX_NAME} characters")
        elif scope not in get_args(Scope):
            raise ValueError('a key needs a scope: "message", "session" or "global"')
        record, scope, text = self._record, scope or "message", "" if key is None else str(key)
        owner = {"message": self.id, "session": record.session, "global": ""}[scope]
        return Action(
            id=derive("action", scope, owner, name, text),
            seq=0,
            kind="action",
            name=well_formed(name),
            key=well_formed(text),
            scope=scope,
            record_id=record.id,
            message_key=record.key,
            channel=record.channel,
            state="started",
            idempotent=idempotent,
            site=self._site(),
        )

    async def _answer(self, question: str, *, approval: bool, occasion: str = "") -> str:
        self._calls.check()
        if action_depth():
            raise RuntimeError("a question cannot be asked inside run.once; ask first")
        if not (isinstance(question, str) and question.strip()):
            raise ValueError("a question is a string that is not empty")
        id = self._next_use("question", occasion or self._site(), str(approval), question)
        for asked in self._record.questions:
            if asked.id == id and asked.answer is not None:
                _last_step.set(id)
                return asked.answer
        parts = await self._parts(self._renderer.question(question, self._message) if self._renderer else question)
        self._outcome.check()  # of two questions at once, the first is asked
        self._outcome.waits, self._outcome.question, self._outcome.question_parts = True, Question(id, approval), parts
        raise self._outcome.stop()

    def _next_use(self, *what: str) -> str:
        """An id for the nth time that this entry does `what`."""
        count = self._uses[what] = self._uses.get(what, 0) + 1
        return derive(*what, count)

    async def _parts(self, text: object) -> list[str]:
        if not isinstance(text, str):
            raise TypeError(f"a reply is a string, not {type(text).__name__}")
        return await self._renderer.render(text) if self._renderer else [well_formed(text)]

    # For the built-in agents

    def _start_over(self) -> None:
        """The same code is about to be executed again within this entry."""
        self._uses = {what: count for what, count in self._uses.items() if what[0] == "question"}
        self._unkeyed.clear()
        _last_step.set("")

    async def _recall(self, name: str) -> Any:
        """What an earlier run of this session left with `_remember`."""
        note = await self._lease.write(lambda tx: tx.get(Note, derive(name, self._record.session)))
        return note.value if note else None

    def _remember(self, name: str, value: Any) -> None:
        self._outcome.note = Note(derive(name, self._record.session), value)

    async def _wait_for_floor(self) -> None:
        """Step aside while another message has a question open with this sender."""
        if await self._lease.write(lambda tx: questions.floor_is_taken(tx, self._record)):
            self._outcome.waits = True
            raise self._outcome.stop()
