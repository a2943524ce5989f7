"""The `openai` agent."""

import re
from collections.abc import Container
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator
from yarl import URL

from ...channel.channel import locate
from ...channel.client import read_response
from ...config.fields import HttpUrl, Secret, Word, off_is_zero
from ...config.source import typed
from ...ledger.inbox import conversations
from ...ledger.inbox.conversations import NOT_KEPT
from ...ledger.inbox.turns import GOES_ON
from ...model.documents import ToolKeys, Turn
from ...model.message import Message, as_prompt
from ...runtime.run import Run
from ...support.errors import AgentError, Jammed
from ...support.ids import derive
from ..base import Agent, ToolReport
from ..finish import CUT_SHORT, WHOLE, NoText, check_finish
from ..remote import BadRequest, RemoteSettings, TooLong, post
from ..thoughts import Thinker, Throttle
from ..tool_markup import checked_answer, has_tool_markup
from . import prompt
from .completions import Completion, read_stream
from .tools.settings import Name, ServerSettings

if TYPE_CHECKING:
    from .tools.toolbox import Toolbox

MAX_PICTURES = 8  # in one request
EARLIER_PICTURES = 4
PICTURE_TURNS = 5
_NO_USER_FIELD = re.compile(r'"loc":\["body","user"\]')
_FILTERED = re.compile(r"content[_ ]?(filter|policy|exists risk)|data_?inspection|moderation|^1301\b", re.IGNORECASE)


class OpenAISettings(RemoteSettings):
    base_url: HttpUrl = "https://api.openai.com/v1"
    model: Word
    api_key: Secret | None = None
    system_prompt: str = ""
    history: Annotated[NonNegativeInt, BeforeValidator(off_is_zero)] = 20
    max_turns: Annotated[int, Field(ge=1, le=500)] = 25  # of the model, for one message
    vision: bool = False
    reasons: bool = True  # the model may think aloud, so an unfinished text may be thoughts
    extra_body: Annotated[dict[str, Any], BeforeValidator(typed)] = {}
    mcp: dict[Name, ServerSettings] = {}

    @model_validator(mode="before")
    @classmethod
    def _defaults_with_tools(cls, given: Any) -> Any:
        """Resume and retry by default with `mcp`. That is safe because every side effect is then an action."""
        if isinstance(given, dict) and given.get("mcp"):
            return {"on_crash": "resume", "retry_on": [429, *range(500, 600)], **given}
        return given


def _said_before(message: Message, turns: list[Turn]) -> str:
    """The sender's previous message, if the conversation's latest turn is theirs."""
    is_theirs = message.sender and turns and turns[-1].by == message.sender
    return turns[-1].said if is_theirs and turns[-1].said not in (GOES_ON, NOT_KEPT) else ""


