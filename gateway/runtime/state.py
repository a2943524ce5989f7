"""`run.state`, a conversation's own JSON values."""

from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from ..model.documents import Conversation, Step, StepKind
from ..support.errors import ResultError
from ..support.ids import derive
from ..support.jsonio import well_formed
from .arguments import MAX_NAME
from .journal import Compute, Journal
from .mismatch import RETRY
from .once import MAX_RESULT, encode_result


class State:
    """JSON values that belong to the conversation. A change takes effect when the handler next waits, or ends well."""

    def __init__(
        self,
        read: Callable[[], Awaitable[Conversation]],
        step: Callable[[Step, Compute], Awaitable[Any]],
        journal: Journal,
    ) -> None:
        self._read, self._step, self._diverge = read, step, journal.diverge
        self._stored: Conversation | None = None
        self._left_pending = {change.name: change for change in journal.state_changes}  # by an entry that was cut short
        self._changes = {name: change.value for name, change in self._left_pending.items()}
        self._calls: Counter[tuple[str, str]] = Counter()

    async def get(self, name: str, default: Any = None) -> Any:
        """Return the value with this name, or `default` if there is none. A later entry gets the same value."""
        value = await self._step(self._call("state.get", name), partial(self._get, name))
        return default if value is None else value

    async def set(self, name: str, value: Any) -> None:
        """Set a value, or remove it with `None`. Raises `ValueError` if it is not JSON, or the state gets too large."""
        try:
            text = encode_result(value, "the value")
        except ResultError as error:
            raise ValueError(f"run.state cannot hold {name!r}: {error}") from None
        await self._step(self._call("state.set", name), partial(self._set, name, text))
        if (earlier := self._left_pending.pop(name, None)) and earlier.replaces != await self._digest(name):
            raise self._diverge(
                f"another message has changed {name!r} in run.state, which this one would overwrite. {RETRY}"
            )

    async def _digest(self, name: str) -> str:
        return derive((await self._conversation()).state.get(name, "null"))

    def _call(self, kind: StepKind, name: object) -> Step:
        if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME and name == well_formed(name)):
            raise ValueError(f"a name in run.state is a string of 1 to {MAX_NAME} characters")
        self._calls[kind, name] += 1
        return Step(kind=kind, name=name, mark=f"{name} {self._calls[kind, name]}")

    async def _conversation(self) -> Conversation:
        self._stored = self._stored or await self._read()
        return self._stored

    async def _get(self, name: str) -> dict[str, Any]:
        if name in self._changes:
            return {"value": self._changes[name]}
        conversation = await self._conversation()
        return {"value": conversation.state[name], "sources": [conversation.id]} if name in conversation.state else {}

    async def _set(self, name: str, text: str) -> dict[str, Any]:
        values = (await self._conversation()).state | self._changes | {name: text}
        if sum(len(key) + len(item) for key, item in values.items()) > MAX_RESULT:
            raise ValueError(f"a conversation's state holds at most {MAX_RESULT:,} bytes of JSON")
        self._changes[name] = text
        return {"value": text, "is_pending": True, "replaces": await self._digest(name)}
