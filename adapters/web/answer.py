"""The response to a posted message."""

import time
from typing import Any

import msgspec
from aiohttp import web

from gateway import Host, Message, Outcome, Progress, StoreUnavailable, problem

from . import files


def _is_at_rest(progress: Progress) -> bool:
    return progress.state not in ("queued", "running") and not progress.sending


def _fingerprint(message: Message) -> bytes:
    """A canonical form of the posted body, in which spacing and the order of fields make no difference."""
    return msgspec.json.encode(message.raw | {"sender": message.sender}, order="sorted")


async def answer(host: Host, message: Message, outcome: Outcome, wait: float | None = None) -> web.Response:
    if outcome is Outcome.DENIED:
        return web.json_response({"key": message.key, "state": "ignored", "replies": []}, status=202)
    deadline = time.monotonic() + (wait or 0)

    def may_wait() -> bool:
        return not host.closing and time.monotonic() < deadline

    with host.sessions.watch(message.session) as wakeup:
        while True:
            progress = await host.sessions.progress(message.key)
            if progress is None:
                raise StoreUnavailable("the record has just been deleted")
            is_erased = not (progress.message.text or progress.message.attachments)
            if (
                outcome is Outcome.DUPLICATE
                and not is_erased
                and _fingerprint(progress.message) != _fingerprint(message)
            ):
                return problem(422, "this Idempotency-Key was used for another message in this session")
            if _is_at_rest(progress) or not may_wait():
                break
            while True:
                await wakeup.wait(min(1, deadline - time.monotonic()))  # an operator's command line announces nothing
                if not (may_wait() and await host.sessions.is_under_way(message.key)):
                    break
    body: dict[str, Any] = {
        "key": message.key,
        "state": progress.state,
        "replies": [reply.text for reply in progress.replies if not reply.file],
    }
    if sent := [reply for reply in progress.replies if reply.file]:
        body["files"] = [files.for_api(host, message.session_key, reply) for reply in sent]
    for reply in progress.replies if progress.state == "waiting" else ():
        if reply.choices and reply.question == progress.replies[-1].question:  # a repeat of it may lack buttons
            body["choices"] = [{"id": choice.id, "label": choice.label} for choice in reply.choices]
    if progress.sending and progress.state not in ("queued", "running"):
        body["state"] = "running"  # a client that polls until it is finished must then have every reply
    body |= {"seq": progress.seq, "duplicates": progress.duplicates}
    if progress.owner.startswith(f"{message.session}|"):  # another chat's key names its sender
        body["owner"] = progress.owner
    finished = _is_at_rest(progress) and progress.state != "waiting"
    headers = {"Idempotent-Replayed": "true"} if outcome is Outcome.DUPLICATE else None
    return web.json_response(body, status=200 if wait is not None and finished else 202, headers=headers)