class OpenAI(Agent[OpenAISettings]):
    """Any endpoint that speaks OpenAI's chat completions."""

    Settings = OpenAISettings
    has_commands = True
    _toolbox: "Toolbox | None" = None

    async def open(self, resources: AsyncExitStack) -> None:
        base = URL(self.settings.base_url)
        path = f"{base.path.rstrip('/').removesuffix('/chat/completions')}/chat/completions"
        self._url = str(base.with_path(path, keep_query=True))
        self._thinker = Thinker(reasons=self.settings.reasons)
        self._takes_user = True
        if self.settings.mcp:
            self._toolbox = self._load_toolbox()
            resources.push_async_callback(self._toolbox.close)

    def _load_toolbox(self) -> "Toolbox":
        config, place = self.gateway.config, (*self.place, "mcp")
        try:
            from .tools.toolbox import Toolbox
        except ImportError:
            raise config.error(place, 'needs the MCP SDK; pip install "once-gateway[mcp]"') from None
        try:
            toolbox = Toolbox(self.settings.mcp, config.folder)
            for tool in toolbox.tools.values():
                if tool.settings.to:
                    place = (*self.place, "mcp", tool.server.name, "tools", tool.name, "to")
                    locate(self.gateway.served, tool.settings.to)
        except ValueError as error:
            raise config.error(place, str(error)) from None
        return toolbox

    async def keep_up(self) -> None:
        for server in self._toolbox.servers if self._toolbox else ():
            server.checking()  # so that the first message need not wait for it to start

    def tool_terms(self) -> dict[str, str]:
        return {name: tool.terms for name, tool in self._toolbox.tools.items()} if self._toolbox else {}

    async def check_keys(self, accounts: Container[str]) -> list[str]:
        if self._toolbox is None:
            return []
        from .tools import used_keys

        tools = self._toolbox.tools.values()
        actions = {tool.action for tool in tools}
        used = [one async for one in self.gateway.store.every(ToolKeys) if one.channel in accounts or one.id in actions]
        try:
            return [*used_keys.warnings(used, tools)]
        except used_keys.KeysFreed as error:
            place = (*self.place, "mcp", error.tool.server.name, "tools", error.tool.name)
            raise self.gateway.config.error(place, str(error)) from None

    async def check_tools(self) -> list[ToolReport]:
        return await self._toolbox.report() if self._toolbox else []

    async def handle(self, message: Message, run: Run) -> str | None:
        settings, past = self.settings, await run.past()
        turns = past.turns[-settings.history :] if settings.history else []
        images = [item for item in message.attachments if settings.vision and item.kind == "image"][:MAX_PICTURES]
        latest = [prompt.user(as_prompt(message), [await prompt.picture(item) for item in images])]
        pictures = await self._earlier_pictures(message, turns, min(EARLIER_PICTURES, MAX_PICTURES - len(images)))
        fields = self._fields(message, run, past.fresh_start)
        if (toolbox := self._toolbox) is None:
            return self._reply(await self._ask(fields, turns, pictures, latest, run), run)

        from .tools import withdraw
        from .tools.calls import Calls
        from .tools.loop import ToolLoop

        async def next_turn(exchange: list[prompt.Json]) -> tuple[prompt.Json, str]:
            requests = await run.open_requests()
            offered = [*await toolbox.offer(message), *withdraw.offer(requests)]
            known = [prompt.with_open_requests(turn, requests) for turn in turns]
            tools = {"tools": offered} if offered else {}
            completion = await self._ask(fields | tools, known, pictures, [*latest, *exchange], run)
            words = self._thinker.whole(completion.text) if completion.calls and completion.text else ""
            return self._assistant_message(completion, run), "" if has_tool_markup(words) else words

        wording, phone = partial(self.wording, run), self.gateway.served[message.channel].adapter.phone_of(message)
        calls = Calls(message, run, wording, phone, _said_before(message, past.turns))
        return await ToolLoop(next_turn, toolbox, calls, run, settings.max_turns).converse(wording)

    def _assistant_message(self, completion: Completion, run: Run) -> prompt.Json:
        """Return the model's tool calls in the form that it expects back, or else its answer."""
        if not completion.calls:
            return {"role": "assistant", "content": self._reply(completion, run)}
        if completion.ended not in (*WHOLE, "tool_calls", "tool_use"):
            raise AgentError("the model was cut off while it asked for tools, so none of those calls was made")
        reasoning = {"reasoning_content": completion.reasoning} if completion.reasoning else {}
        return {"role": "assistant", "content": completion.text or None, "tool_calls": completion.calls, **reasoning}

    async def _earlier_pictures(self, message: Message, turns: list[Turn], most: int) -> prompt.Pictures:
        recent = turns[-PICTURE_TURNS:]
        if not (self.settings.vision and most and any(turn.pictures for turn in recent)):
            return {}
        found = (await self.gateway.store.view(lambda tx: conversations.pictures_of(tx, recent)))[-most:]
        for _, item in found:
            item.bind(self.gateway.served[message.channel].download)
        return await prompt.earlier_pictures(found)

    def _fields(self, message: Message, run: Run, fresh_start: int) -> prompt.Json:
        """Return all the fields of a request except its messages."""
        member = message.sender if message.group and self.settings.group_history == "each" else ""
        user = derive(message.session, *filter(None, [message.thread, member, str(fresh_start or "")]))
        own = {"user": user, **({"stream": True} if run.previews else {})}
        fields = own | self.settings.extra_body | {"model": self.settings.model}
        return {name: value for name, value in fields.items() if value is not None or name not in own}

    def _request(self, fields: prompt.Json, messages: list[prompt.Json]) -> prompt.Json:
        system = prompt.system(self.settings.system_prompt, self.gateway.config.settings.timezone)
        known = {name: value for name, value in fields.items() if name != "user" or self._takes_user}
        return known | {"messages": [*system, *messages]}

    async def _ask(
        self, fields: prompt.Json, turns: list[Turn], pictures: prompt.Pictures, latest: list[prompt.Json], run: Run
    ) -> Completion:
        """Get one completion.

        A rejected request is sent again without `user`, old pictures, old turns, or the parts of the history that it
        has not accepted before, if that may help.
        """
        turns = turns if "tools" in fields else [*map(prompt.without_calls, turns)]
        while True:
            body = self._request(fields, [*prompt.history(turns, pictures), *latest])
            try:
                return await self.complete(body, run)
            except BadRequest as error:
                if "user" in body and _NO_USER_FIELD.search(error.detail):
                    self._takes_user = False
                elif pictures:
                    pictures = {}
                elif turns and isinstance(error, TooLong):
                    turns = turns[len(turns) - len(turns) // 2 :]
                elif any(turn.calls or turn.has_failed for turn in turns):
                    turns = [*map(prompt.safe, turns)]
                elif turns and _FILTERED.search(error.detail):
                    jammed = Jammed(str(error))
                    jammed.detail = error.detail
                    raise jammed from None
                else:
                    raise

    async def complete(self, body: dict[str, Any], run: Run) -> Completion:
        key, throttle = self.settings.api_key, Throttle()

        async def show(completion: Completion) -> None:
            if text := run.previews and throttle.read(lambda: self._thinker.so_far(completion.text)):
                await run.preview(text)

        headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
        async with post(self.gateway.client, self.settings, self._url, body, headers, shortens=True) as response:
            if response.content_type == "text/event-stream":
                return await read_stream(response, show)
            completion = Completion()
            completion.take((await read_response(response)).json, streamed=False)
            return completion

    def _reply(self, completion: Completion, run: Run) -> str:
        check_finish(completion.finish)
        if completion.finish in CUT_SHORT:
            if text := self._thinker.cut_short(completion.text, thought_apart=completion.thought_apart):
                return f"{checked_answer(text)}\n\n{self.wording(run, 'cut_short')}"
            raise AgentError(
                "the model's answer was cut short, perhaps while it was still thinking; raise max_tokens, or set "
                "`reasons: false` if this model does not think aloud"
            )
        if reply := completion.refusal or self._thinker.whole(completion.text):
            return checked_answer(reply)
        raise NoText("the model answered with no text")
