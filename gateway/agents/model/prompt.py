"""Builds the messages of a request."""

import asyncio
import base64
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from typing import Any
from zoneinfo import ZoneInfo

import filetype
from msgspec.structs import replace

from ...ledger.inbox.conversations import NOT_KEPT
from ...model.documents import Turn
from ...model.message import Attachment
from ...support.errors import AttachmentError
from ...support.ids import derive

Json = dict[str, Any]
Pictures = dict[int, list[Json]]  # by their turn's record

# What the model is told of an earlier call that has no result
_STATES = {
    "waiting": "Not done yet: it is waiting for approval, and will be done after a yes. Do not ask for it again. "
    "If the sender no longer wants it, call withdraw_request.",
    "stopped": "Not done: the request was withdrawn or stopped.",
    "unknown": "It is unknown whether this was done. Do not repeat it; an operator must find out.",
}


def system(prompt: str, timezone: str | None) -> list[Json]:
    now = datetime.now(UTC).astimezone(ZoneInfo(timezone) if timezone else None)
    content = prompt.replace("{now}", f"{now:%A %Y-%m-%d %H:%M} (UTC{now:%z})")
    return [{"role": "system", "content": content}] if prompt else []


def user(text: str, pictures: list[Json]) -> Json:
    return {"role": "user", "content": [{"type": "text", "text": text}, *pictures] if pictures else text}


def history(turns: list[Turn], pictures: Pictures) -> list[Json]:
    return [
        message
        for turn in turns
        for message in (
            user(turn.said, pictures.get(turn.record_id, []) if turn.pictures else []),
            *_calls_of(turn),
            {"role": "assistant", "content": turn.answered},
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
    content = await attachment.read()
    kind = attachment.mime_type or filetype.guess_mime(content) or "image/jpeg"  # few platforms name the type
    return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{base64.b64encode(content).decode()}"}}


async def earlier_pictures(attachments: list[tuple[int, Attachment]]) -> Pictures:
    """Fetch the pictures of earlier turns, and leave out any that can no longer be fetched."""

    async def fetch(attachment: Attachment) -> list[Json]:
        with suppress(AttachmentError):
            return [await picture(attachment)]
        return []

    pictures: Pictures = defaultdict(list)
    fetched = await asyncio.gather(*(fetch(item) for _, item in attachments))
    for (record_id, _), found in zip(attachments, fetched, strict=True):
        pictures[record_id] += found
    return {record_id: found for record_id, found in pictures.items() if found}
