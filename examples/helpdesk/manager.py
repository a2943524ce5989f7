"""The manager's chat, in a terminal: a client of the Web API that prints the bot's replies and posts what is typed."""

import asyncio
import json
import re
import sys
import threading
import uuid
from contextlib import suppress

import aiohttp

SESSION = "manager"
RETRY_AFTER = 1  # seconds
BARE_ANSWER = re.compile(r"(y|yes|ok|okay|n|no)[.!]?", re.IGNORECASE)
NEEDS_CODE = (
    "A bare yes or no decides nothing here, since another customer's request may arrive just as you type.\n"
    "Add the code that the question shows."
)


def show(text: str) -> None:
    """A question quotes a customer, whose text must not steer the terminal."""
    lines = ("".join(char if char.isprintable() else "?" for char in line) for line in text.split("\n") if line)
    print("", *(f"  | {line}" for line in lines), sep="\n", flush=True)


async def print_replies(http: aiohttp.ClientSession, url: str) -> None:
    """Runs until it is cancelled. A stream that breaks is resumed after the last reply that was shown."""
    last_id = "0"
    while True:
        with suppress(aiohttp.ClientError):
            query = {"session": SESSION, "after": last_id}
            async with http.get(f"{url}/events", params=query, read_bufsize=2**22, raise_for_status=True) as stream:
                id = last_id
                async for line in stream.content:
                    if line.startswith(b"id:"):
                        id = line[3:].decode().strip()
                    elif line.startswith(b"data:") and line.endswith(b"\n"):
                        last_id = id
                        if text := json.loads(line[5:]).get("text"):
                            show(text)
        await asyncio.sleep(RETRY_AFTER)


async def post(http: aiohttp.ClientSession, url: str, text: str) -> None:
    """Every try has the same key, so the gateway takes the line once."""
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    while True:
        with suppress(aiohttp.ClientError):
            async with http.post(url, json={"session": SESSION, "text": text}, headers=headers) as response:
                if response.status < 500:
                    return None if response.ok else show(await response.text())
        show("The gateway does not answer. Trying again…")
        await asyncio.sleep(RETRY_AFTER)


async def post_typed_lines(http: aiohttp.ClientSession, url: str) -> None:
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[str]()

    def read() -> None:
        for line in sys.stdin:
            loop.call_soon_threadsafe(lines.put_nowait, line.strip())

    threading.Thread(target=read, daemon=True).start()
    while True:
        if text := await lines.get():
            if BARE_ANSWER.fullmatch(text):
                show(NEEDS_CODE)
            else:
                await post(http, url, text)


async def chat(url: str, token: str) -> None:
    headers = {"Authorization": f"Bearer {token}"}
    async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(sock_read=30)) as http:
        await asyncio.gather(print_replies(http, url), post_typed_lines(http, url))
