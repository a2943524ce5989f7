"""Asks the model for one message's turns. A request that is refused is sent again without what may be the cause."""

import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from ...model.documents import Turn
from ...support.errors import Jammed
from ..remote import BadRequest, TooLong
from . import prompt
from .completions import THOUGHTS, Completion
from .prompt import Json

MOST_SLIPS = 2
# The fields that a request can do without, each with how an endpoint refuses it
_OPTIONAL = {
    "user": re.compile(r'"loc":\["body","user"\]'),
    "stream_options": re.compile("stream_?options|include_usage", re.IGNORECASE),
}
_FILTERED = re.compile(r"content[_ ]?(filter|policy|exists risk)|data_?inspection|moderation|^1301\b", re.IGNORECASE)
_BAD_SIGNATURE = re.compile(
    r"signature|encrypted|thinking.{0,30}block|block is bound|item.{0,100}(reasoning|not found)", re.IGNORECASE
)
# What Gemini takes, over chat completions, in place of the signature of a call that another model has made
_NOT_GEMINIS = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}

ThoughtsForm = Literal["as they came", "on every turn", "none"]


@dataclass
class Habits:
    """What this process has learnt of the endpoint."""

    is_chat: bool = True  # the other APIs have one form for thoughts
    refused_fields: set[str] = field(default_factory=set)
    thoughts: ThoughtsForm = "as they came"


@dataclass
class Asker:
    complete: Callable[[Json], Awaitable[Completion]]
    habits: Habits
    fields: Json  # of a request, except its messages and tools
    system: list[Json]
    turns: list[Turn]
    text: str  # of the message
    pictures: list[Json]  # of the message
    earlier_pictures: prompt.Pictures
    shorter_texts: Iterator[str] = field(default_factory=lambda: iter(()))  # with less and less of its documents
    stale: int = 0  # how many messages at the start of the exchange go without their signatures
    excuses_them: bool = False  # the endpoint wants something in place of those signatures

    async def ask(self, exchange: list[Json], tools: list[Json]) -> Completion:
        """Get the next turn. `exchange` has this message's calls so far, and their results."""
        forms: list[ThoughtsForm] = ["on every turn", "none", "as they came"]
        forms.remove(form := self.habits.thoughts)
        slips = 0
        while True:
            body = self._request(exchange, tools, form)
            try:
                completion = await self.complete(body)
            except BadRequest as error:
                if refused := {name for name, sign in _OPTIONAL.items() if name in body and sign.search(error.detail)}:
                    self.habits.refused_fields |= refused
                elif "tool_use_failed" in error.detail and slips < MOST_SLIPS:  # the model wrote a malformed call
                    slips += 1
                elif "reasoning" in error.detail and (other := self._other_form(exchange, tools, forms, body)):
                    form = other
                elif not (self._drop_signatures(exchange, error) or self._leave_out_more(error)):
                    raise self._failure(error) from None
                continue
            wants_them = form == "as they came" and "reasoning_content" in completion.thoughts
            self.habits.thoughts = "on every turn" if wants_them else form
            return completion

    def _request(self, exchange: list[Json], tools: list[Json], form: ThoughtsForm) -> Json:
        turns = self.turns if tools else [*map(prompt.without_calls, self.turns)]
        stale = prompt.unsigned(exchange[: self.stale], lambda _: True)
        exchange = [*(map(_excused, stale) if self.excuses_them else stale), *exchange[self.stale :]]
        messages = [*prompt.history(turns, self.earlier_pictures), prompt.user(self.text, self.pictures), *exchange]
        fields = {name: value for name, value in self.fields.items() if name not in self.habits.refused_fields}
        if not tools:
            return fields | {"messages": [*self.system, *messages]}
        tools = [*tools, *(fields.get("tools") or ())]  # `extra_body` may name the endpoint's own, such as a search
        return fields | {"tools": tools, "messages": [*self.system, *(_in_form(one, form) for one in messages)]}

    def _drop_signatures(self, exchange: list[Json], error: BadRequest) -> bool:
        """Give up the signed reasoning of the turns so far. Returns False if that would change nothing.

        A signature may hold only for one key, or for one prompt, and either can change while a message waits.
        """
        fresh, is_geminis = exchange[self.stale :], "thought_signature" in error.detail
        is_refused = _BAD_SIGNATURE.search(error.detail) and any(prompt.SIGNED in message for message in fresh)
        if not (is_refused or (is_geminis and exchange and (fresh or not self.excuses_them))):
            return False
        self.stale, self.excuses_them = len(exchange), self.excuses_them or is_geminis
        return True

    def _other_form(
        self, exchange: list[Json], tools: list[Json], untried: list[ThoughtsForm], refused: Json
    ) -> ThoughtsForm | None:
        while untried and self.habits.is_chat:
            form = untried.pop(0)
            if self._request(exchange, tools, form) != refused:
                return form
        return None

    def _leave_out_more(self, error: BadRequest) -> bool:
        """Give up the least that may help. Returns False if nothing is left to give up."""
        usual = [one if prompt.is_usual_picture(one) else prompt.UNSEEN for one in self.pictures]
        if self.earlier_pictures:
            self.earlier_pictures = {}
        elif self.turns and isinstance(error, TooLong):
            self.turns = self.turns[len(self.turns) - len(self.turns) // 2 :]
        elif isinstance(error, TooLong) and (shorter := next(self.shorter_texts, "")):
            self.text = shorter
        elif usual != self.pictures:
            self.pictures = usual
        elif any(turn.calls or turn.has_failed for turn in self.turns):
            self.turns = [*map(prompt.safe, self.turns)]
        elif any(one != prompt.UNSEEN for one in self.pictures):
            self.pictures = [prompt.UNSEEN] * len(self.pictures)
        else:
            return False
        return True

    def _failure(self, error: BadRequest) -> Exception:
        if not (self.turns and _FILTERED.search(error.detail)):
            return error
        jammed = Jammed(str(error))
        jammed.detail = error.detail
        return jammed


def _excused(message: Json) -> Json:
    calls = [call | _NOT_GEMINIS for call in message.get("tool_calls", ())]
    return message | {"tool_calls": calls} if calls else message


def _in_form(message: Json, form: ThoughtsForm) -> Json:
    """Some endpoints need `reasoning_content` in each of the model's messages, and some refuse their own thoughts."""
    if form == "none":
        return {name: value for name, value in message.items() if name not in THOUGHTS}
    return (
        {"reasoning_content": ""} | message if form == "on every turn" and message["role"] == "assistant" else message
    )
