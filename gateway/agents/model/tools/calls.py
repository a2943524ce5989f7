"""Makes the calls that a model asks for in one message: each at most once, and the risky ones after a yes."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from ....model.address import Address, plain_id
from ....model.message import Message
from ....runtime.run import Run
from ....support.errors import AgentError, AlreadyDone, NotDone
from ....support.ids import derive
from ...remote import Unreachable
from ..prompt import Json
from . import arguments
from .arguments import BadCall
from .server import NoResult, Result
from .toolbox import Tool

# What the model is told
REFUSED = "Not done: the approver said no. Do not try again unless you are asked to."
EXPIRED = "Not done: the request for approval ended with neither a yes nor a no."
REPEATED = "This call was already asked for in this message, and was not made again. Its outcome was:\n"
USED = "Not called: this was already done earlier for the same key, perhaps with other arguments."
IN_DOUBT = "Not called: an earlier call with the same key is under way, or an operator must find out if it happened."
CONFIRMED = "An operator has confirmed that this was done."


class Calls:
    """The tool calls of one entry.

    All that decides whether to ask is stored as a step, so every entry asks the same.
    """

    def __init__(self, message: Message, run: Run, wording: Callable[[str], str]) -> None:
        self._message, self._run, self._wording = message, run, wording
        self._outcomes: dict[str, str] = {}  # of this message's writes, by their digest

    async def make(self, tool: Tool, text: str, number: str) -> str:
        """Make one call, and return what to tell the model. `number` is the call's position in this message."""
        try:
            given = arguments.read(text, tool.settings)
        except BadCall as error:
            return _not_called(error)
        if tool.settings.mode == "read":
            name = f"{number} read {tool.title}"
            return str(await self._run.read_named(name, partial(self._read, tool, given, name)))
        plan = await self._run.read_named(f"{number} check {tool.title}", partial(self._plan, tool, given))
        if "outcome" in plan:
            return str(plan["outcome"])
        if plan["digest"] in self._outcomes:
            return REPEATED + self._outcomes[plan["digest"]]
        outcome: str = await self._ask_approval(tool, plan["arguments"], number) or await self._run.read_named(
            f"{number} result {tool.title}", partial(self._write, tool, plan, number)
        )
        self._outcomes[plan["digest"]] = outcome
        return outcome

    def _complete(self, tool: Tool, given: Json, token: str) -> Json:
        if not self._message.sender and "{sender}" in str(tool.settings.set):  # a tool may read "" as anyone
            raise BadCall("this tool acts as the sender, and the message names none")
        placeholders = {"sender": self._message.sender, "address": self._message.address, "token": token}
        return {**given, **arguments.fill(tool.settings.set, placeholders)}

    async def _read(self, tool: Tool, given: Json, name: str) -> str:
        try:
            complete = self._complete(tool, given, (await self._run.look_up(name)).token)
            arguments.check(complete, await tool.schema(), tool.settings)
            return _told(await tool.server.call(tool.name, complete))
        except BadCall as error:
            return _not_called(error)
        except NoResult as error:
            return f"Error: the tool gave no result ({error.detail})."

    async def _plan(self, tool: Tool, given: Json) -> Json:
        """Check a write.

        Returns its `outcome` if it must not be made, or else its `arguments`, `digest` and `action`.
        """
        try:
            action: Json = {}
            if names := tool.settings.key:  # first, since a used key needs no server
                action = {"key": arguments.business_key(self._complete(tool, given, ""), names), "scope": "global"}
                earlier = await self._run.look_up(tool.title, **action)
                if earlier.has_begun:
                    return {"outcome": _used(earlier.result) if earlier.state == "done" else IN_DOUBT}
            schema = await tool.schema()
            digest = derive(tool.title, arguments.digest(given, schema, tool.settings))
            action = action or {"key": digest, "scope": "message"}
            complete = self._complete(tool, given, (await self._run.look_up(tool.title, **action)).token)
            arguments.check(complete, schema, tool.settings)
            return {"arguments": complete, "digest": digest, "action": action}
        except BadCall as error:
            return {"outcome": _not_called(error)}

    async def _ask_approval(self, tool: Tool, complete: Json, number: str) -> str:
        """Ask for approval if the tool needs it. Returns why the call may not be made, or an empty text if it may."""
        settings, message = tool.settings, self._message
        if settings.mode != "approve":
            return ""
        approvers = settings.by or ([Address.parse(settings.to).id] if settings.to else [])
        if not message.sender_ids.issuperset(map(plain_id, approvers)):
            await self._run.reply(self._wording("awaits_approval"), key=number)
        lines = [f"{arguments.shown(name)}: {arguments.shown(value)}" for name, value in complete.items()]
        asker = arguments.shown(f"{message.channel}:user:{message.sender}")[1:-1]
        paragraphs = [
            f"{self._wording('tool')} `{tool.title}`",
            *(["\n".join(["```", *lines, "```"])] if lines else []),
            f"{self._wording('asked_by')} `{asker}`",
        ]
        options = settings.model_dump(include={"to", "by", "timeout", "remind"})
        decision = await self._run.decide("\n\n".join(paragraphs), key=number, **options)
        return "" if decision.approved else EXPIRED if decision.expired else REFUSED

    async def _write(self, tool: Tool, plan: Json, number: str) -> str:
        run, call_id = self._run, derive(self._run.id, number)

        async def send() -> Json:
            try:
                result = await tool.server.call(tool.name, plan["arguments"])
            except Unreachable as error:
                raise NotDone("the call was not sent to the MCP server") from error
            if result.is_error and tool.settings.errors == "not_done":
                raise _Declined(result)
            if result.is_error and tool.settings.key:
                doubt = AgentError(f"{tool.title} answered with an error, which may have followed its effect")
                doubt.detail = result.text
                raise doubt
            return {"call": call_id, "text": _told(result)}

        if not (await run.look_up(tool.title, **plan["action"])).has_begun:
            await tool.server.reach()  # a call to a server that has died would be in doubt
        try:
            stored = await run.once(tool.title, send, **plan["action"])
        except _Declined as error:
            return _told(error.result)
        except NotDone as error:
            raise error.__cause__ or error from None
        except AlreadyDone:
            return USED
        if isinstance(stored, dict) and stored.get("call") == call_id:
            return str(stored["text"])
        if (await run.look_up(tool.title, **plan["action"])).record_id != run.record_id:
            return _used(stored)  # by another message, since the key was checked
        return CONFIRMED if stored is None else f"{CONFIRMED} Its result was:\n{json.dumps(stored)}"


class _Declined(NotDone):
    """An error under `errors: not_done`. Its text stays out of the action's reason, since it may quote the request."""

    def __init__(self, result: Result) -> None:
        super().__init__("the tool answered with an error")
        self.result = result


def _used(result: Any) -> str:
    """What the model is told of a key that is used. `result` is None unless this sender may have it."""
    return f"{USED} Its result was:\n{result['text']}" if isinstance(result, dict) and "text" in result else USED


def _told(result: Result) -> str:
    return f"Error: {result.text}" if result.is_error else result.text


def _not_called(error: BadCall) -> str:
    return f"Not called: {error}."
