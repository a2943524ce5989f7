"""Lists an account's tools for its client, and answers that client's calls."""

import asyncio
import json
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from mcp import MCPError, types
from msgspec.structs import replace

from ...channel.channel import Channel
from ...ledger.inbox import call_outcomes, requests
from ...ledger.inbox.call_outcomes import CallOutcome
from ...model.message import Message
from ...model.outcome import Outcome
from ...store.base import Store
from ...support.errors import StoreUnavailable
from ...support.ids import derive
from ..model.prompt import Json
from ..model.tools import arguments, rules
from ..model.tools.arguments import BadCall
from ..model.tools.results import Result, text_part
from ..model.tools.schema import checked, converted, for_model
from ..model.tools.server import Listing, NoResult, Server
from ..model.tools.toolbox import Tool, Toolbox
from ..model.tools.withdraw import MOST_LISTED, Withdraw
from ..remote import Unreachable
from . import answers
from .call import kept_result

AGAIN = "again"
_AGAIN = {
    "type": "string",
    "description": "Leave this out. A repeated call is not made again, and its result gives the first call's id. "
    "Pass that id only if you mean to do the same thing a second time.",
}
_WITHDRAW = types.Tool(
    name=Withdraw.name,
    description="Withdraw one of your calls that has not begun, as while it waits for approval. It is then never made.",
    input_schema={
        "type": "object",
        "properties": {"request": {"type": "string", "description": "The call's id. Not needed if only one is open."}},
    },
)


@dataclass
class Visit:
    """One HTTP request of a client."""

    caller: Message  # only its account and its sender count
    collected: tuple[int, str] | None = None  # the call whose outcome it gets, and its session


class ServedTools:
    def __init__(self, toolbox: Toolbox, channel: Channel, store: Store) -> None:
        self._toolbox, self._host, self._store = toolbox, channel.adapter.host, store
        self._wait: float = channel.adapter.settings.wait
        self._under_way: set[str] = set()  # the keys of the calls that this process is making

    @contextmanager
    def making(self, message: Message) -> Iterator[None]:
        """A call has no outcome while it is being made, so its clients need not look for one after each commit."""
        self._under_way.add(message.key)
        try:
            yield
        finally:
            self._under_way.discard(message.key)

    async def _listing(self, server: Server) -> Listing | None:
        if await server.last_listing() is None:  # a client lists only once, and no worker waits here
            await asyncio.wait([server.checking()], timeout=self._wait)
        return await server.last_listing()

    async def listed(self, caller: Message) -> list[types.Tool]:
        servers = self._toolbox.servers
        listings = dict(zip(servers, await asyncio.gather(*map(self._listing, servers)), strict=True))
        usable = {name: tool for name, tool in self._toolbox.tools.items() if rules.may_call(tool.settings, caller)}
        listed = [
            _described(name, tool, listing)
            for name, tool in usable.items()
            if (listing := listings[tool.server]) is None or not tool.problem(listing)
        ]
        return [*listed, _WITHDRAW] if any(tool.settings.mode == "approve" for tool in usable.values()) else listed

    async def call(self, visit: Visit, name: str, given: Json) -> types.CallToolResult:
        tool = self._toolbox.tools.get(name)
        try:
            if tool and rules.may_call(tool.settings, visit.caller):
                return await self._call(visit, name, tool, given)
            if name == Withdraw.name:
                return await self._withdraw(visit.caller, given)
        except BadCall as error:
            return answers.refusal(f"Not called: {error}.")
        except NoResult as error:
            return answers.refusal(f"The tool gave no result ({error.detail}).")
        except (Unreachable, StoreUnavailable) as error:
            return answers.refusal(f"No outcome now: {error}. {answers.CALL_AGAIN}")
        raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {name[:128]}")

    async def _call(self, visit: Visit, name: str, tool: Tool, given: Json) -> types.CallToolResult:
        deadline = time.monotonic() + self._wait
        if (listing := await self._listing(tool.server)) is None:
            raise Unreachable(f"the MCP server {tool.server.name} cannot be reached")
        if problem := tool.problem(listing):
            raise BadCall(problem)
        schema = listing[tool.name].input_schema
        again = given.pop(AGAIN, None) if _takes_again(tool, schema) else None
        given = converted(arguments.read(json.dumps(given, ensure_ascii=False), tool.settings), schema)
        complete = checked(tool.completed(given, visit.caller, secrets.token_hex(16)), schema, tool.settings)
        if tool.settings.mode == "read":
            await tool.server.listing()
            return answers.passed_on(await tool.server.call(tool.name, complete))
        rules.check_key(complete, tool.settings)
        digest = derive(tool.title, arguments.digest(_without_defaults(given, schema), {}, tool.settings))
        message = _as_message(visit.caller, name, given, digest, str(again or ""))
        if again:
            await self._check_again(message, str(again))
        else:
            id = await self._store.view(partial(call_outcomes.id_to_join, message=message))
            message = replace(message, id=id, key="")  # the key is derived anew
        with self._store.signals.watch(message.session) as wakeup:
            ((_, admitted),) = await self._host.admit(message)
            while (left := deadline - time.monotonic()) > 0 and not self._host.closing:
                if message.key not in self._under_way and not (outcome := await self._outcome(message)).is_open:
                    break
                await wakeup.wait(min(left, self._store.poll))
            else:
                outcome = await self._outcome(message)
        if not outcome.is_open:
            visit.collected = outcome.id, message.session
        takes_again = _takes_again(tool, schema) and not (tool.settings.key and outcome.state == "done")
        whole = await kept_result(self._store, outcome.kept)
        return answers.of_a_write(outcome, whole, is_repeat=admitted is Outcome.DUPLICATE, takes_again=takes_again)

    async def _outcome(self, message: Message) -> CallOutcome:
        return await self._store.view(partial(call_outcomes.under_key, key=message.key))

    async def _check_again(self, message: Message, again: str) -> None:
        """A model may make up a value, and a new one for each retry. So only the latest equal call's id will do."""
        if problem := await self._store.view(partial(call_outcomes.why_not_again, message=message, again=again)):
            raise BadCall(problem)

    async def _withdraw(self, caller: Message, given: Json) -> types.CallToolResult:
        if given.keys() - {"request"}:  # an id under another name must not withdraw whichever call is open
            raise BadCall("its only argument is `request`")
        named = str(given.get("request") or "")
        done, left = await self._store.write(requests.withdraw_call, caller, _number(named) if named else None)
        if done:
            return answers.passed_on(
                Result([text_part(f"Withdrawn, so it will not be done: call {done}")], None, False)
            )
        if named or not left:
            advice = "You have no such call that has yet to begin."
        else:
            advice = f"Give one of these ids as `request`: {', '.join(map(str, left[-MOST_LISTED:]))}"
        return answers.refusal(f"Nothing was withdrawn. {advice}")

    async def note_collected(self, visit: Visit) -> None:
        if visit.collected:
            id, session = visit.collected
            await self._store.transact(partial(call_outcomes.note_collected, id=id), session)


