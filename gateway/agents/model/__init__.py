"""The `openai` agent."""

import asyncio
import pkgutil
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from msgspec.structs import replace
from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator
from yarl import URL

from ...channel.client import read_response
from ...config.fields import HttpUrl, Secret, Word, off_is_zero
from ...config.source import typed
from ...ledger.inbox import conversations
from ...ledger.inbox.usage import Budget, OverBudget
from ...ledger.tx import Tx
from ...model.documents import Body, Profile, Record, Turn
from ...model.message import Message, as_prompt
from ...runtime.run import Run
from ...support.errors import AgentError
from ...support.ids import derive
from ..base import ModelReport
from ..finish import CUT_SHORT, WHOLE, NoText, Wording, check_finish, with_notices
from ..remote import RemoteSettings, post
from ..thoughts import Thinker
from ..throttle import Throttle
from ..tool_markup import checked_answer, has_tool_markup
from . import files, prompt
from .asking import Asker, Habits
from .completions import Completion, read_stream
from .dialects import BASE_URLS, Api
from .meter import BudgetSettings, Meter
from .tools.agent import AgentWithTools
from .tools.call_person import CallPerson
from .tools.loop import ToolLoop
from .tools.own import OwnTool
from .tools.remind import Remind
from .tools.settings import Name, ServerSettings
from .tools.withdraw import Withdraw
from .trial import Trial

if TYPE_CHECKING:
    from .dialects.dialect import Dialect

MAX_PICTURES = 8  # in one request
EARLIER_PICTURES = 4
PICTURE_TURNS = 5


def _is_on(value: Any) -> bool:
    return str(value).lower() in ("true", "yes", "on", "1")


class OpenAISettings(RemoteSettings):
    api: Api = "chat"
    base_url: HttpUrl | None = None  # the vendor's, by default
    model: Word
    api_key: Secret | None = None
    system_prompt: str = ""
    history: Annotated[NonNegativeInt, BeforeValidator(off_is_zero)] = 20
    max_turns: Annotated[int, Field(ge=1, le=500)] = 25  # of the model, for one message
    vision: bool = False
    read_files: bool = True  # voice notes and documents
    reasons: bool = True  # the model may think aloud, so an unfinished text may be thoughts
    extra_body: Annotated[dict[str, Any], BeforeValidator(typed)] = {}
    mcp: dict[Name, ServerSettings] = {}
    reminders: bool = False
    budget: BudgetSettings = Field(default_factory=BudgetSettings)

    @model_validator(mode="before")
    @classmethod
    def _defaults_with_tools(cls, given: Any) -> Any:
        """Resume and retry by default with tools. That is safe because every side effect is then an action."""
        if isinstance(given, dict) and (given.get("mcp") or _is_on(given.get("reminders"))):
            return {"on_crash": "resume", "retry_on": [429, *range(500, 600)], **given}
        return given


async def _previous_message(tx: Tx, message: Message, turns: list[Turn]) -> Message | None:
    """The sender's previous message, if it has the latest turn, is not recalled, and no middleware has changed it."""
    if not (message.sender and turns and (turn := turns[-1]).by == message.sender):
        return None
    if not (record := await tx.get(Record, turn.record_id)):
        return None
    body = await tx.need(Body, record.id)
    parts = [record, *[await tx.newest(merged.key) for merged in body.merged]]
    if not all(part and part.kind == "message" for part in parts):
        return None
    previous = body.whole()
    may_be_redacted = (await tx.profile(record.channel)).has_middleware and turn.said != as_prompt(previous)
    return None if may_be_redacted else previous


