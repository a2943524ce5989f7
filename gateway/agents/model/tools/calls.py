"""Makes the calls that a model asks for in one message: each at most once, and the risky ones after a yes."""

import json
from collections.abc import Awaitable, Callable
from functools import partial

from ....model.address import plain_id
from ....model.documents import Request, ToolCall, ToolKeys
from ....model.message import Message
from ....runtime.once import ErrorResult, LoggedAction
from ....runtime.run import Run
from ....support.errors import AgentError, AlreadyDone, NotDone
from ....support.ids import derive
from ...finish import Wording
from ...remote import Unreachable
from ..prompt import Json
from . import arguments, question, rules
from .arguments import BadCall
from .own import outcome
from .results import Result
from .schema import checked, converted
from .server import NoResult
from .toolbox import Tool

Previous = Callable[[], Awaitable[Message | None]]  # fetches the sender's previous message

# What the model is told
REFUSED = "Not done: the approver said no. Do not try again unless you are asked to."
EXPIRED = "Not done: the request for approval expired, with neither a yes nor a no."
REPEATED = "This call was already asked for in this message, and was not made again. Its outcome was:\n"
USED = "Not called: this was already done earlier for the same key, perhaps with other arguments."
IN_DOUBT = "Not called: an earlier call with the same key is under way, or an operator must find out if it happened."
OPEN = "Not called: the same call, or one with the same key, is already waiting for approval. It was not asked again."
NO_MORE = (
    "Not called: an earlier call in this message was not approved, or ended in an error that may have followed its "
    "effect. So this message can change nothing more. Tell the sender."
)
CONFIRMED = "An operator has confirmed that this was done."