def _number(text: str) -> int:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else 0


def _takes_again(tool: Tool, schema: Json) -> bool:
    return tool.settings.mode != "read" and AGAIN not in schema.get("properties", {})


def _without_defaults(given: Json, schema: Json) -> Json:
    """The arguments that make a call what it is. Defaults do not, since a server may add one between two retries."""
    properties = schema.get("properties", {}).items()
    defaults = {name: rules["default"] for name, rules in properties if isinstance(rules, dict) and "default" in rules}

    def is_default(name: str, value: Any) -> bool:  # in Python, true equals 1
        return name in defaults and (value, type(value) is bool) == (defaults[name], type(defaults[name]) is bool)

    return {name: value for name, value in given.items() if not is_default(name, value)}


def _as_message(caller: Message, name: str, given: Json, digest: str, again: str) -> Message:
    """Equal calls of one sender share a session, and no others do. So different calls run side by side."""
    text = json.dumps(given, ensure_ascii=False)
    return Message(
        provider=caller.provider,
        account_id=caller.account_id,
        session_key=f"{name}-{derive(caller.sender, digest)}",
        id=derive(digest, again) if again else digest,
        sender=caller.sender,
        text=f"{name} {arguments.for_history(given)}",
        raw={"tool": name, "arguments": text},
        from_program=True,
    )


def _described(name: str, tool: Tool, listing: Listing | None) -> types.Tool:
    is_read = tool.settings.mode == "read"
    own: dict[str, Any] = {"name": name, "annotations": types.ToolAnnotations(read_only_hint=is_read)}
    if listing is None:
        description = "Its server has not answered yet, so its arguments are not known. List the tools again later."
        return types.Tool(**own, description=description, input_schema={"type": "object"})
    described = listing[tool.name]
    schema = for_model(described.input_schema, tool.settings)
    if _takes_again(tool, described.input_schema):
        schema["properties"][AGAIN] = _AGAIN
    # A client would refuse "not done yet" for not fitting an output schema, so a write has none.
    has_output = is_read and (described.output_schema or {}).get("type") == "object"
    own |= {"title": described.title, "description": described.description or ""}
    return types.Tool(**own, input_schema=schema, output_schema=described.output_schema if has_output else None)
