"""What a handler is given beside its message."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from datetime import timedelta
from functools import cached_property, partial
from typing import Any

from ..channel.channel import Channel
from ..ledger import conversations
from ..model.content import File
from ..model.documents import Action, Record, Scope
from ..model.message import Message
from ..store.base import R, Work
from ..store.lease import Lease
from ..support.errors import NotDone
from ..support.ids import derive
from ..support.jsonio import well_formed
from .arguments import QuestionOptions, check_action, step_key
from .calls import Calls
from .isolation import logical_task
from .journal import Journal
from .once import ActionCall, action_depth
from .speaker import Speaker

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
        self, lease: Lease[Record], message: Message, channels: Mapping[str, Channel], journal: Journal, calls: Calls
    ) -> None:
        self._lease = lease
        self._record = lease.item
        self._message = message
        self._channels = channels
        self._journal = journal
        self._calls = calls
        self._outcome = calls.outcome
        self._unkeyed: set[str] = set()

    @cached_property
    def _speaker(self) -> Speaker:
        return Speaker(self._lease, self._message, self._channels, self._journal, self._calls)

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

    @property
    def previews(self) -> bool:
        """Whether `preview` shows anything on this account."""
        return self._channels[self._record.channel].has_previews

    async def reply(self, text: str = "", *, files: Sequence[File] = (), key: str | int | None = None) -> None:
        """Store a reply, to be sent in order. A later entry does not send the same text, or the same key, again."""
        await self._calls.make(self._speaker.say(None, text, files, key))

    async def send(
        self, address: str, text: str = "", *, files: Sequence[File] = (), key: str | int | None = None
    ) -> None:
        """Like `reply`, to any chat or person."""
        await self._calls.make(self._speaker.say(address or "", text, files, key))

    async def preview(self, text: str) -> None:
        """Show the text so far, if the account has previews. It is not stored, and the next reply replaces it."""
        await self._calls.make(self._speaker.preview(text))

    async def ask(
        self,
        question: str,
        *,
        choices: Sequence[str] | None = None,
        by: str | Iterable[str] | None = None,
        to: str | None = None,
        timeout: str | float | timedelta | None = None,
        key: str | int | None = None,
        task: str = "",
    ) -> Answer:
        """The answer of the sender, or of someone in `by`. The handler ends here, and is entered again from its top."""
        options = QuestionOptions(key, task, by, to, timeout, choices)
        asked = await self._calls.make(self._speaker.ask(question, False, options))
        answer = Answer(asked.answer)
        answer.by, answer.expired = asked.answered_by, asked.state != "answered"
        return answer

    async def approve(
        self,
        question: str,
        *,
        by: str | Iterable[str] | None = None,
        to: str | None = None,
        timeout: str | float | timedelta | None = None,
        key: str | int | None = None,
        task: str = "",
    ) -> bool:
        """Like `ask`. True only for a plain yes to this question and the replies shown with it."""
        options = QuestionOptions(key, task, by, to, timeout)
        return (await self._calls.make(self._speaker.ask(question, True, options))).granted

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
        return await self._calls.write(self._lease, work)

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
