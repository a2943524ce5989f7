"""What a handler is given beside its message."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

from ..ledger import conversations, outbox, questions, runs
from ..ledger.outbox import Content
from ..ledger.questions import Asking
from ..ledger.tx import Tx
from ..model.documents import Action, Question, Record, Scope
from ..model.message import Message
from ..store.base import R, Work
from ..store.lease import Lease
from ..support.errors import Fenced, NotDone
from ..support.ids import derive
from ..support.jsonio import well_formed
from .account import Renders
from .arguments import check_action, check_text, step_key
from .calls import Calls
from .isolation import logical_task
from .journal import Diverged, Journal
from .once import ActionCall, action_depth

current: ContextVar["Run"] = ContextVar("run")


def current_run() -> "Run":
    """The run that this code is part of; for a graph's nodes and tools."""
    try:
        return current.get()
    except LookupError:
        raise RuntimeError("current_run() works only while the gateway runs a message") from None


class Answer(str):
    """What `run.ask` returns. It is empty if the question expired or could not be delivered."""

    by: str = ""  # who gave it
    expired: bool = False  # nobody did


class Run:
    """One entry into the handler. It is entered again after an answer, a retry, or a crash under `resume`."""

    def __init__(
        self, lease: Lease[Record], message: Message, renderer: Renders, journal: Journal, calls: Calls
    ) -> None:
        self._lease = lease
        self._record = lease.item
        self._message = message
        self._renderer = renderer
        self._journal = journal
        self._calls = calls
        self._outcome = calls.outcome
        self._unkeyed: set[str] = set()

    @cached_property
    def id(self) -> str:
        """The same for every entry of this admission, and for no other."""
        return derive("run", self._record.id, self._record.key)

    @property
    def record_id(self) -> int:
        """The admission's number, as operators see it."""
        return self._record.id

    @property
    def entry(self) -> int:
        """1 for the first entry into the handler, 2 for the next, and so on."""
        return self._record.attempts

    @property
    def asked_before_upgrade(self) -> bool:
        """Whether a release that stored format 1 put a question for this message."""
        return self._journal.asked_before_upgrade

    async def reply(self, text: str, *, key: str | int | None = None) -> None:
        """Store a reply, to be sent in order. A later entry does not send the same text, or the same key, again."""
        await self._calls.make(self._reply(text, key))

    async def ask(self, question: str, *, key: str | int | None = None, task: str = "") -> Answer:
        """The sender's answer. The handler ends here, and is entered again from its top."""
        asked = await self._calls.make(self._ask(question, False, key, task))
        answer = Answer(asked.answer)
        answer.by, answer.expired = asked.answered_by, asked.state != "answered"
        return answer

    async def approve(self, question: str, *, key: str | int | None = None, task: str = "") -> bool:
        """Like `ask`. True only for a plain yes to this question and the replies shown with it."""
        return (await self._calls.make(self._ask(question, True, key, task))).granted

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

    async def history(self) -> list[dict[str, str]]:
        """The conversation's earlier turns, oldest first, each as a `user` and an `assistant` message."""
        turns = await self._calls.make(self._write(partial(conversations.history, record=self._record)))
        return [
            {"role": role, "content": text}
            for turn in turns
            for role, text in (("user", turn.said), ("assistant", turn.answered))
        ]

    # For frameworks that resume midway, as a graph does

    def count_steps_by(self, task_of: Callable[[], str]) -> None:
        """Call before each invocation. Steps are then counted afresh, for each task that `task_of` names.

        A question with `task=` covers the replies of the tasks whose names start so.
        """
        self._journal.start_over(task_of)
        self._unkeyed.clear()

    @property
    def actions_called(self) -> int:
        """How many functions `once` has called in this entry."""
        return self._calls.actions_called

    async def wait_for_open_question(self) -> None:
        """End this entry if another message has a question open with this sender. The next comes after it."""
        await self._calls.make(self._wait_for_open_question())

    async def _wait_for_open_question(self) -> None:
        if await self._write(partial(conversations.is_behind_a_question, record=self._record)):
            self._outcome.waits = True
            raise self._outcome.stop()

    async def _write(self, work: Work[R]) -> R:
        self._outcome.check()
        try:
            return await self._lease.write(work)
        except Fenced:
            raise self._outcome.stop() from None

    async def _reply(self, text: str, key: object) -> None:
        self._calls.check()
        text, key = check_text(text), step_key(key)
        async with self._calls.reply_turn:
            parts = await self._renderer.render(text)
            self._outcome.note_reply(text)
            said = self._journal.reply(text, key, parts, logical_task()) if parts else None
            if said is None:  # so that a long replay lets acks through
                return await asyncio.sleep(0)
            content = Content("reply", said.step, parts, said.digest)

            async def post(tx: Tx) -> None:
                await outbox.post(tx, await runs.held(tx, self._record), content)

            return await self._write(post)

    async def _ask(self, text: str, approval: bool, key: object, task: str) -> Question:
        self._calls.check()
        if action_depth():
            raise RuntimeError("a question cannot be asked inside run.once; ask first")
        if not (isinstance(text, str) and text.strip()):
            raise ValueError("a question is a string that is not empty")
        async with self._calls.reply_turn:  # of two questions at once, the first is asked
            self._outcome.check()
            try:
                found = self._journal.question(text, approval, step_key(key), logical_task(), task)
            except Diverged as error:
                self._outcome.diverged = str(error)
                raise self._outcome.stop() from None
            if isinstance(found, Asking):
                found.parts = await self._renderer.render(self._renderer.question(text, self._message))
                self._outcome.check()
                self._outcome.waits, self._outcome.asking = True, found
                raise self._outcome.stop()
        if found.of_graph:  # once its node has finished, no later entry meets the question
            await self._write(partial(questions.mark_used, ids=[found.id]))
        return found

    async def _once(self, name: str, fn: Callable[[], Any], key: object, scope: Scope | None, idempotent: bool) -> Any:
        self._calls.check()
        async with self._calls.action_slots[action_depth()]:
            check_action(name, fn, key, scope)
            wanted = self._action(name, step_key(key), scope or "message", idempotent)
            if key is None and name in self._unkeyed:
                raise ValueError(f"action {name!r} is used twice in this run; give each use a key and a scope")
            if key is None:
                self._unkeyed.add(name)
            permit = self._journal.may_start(wanted, logical_task())
            action = ActionCall(self._lease, self._outcome, wanted, permit, fn)
            self._calls.add(action)
            try:
                result = await action.result()
            except BaseException as error:
                if idempotent or isinstance(error, NotDone):
                    self._unkeyed.discard(name)  # it may be tried again
                raise
        self._journal.found_done(wanted)
        return result

    def _action(self, name: str, key: str, scope: Scope, idempotent: bool) -> Action:
        record = self._record
        owner = {"message": self.id, "session": record.session, "global": ""}[scope]
        return Action(
            id=derive("action", scope, owner, name, key),
            seq=0,
            name=well_formed(name),
            key=well_formed(key),
            scope=scope,
            record_id=record.id,
            message_key=record.key,
            channel=record.channel,
            state="started",
            idempotent=idempotent,
            task=self._journal.graph_task(),
        )