class OpenAI(AgentWithTools[OpenAISettings]):
    """Any endpoint that speaks OpenAI's chat completions, or one of the APIs in `dialects`."""

    Settings = OpenAISettings
    has_commands = True

    async def open(self, resources: AsyncExitStack) -> None:
        base = URL(self.settings.base_url or BASE_URLS[self.settings.api])
        self._dialect = None if self.settings.api == "chat" else await self._open_dialect(base)
        path = f"{base.path.rstrip('/').removesuffix('/chat/completions')}/chat/completions"
        self._url = str(base.with_path(path, keep_query=True))
        self._thinker = Thinker(reasons=self.settings.reasons)
        self._habits = Habits(is_chat=self._dialect is None)
        limits, zone = self.settings.budget, self.gateway.config.settings.zone_or_local
        budget = Budget(self.label, zone, limits.person or 0, limits.total or 0)
        self._meter = Meter(self.settings.model, budget, self.gateway.metrics)
        if self.settings.mcp:
            self.open_toolbox(self.settings.mcp, (*self.place, "mcp"), resources, has_other_work=True)

    async def _open_dialect(self, base: URL) -> "Dialect":
        settings, error = self.settings, self.gateway.config.error
        if settings.api == "responses" and settings.extra_body.get("store", False) is not False:
            raise error((*self.place, "extra_body"), "`store` is always false with `api: responses`; leave it out")
        try:
            kind = pkgutil.resolve_name(f"{__name__}.dialects.{settings.api}:{settings.api.title()}")
        except ImportError:
            raise error((*self.place, "api"), 'needs Pydantic AI; pip install "once-gateway[models]"') from None
        dialect: Dialect = kind(self.gateway.client, settings, base, settings.model, settings.api_key)
        await dialect.warm_up()
        return dialect

    async def check_model(self) -> ModelReport:
        has_own_tools = self.own_tool_names() != [Withdraw.name]  # that one is offered only beside others
        tools = await self.toolbox.offer(None) if self.toolbox else [] if has_own_tools else None
        previews = any(channel.has_previews for channel in self.gateway.served.values())
        asker = self._asker(partial(self.complete, run=None), self._fields("check", previews))
        trial = Trial(asker, partial(self._assistant_message, wording=str), tools, self.settings.api)
        try:
            async with asyncio.timeout(self.settings.timeout):
                return await trial.report(self.settings.model)
        except TimeoutError:
            return ModelReport(self.settings.model, "it did not answer within the agent's timeout")

    async def handle(self, message: Message, run: Run) -> str | None:
        settings, past = self.settings, await run.past()
        turns = past.turns[-settings.history :] if settings.history else []
        images = [item for item in message.attachments if settings.vision and item.kind == "image"][:MAX_PICTURES]
        member = message.sender if message.group and settings.group_history == "each" else ""
        user = derive(message.session, *filter(None, [message.thread, member, str(past.fresh_start or "")]))
        complete = partial(self._meter.measure, partial(self.complete, run=run), run)
        asker = self._asker(complete, self._fields(user, run.previews))
        if settings.read_files and (unread := files.unread(message)):
            with suppress(OverBudget):  # a transcript costs something too; the turn itself is refused later
                await self._meter.check(run)
                await files.read(unread, settings.timeout / 2)
        asker.shorter_texts = files.prompts(message)
        asker.turns, asker.text = turns, next(asker.shorter_texts)
        asker.pictures = [await prompt.picture(item) for item in images]
        most = min(EARLIER_PICTURES, MAX_PICTURES - len(images))
        asker.earlier_pictures = await self._earlier_pictures(message, turns, most)
        if self.toolbox or self._own_tools(message, run):
            return await self._converse(message, run, asker, past.turns)
        return self._reply(await asker.ask([], []), partial(self.wording, run))

    def rule(self, profile: Profile) -> Profile:
        return replace(super().rule(profile), sets_reminders=self.settings.reminders)

    def own_tool_names(self) -> list[str]:
        has_desk = any(channel.account.settings.desk for channel in self.gateway.served.values())
        return [*super().own_tool_names(), *[Remind.name] * self.settings.reminders, *[CallPerson.name] * has_desk]

    def _own_tools(self, message: Message, run: Run) -> list[OwnTool]:
        """The gateway's own tools that this message can use, besides `withdraw_request`."""
        tools: list[OwnTool] = []
        if self.settings.reminders and run.has_a_chat and message.sender:
            tools.append(Remind(run, partial(self.wording, run), self.gateway.config.settings.zone_or_local))
        if self.gateway.served[run.account].account.settings.desk:
            tools.append(CallPerson(run))
        return tools

    async def _converse(self, message: Message, run: Run, asker: Asker, turns: list[Turn]) -> str | None:
        toolbox, wording = self.toolbox, partial(self.wording, run)
        withdraw = Withdraw(run, has_reminders=self.settings.reminders)
        own_tools: list[OwnTool] = [withdraw, *self._own_tools(message, run)]

        async def next_turn(exchange: list[prompt.Json]) -> tuple[prompt.Json, str]:
            own = [offer for tool in own_tools if (offer := await tool.offer())]
            asker.turns = [prompt.with_open_requests(turn, withdraw.requests) for turn in asker.turns]
            completion = await asker.ask(exchange, [*(await toolbox.offer(message) if toolbox else ()), *own])
            words = self._thinker.whole(completion.text) if completion.calls and completion.text else ""
            return self._assistant_message(completion, wording), "" if has_tool_markup(words) else words

        loop = ToolLoop(next_turn, run, self.settings.max_turns, own_tools)
        if toolbox:
            from .tools.calls import ToolCalls

            phone = self.gateway.served[message.channel].adapter.phone_of(message)
            previous = partial(self.gateway.store.view_with_retry, lambda tx: _previous_message(tx, message, turns))
            loop.add_servers(toolbox.tools, ToolCalls(message, run, wording, phone, previous))
        return await loop.converse(wording)

    def _asker(self, complete: Callable[[prompt.Json], Awaitable[Completion]], fields: prompt.Json) -> Asker:
        now = self.gateway.store.clock.read_local().now
        system = prompt.system(self.settings.system_prompt, now, self.gateway.config.settings.zone)
        return Asker(complete, self._habits, fields, system, [], "", [], {})

    def _assistant_message(self, completion: Completion, wording: Wording) -> prompt.Json:
        """Return the model's tool calls in the form that it expects back, or else its answer."""
        if not completion.calls:
            return {"role": "assistant", "content": self._reply(completion, wording)}
        if completion.ended not in (*WHOLE, "tool_calls", "tool_use"):
            raise AgentError("the model was cut off while it asked for tools, so none of those calls was made")
        message = {"role": "assistant", "content": completion.text or None, "tool_calls": completion.calls}
        return message | completion.thoughts

    async def _earlier_pictures(self, message: Message, turns: list[Turn], most: int) -> prompt.Pictures:
        recent = turns[-PICTURE_TURNS:]
        if not (self.settings.vision and most and any(turn.pictures for turn in recent)):
            return {}
        found = (await self.gateway.store.view(lambda tx: conversations.pictures_of(tx, recent)))[-most:]
        for _, item in found:
            item.bind(self.gateway.served[message.channel].download)
        return await prompt.earlier_pictures(found)

    def _fields(self, user: str, streams: bool) -> prompt.Json:
        """Return all the fields of a request except its messages and tools."""
        own = {"user": user, "stream": streams or None, "stream_options": {"include_usage": True}}
        fields = own | self.settings.extra_body | {"model": self.settings.model}
        if not fields.get("stream"):
            fields.pop("stream_options", None)
        return {name: value for name, value in fields.items() if value is not None or name not in own}

    async def complete(self, body: dict[str, Any], run: Run | None) -> Completion:
        if not (run and run.previews):
            return await self._request(body, None)
        with closing(Throttle(run)) as throttle:
            return await self._request(body, throttle)

    async def _request(self, body: dict[str, Any], throttle: Throttle | None) -> Completion:
        async def show(completion: Completion) -> None:
            if throttle:
                await throttle.preview(lambda: self._thinker.so_far(completion.text))

        if self._dialect:
            return await self._dialect.complete(body, show, is_watched=throttle is not None)
        body, key = prompt.for_chat(body), self.settings.api_key
        headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
        async with post(self.gateway.client, self.settings, self._url, body, headers, is_model=True) as response:
            if response.content_type == "text/event-stream":
                return await read_stream(response, show)
            completion = Completion()
            completion.take((await read_response(response)).json, streamed=False)
            return completion

    def _reply(self, completion: Completion, wording: Wording) -> str:
        check_finish(completion.finish)
        if completion.finish in CUT_SHORT:
            if not (text := self._thinker.cut_short(completion.text, thought_apart=completion.thought_apart)):
                raise AgentError(
                    "the model's answer was cut short, perhaps while it was still thinking; raise max_tokens, or set "
                    "`reasons: false` if this model does not think aloud"
                )
        elif not (text := completion.refusal or self._thinker.whole(completion.text)):
            raise NoText("the model answered with no text")
        return with_notices(checked_answer(text), completion.finish, completion.has_file, wording)