class ToolCalls:
    """The tool calls of one entry.

    All that decides whether to ask, and in which words, is stored as a step, so every entry asks the same.
    """

    def __init__(
        self, message: Message, run: Run, wording: Wording, phone: str = "", previous: Previous | None = None
    ) -> None:
        self._message, self._run, self._wording, self._phone = message, run, wording, phone
        self._previous = previous
        self._outcomes: dict[str, Json] = {}  # of this message's writes, by their digest
        self._may_write = True
        self.words = ""  # what the model wrote beside this turn's calls
        self.done: list[str] = []  # the tools that have written
        self.has_told = False  # the sender has been told of an outcome
        self.foreign_keys: list[str] = []  # each tool whose key another sender had used, and in which message

    async def make(self, name: str, tool: Tool, text: str, number: str) -> str:
        """Make one call, and return what to tell the model. `number` is the call's position in this message."""
        try:
            given = arguments.read(text, tool.settings)
            if not rules.may_call(tool.settings, self._message):
                raise BadCall("this sender may not use the tool")
        except BadCall as error:
            return str(_not_called(error)["text"])
        call = ToolCall(number, name, arguments.for_history(given), "unknown")
        if tool.settings.mode == "read":
            step = f"{number} read {tool.title}"
            result = await self._run.read_named(step, partial(self._read, tool, given, step))
        else:
            result = await self._make_write(tool, given, call)
        self._note(call, result)
        return str(result["text"])

    def _note(self, call: ToolCall, result: Json) -> Json:
        self._run.note_call(ToolCall(call.number, call.tool, call.arguments, result["state"], result["text"]))
        return result

    async def _make_write(self, tool: Tool, given: Json, call: ToolCall) -> Json:
        plan = await self._run.read_named(f"{call.number} check {tool.title}", partial(self._plan, tool, given, call))
        if "outcome" in plan:
            result: Json = plan["outcome"]
        elif earlier := self._outcomes.get(plan["digest"]):
            return outcome("not_done", REPEATED + earlier["text"])
        else:
            result = await self._ask_approval(tool, plan, call) or await self._run.read_named(
                f"{call.number} result {tool.title}", partial(self._write, tool, plan, call)
            )
            self._outcomes[plan["digest"]] = result
            if "question" in plan and result["state"] == "not_done":  # the model may get no turn in which to say so
                await self._tell_sender(f"{self._wording('call_not_made')} `{tool.title}`", f"{call.number} outcome")
        self._may_write &= result["state"] != "error"
        self.done += [tool.title] if result["state"] == "done" else []
        self.foreign_keys += [f"{tool.title}, in message {result['used_by']}"] if result.get("used_by") else []
        return result

    def _complete(self, tool: Tool, given: Json, token: str) -> Json:
        return tool.completed(given, self._message, token, self._phone)

    async def _read(self, tool: Tool, given: Json, step: str) -> Json:
        try:
            complete = self._complete(tool, given, (await self._run.look_up(step)).token)
            async with tool.server.seats.taken_by(self._run.record_id):
                complete = checked(complete, await tool.schema(), tool.settings)
                return outcome("done", _told(await tool.server.call(tool.name, complete)))
        except BadCall as error:
            return _not_called(error)
        except NoResult as error:
            return outcome("not_done", f"Error: the tool gave no result ({error.detail}).")

    async def _plan(self, tool: Tool, given: Json, call: ToolCall) -> Json:
        """Check a write. Returns its `outcome` if it must not be made, or else all it takes to ask and make it."""
        try:
            action: Json = {}
            if names := tool.settings.key:  # first, since a used key needs no server
                keyed = self._complete(tool, given, "")
                action = {"key": arguments.business_key(keyed, names), "scope": "global"}
                rules.check_key(keyed, tool.settings)
                if (earlier := await self._run.look_up(tool.action, **action)).has_begun:
                    used = _used(earlier)
                    return {"outcome": used if earlier.state == "done" else outcome("not_done", IN_DOUBT)}
            schema = await tool.schema()
            if (meant := converted(given, schema)) != given:  # its key may be another
                return await self._plan(tool, meant, call)
            digest = derive(tool.title, arguments.digest(given, schema, tool.settings))
            action = action or {"key": digest, "scope": "message"}
            complete = self._complete(tool, given, (await self._run.look_up(tool.action, **action)).token)
            complete = checked(complete, schema, tool.settings)
            plan = {"arguments": complete, "digest": digest, "action": action}
            if digest in self._outcomes:
                return plan
            if not self._may_write:
                return {"outcome": outcome("not_done", NO_MORE)}
            plan |= {"terms": tool.terms, **await self._consent(call.tool, tool, complete)}
            return plan if await self._open_request(tool, plan, call) else {"outcome": outcome("not_done", OPEN)}
        except BadCall as error:
            return {"outcome": _not_called(error)}

    async def _consent(self, name: str, tool: Tool, complete: Json) -> Json:
        """The question that a call needs, with the notice to its sender, or else the rule under which it needs none."""
        settings = tool.settings
        if settings.mode != "approve":
            return {}
        if rule := rules.exemption(complete, settings):
            return {"rule": rule}
        by = rules.approvers(settings, self._message)
        text, notice = await self._question(name, tool, complete, by)
        return {"question": {"question": text, "to": settings.to, "by": by or None}, "notice": notice}

    async def _question(self, name: str, tool: Tool, complete: Json, by: list[str]) -> tuple[str, str]:
        """The question's text, and what to tell the sender if someone else is asked."""
        message, wording = self._message, self._wording
        if message.sender_ids.issuperset(map(plain_id, by)):
            return question.for_sender(tool.title, complete, message, wording), ""
        previous = await self._previous() if self._previous else None
        context = question.Context(previous, self.words, await self._has_another_request(name))
        notice = wording("awaits_approval") + (f" {wording('how_to_withdraw')}" if self._run.has_a_chat else "")
        return question.for_someone_else(tool.title, complete, message, context, wording), notice

    async def _has_another_request(self, name: str) -> bool:
        return any(request.tool == name for request in (await self._run.open_requests()).values())

    async def _tell_sender(self, text: str, key: str) -> None:
        await self._run.reply(text, key=key)

    async def _to_keep(self, result: Result) -> Json:
        """What a write's action stores besides its result's text."""
        return {}

    def _request(self, tool: Tool, plan: Json, call: ToolCall) -> Request:
        """Two requests are the same if they have the same business key, or else the same sender and arguments."""
        whose = [tool.action] if tool.settings.key else [self._message.channel, self._message.sender]
        claim = derive("request", *whose, plan["action"]["key"])
        return Request(call.number, call.tool, call.arguments, claim, plan.get("terms", tool.terms))

    async def _open_request(self, tool: Tool, plan: Json, call: ToolCall) -> bool:
        """Open the call's request, if it is one. Returns False if another message has the same one open."""
        # A keyed call that needs no question is a request too, or it would overtake one that is being decided.
        is_request = "question" in plan or tool.settings.key
        return not is_request or await self._run.open_request(self._request(tool, plan, call))

    async def _close_request(self, tool: Tool, plan: Json) -> bool:
        """End a request that was not approved. Returns True if its call was made on an earlier yes, now void."""
        await self._run.end_request()
        action = await self._run.look_up(tool.action, **plan["action"])
        return action.state == "done" and action.record_id == self._run.record_id

    async def _ask_approval(self, tool: Tool, plan: Json, call: ToolCall) -> Json | None:
        """Ask for approval if the plan has a question. Returns the outcome if the call may not be made."""
        if "question" not in plan:
            return None
        run, settings = self._run, tool.settings
        self._note(call, outcome("waiting", ""))
        if plan["notice"]:
            await self._tell_sender(plan["notice"], call.number)
        options = settings.model_dump(include={"to", "by", "timeout", "remind"}) | plan["question"]
        run.note_request(self._request(tool, plan, call))
        decision = await run.decide(**options, key=call.number)
        run.note_request(None)
        is_senders = plain_id(decision.by) in self._message.sender_ids
        if decision.approved and (settings.self_approval or not is_senders):
            return None
        result = outcome("refused", REFUSED) if decision.refused else outcome("expired", EXPIRED)
        if decision.reason and not (
            is_senders and run.has_a_chat
        ):  # the sender's own words come as a message, through any middleware
            result["text"] += f"\nTheir reason: {json.dumps(decision.reason, ensure_ascii=False)}"
        self._note(call, result)
        self._may_write = False
        if await run.read_named(f"{call.number} close {tool.title}", partial(self._close_request, tool, plan)):
            return None  # the action log has its outcome
        notice = self._wording("request_refused" if decision.refused else "request_expired")
        await self._tell_sender(f"{notice} `{tool.title}`", f"{call.number} outcome")
        self.has_told = True
        return result

    async def _write(self, tool: Tool, plan: Json, call: ToolCall) -> Json:
        if (await self._run.look_up(tool.action, **plan["action"])).has_begun:
            return await self._write_once(tool, plan, call)
        if not self._may_write:  # a retry keeps the plans that were made before its questions were asked anew
            return outcome("not_done", NO_MORE)
        async with tool.server.seats.taken_by(self._run.record_id):
            await self._begin(tool, plan, call)
            return await self._write_once(tool, plan, call)

    async def _begin(self, tool: Tool, plan: Json, call: ToolCall) -> None:
        """Make sure that the call may and can still be made, and put it in the history."""
        if plan.get("terms", tool.terms) != tool.terms:
            await self._run.close_for_other_terms()
            raise AgentError(f"the settings of {tool.title} have changed since this message called it")
        await tool.server.reach()  # a call to a server that has died would be in doubt
        keys = ToolKeys(tool.action, self._message.channel, {tool.title: tool.key_recipe})
        await self._run.begin_call(call, keys if tool.settings.key else None)

    async def _send(self, tool: Tool, complete: Json, call_id: str) -> Json:
        """The action itself. Returns what it stores."""
        try:
            result = await tool.server.call(tool.name, complete)
        except Unreachable as error:
            raise NotDone("the call was not sent to the MCP server") from error
        if result.is_error and tool.settings.errors == "not_done":
            raise _Declined(result)
        if result.is_error and tool.settings.key:
            doubt = AgentError(f"{tool.title} answered with an error, which may have followed its effect")
            doubt.detail = result.text
            raise doubt
        stored = {"call": call_id, "text": _told(result), **await self._to_keep(result)}
        return ErrorResult(stored, is_error=True) if result.is_error else stored

    async def _write_once(self, tool: Tool, plan: Json, call: ToolCall) -> Json:
        """Make the call unless the action log has it, and return its outcome."""
        run, call_id = self._run, derive(self._run.id, call.number)
        send = partial(self._send, tool, plan["arguments"], call_id)
        try:
            stored = await run.once_by_rule(tool.action, send, plan.get("rule", ""), **plan["action"])
        except _Declined as error:
            return self._note(call, outcome("not_done", _told(error.result)))
        except NotDone as error:
            self._note(call, outcome("not_done", "Not called: the tool's server could not be reached."))
            await self._open_request(tool, plan, call)  # it ended when the call began
            raise error.__cause__ or error from None
        except AlreadyDone:
            return self._note(call, _used(await run.look_up(tool.action, **plan["action"])))
        if isinstance(stored, dict) and stored.get("call") == call_id:
            return self._note(call, outcome("error" if stored.get("is_error") else "done", stored["text"]))
        if (action := await run.look_up(tool.action, **plan["action"])).record_id != run.record_id:
            return _used(action)  # by another message, since the key was checked
        return outcome("done", CONFIRMED if stored is None else f"{CONFIRMED} Its result was:\n{json.dumps(stored)}")


class _Declined(NotDone):
    """An error under `errors: not_done`. Its text stays out of the action's reason, since it may quote the request."""

    def __init__(self, result: Result) -> None:
        super().__init__("the tool answered with an error")
        self.result = result


def _used(action: LoggedAction) -> Json:
    """The outcome of a call whose key is used."""
    result = action.result  # None unless this sender may have it
    text = f"{USED} Its result was:\n{result['text']}" if isinstance(result, dict) and "text" in result else USED
    return outcome("not_done", text, used_by=action.record_id if action.is_withheld else None)


def _told(result: Result) -> str:
    return f"Error: {result.text}" if result.is_error else result.text


def _not_called(error: BadCall) -> Json:
    return outcome("not_done", f"Not called: {error}.")
