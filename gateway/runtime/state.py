"""`run.state`, a conversation's own JSON values."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from ..model.documents import Conversation, Step
from ..support.errors import ResultError
from ..support.jsonio import well_formed
from .arguments import MAX_NAME
from .calls import Calls
from .journal import Journal
from .once import MAX_RESULT, encode_result


class State:
    """JSON values that belong to the conversation. A change takes effect when the handler next waits, or ends well."""

    def __init__(self, read: Callable[[], Awaitable[Conversation]], journal: Journal, calls: Calls) -> None:
        self._read, self._journal, self._calls = read, journal, calls
        self._stored: Conversation | None = None
        self._changes = {step.name: step.value for step in journal.state_changes}

    async def get(self, name: str, default: Any = None) -> Any:
        """Return the value with this name, or `default` if there is none. A later entry gets the same value."""
        value = await self._step(Step(kind="state.get", name=_checked(name)), partial(self._get, name))
        return default if value is None else value

    async def set(self, name: str, value: Any) -> None:
        """Set a value, or remove it with `None`. Raises `ValueError` if it is not JSON, or the state gets too large."""
        try:
            text = encode_result(value, "the value")
        except ResultError as error:
            raise ValueError(f"run.state cannot hold {name!r}: {error}") from None
        await self._step(Step(kind="state.set", name=_checked(name)), partial(self._set, name, text))

    async def _step(self, call: Step, compute: Callable[[], Awaitable[dict[str, Any]]]) -> Any:
        self._calls.check()
        return await self._calls.make(self._journal.step(call, compute))

    async def _conversation(self) -> Conversation:
        self._stored = self._stored or await self._read()
        return self._stored

    async def _get(self, name: str) -> dict[str, Any]:
        conversation = await self._conversation()
        value = self._changes.get(name) or conversation.state.get(name, "null")
        return {"value": value, "sources": [conversation.id] * (value != "null")}

    async def _set(self, name: str, text: str) -> dict[str, Any]:
        values = (await self._conversation()).state | self._changes | {name: text}
        if sum(len(key) + len(item) for key, item in values.items()) > MAX_RESULT:
            raise ValueError(f"a conversation's state holds at most {MAX_RESULT:,} bytes of JSON")
        self._changes[name] = text
        return {"value": text, "is_pending": True}


def _checked(name: object) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME and name == well_formed(name)):
        raise ValueError(f"a name in run.state is a string of 1 to {MAX_NAME} characters")
    return name
