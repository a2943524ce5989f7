"""Builds the messages of a request."""

import asyncio
import base64
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Any
from zoneinfo import ZoneInfo

import filetype
import msgspec
from msgspec.structs import replace

from ...ledger.inbox.conversations import NOT_KEPT
from ...model.documents import Turn
from ...model.message import Attachment
from ...support.errors import AttachmentError
from ...support.ids import derive
from ...support.logs import log

Json = dict[str, Any]
Pictures = dict[int, list[Json]]  # by their turn's record

SIGNED = "signed"  # the field of a stored turn that holds what an API other than `chat` wants back with its calls
UNSEEN = {"type": "text", "text": "[A picture of this message cannot be shown to you. Say so, if it matters.]"}

# What the model is told of an earlier call that has no result
_STATES = {
    "waiting": "Not done yet: it is waiting for approval, and will be done after a yes. Do not ask for it again. "
    "If the sender no longer wants it, call withdraw_request.",
    "stopped": "Not done: the request was withdrawn or stopped.",
    "unknown": "It is unknown whether this was done. Do not repeat it; an operator must find out.",
}


def system(prompt: str, at: float, zone: ZoneInfo | None) -> list[Json]:
    now = datetime.fromtimestamp(at, UTC).astimezone(zone)
    content = prompt.replace("{now}", f"{now:%A %Y-%m-%d %H:%M} (UTC{now:%z})")
    return [{"role": "system", "content": content}] if prompt else []


def user(text: str, pictures: list[Json]) -> Json:
    if all(one == UNSEEN for one in pictures):  # an endpoint that takes no pictures may take no parts
        text, pictures = "\n".join([text, *(one["text"] for one in pictures)]), []
    return {"role": "user", "content": [{"type": "text", "text": text}, *pictures] if pictures else text}


def history(turns: list[Turn], pictures: Pictures) -> list[Json]:
    return [
        message
        for turn in turns
        for message in (
            user(turn.said, pictures.get(turn.record_id, []) if turn.pictures else []),
            *_calls_of(turn),
            {"role": "assistant", "content": turn.answered or "[no answer]"},
        )
    ]


def _calls_of(turn: Turn) -> Iterator[Json]:
    """A turn's calls and their results, as the model made them in each of its own turns."""
    for _, group in groupby(turn.calls, lambda call: call.number.partition(".")[0]):
        calls = {derive(turn.record_id, call.number)[:9]: call for call in group}  # Mistral takes only such ids
        functions = {id: {"name": call.tool, "arguments": call.arguments} for id, call in calls.items()}
        asked = [{"id": id, "type": "function", "function": function} for id, function in functions.items()]
        yield {"role": "assistant", "content": None, "tool_calls": asked}
        for id, call in calls.items():
            yield {"role": "tool", "tool_call_id": id, "content": _STATES.get(call.state) or call.result or "[empty]"}


def with_results(turn: Json, results: list[str], earlier: list[Json]) -> list[Json]:
    """The model's calls and their results, to send back after the `earlier` ones.

    Endpoints check what comes back, so whatever the model got wrong in a call's form is put right.
    """
    used, calls = {message.get("tool_call_id") for message in earlier}, []
    for call in turn["tool_calls"]:
        used.add(id := derive(len(used))[:9] if call["id"] in used or not call["id"] else call["id"])
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        name = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"
        calls.append(
            call | {"id": id, "function": {"name": name, "arguments": arguments if is_object(arguments) else "{}"}}
        )
    told = zip(calls, results, strict=True)
    return [
        turn | {"tool_calls": calls},
        *({"role": "tool", "tool_call_id": call["id"], "content": text} for call, text in told),
    ]


def unsigned(messages: list[Json], is_foreign: Callable[[Json], bool]) -> list[Json]:
    """The messages, with each foreign turn cut down to what any model takes: its words, and calls with plain ids."""
    plain: list[Json] = []
    ids: dict[str, str] = {}
    for message in messages:
        if "tool_calls" in message and is_foreign(message):
            ids |= {call["id"]: derive(call["id"])[:9] for call in message["tool_calls"]}
            calls = [
                {"id": ids[call["id"]], "type": "function", "function": call["function"]}
                for call in message["tool_calls"]
            ]
            message = {"role": "assistant", "content": message["content"], "tool_calls": calls}
        elif message.get("tool_call_id") in ids:
            message = message | {"tool_call_id": ids[message["tool_call_id"]]}
        plain.append(message)
    return plain


def for_chat(body: Json) -> Json:
    """A request without what another API has left in this message's turns, before `api` was changed."""
    return body | {"messages": unsigned(body["messages"], lambda turn: SIGNED in turn)}


def is_object(text: str) -> bool:
    """Whether the text is one JSON object, by the strictest reading."""
    try:
        msgspec.json.decode(text, type=dict)
    except (ValueError, RecursionError):
        return False
    return True


def with_open_requests(turn: Turn, open_records: Container[int]) -> Turn:
    """A turn whose calls are waiting only if its message still has a request open."""
    if turn.record_id in open_records:
        return turn
    return replace(
        turn, calls=[replace(call, state="stopped") if call.state == "waiting" else call for call in turn.calls]
    )


def without_calls(turn: Turn) -> Turn:
    """A turn that only names its calls and their states, for an endpoint that takes no tool messages."""
    calls = ", ".join(f"{call.tool} ({call.state.replace('_', ' ')})" for call in turn.calls)
    return replace(turn, answered=f"[Tool calls: {calls}]\n\n{turn.answered}", calls=[]) if calls else turn


def safe(turn: Turn) -> Turn:
    """A turn without what an endpoint may have refused: its tools' results, and a message that got no answer."""
    return replace(without_calls(turn), said=NOT_KEPT if turn.has_failed else turn.said, has_failed=False)


async def picture(attachment: Attachment) -> Json:
    try:
        content = await attachment.read()
    except AttachmentError as error:
        log.warning("picture_left_out", reason=str(error))
        return UNSEEN
    kind = filetype.guess_mime(content) or attachment.mime_type or "image/jpeg"  # few platforms name the type
    return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{base64.b64encode(content).decode()}"}}


def is_usual_picture(part: Json) -> bool:
    """Whether every endpoint that takes pictures takes this kind."""
    return "image_url" in part and part["image_url"]["url"].startswith(("data:image/jpeg;", "data:image/png;"))


async def earlier_pictures(attachments: list[tuple[int, Attachment]]) -> Pictures:
    """Fetch the pictures of earlier turns, and leave out any that can no longer be fetched."""
    pictures: Pictures = defaultdict(list)
    fetched = await asyncio.gather(*(picture(item) for _, item in attachments))
    for (record_id, _), found in zip(attachments, fetched, strict=True):
        if found != UNSEEN:
            pictures[record_id].append(found)
    return {**pictures}
