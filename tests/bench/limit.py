"""The most that a durable gateway on aiohttp and SQLite can do: the commits that the promise needs, and nothing else.

The first stores the message before its ack. The second stores the handler's result before the reply leaves. The third
stores that the reply has left. Whatever arrives during one commit shares the next.
"""

import asyncio
import json
import os
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from aiohttp import ClientSession, web

from gateway.store.batch import Batcher

from .handler import count
from .load import NUMBER, PATH
from .peers import serve_aiohttp, verified

PLATFORM = os.environ.get("BENCH_PLATFORM")
db = sqlite3.connect("limit.db", check_same_thread=False)
db.executescript("""PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    CREATE TABLE messages (key TEXT UNIQUE, state TEXT, body TEXT)""")
thread, tasks, client = ThreadPoolExecutor(1), set(), cache(ClientSession)


def commit(statements):
    with db:
        return [db.execute(*statement).rowcount for statement in statements]


write = Batcher(lambda batch: asyncio.get_running_loop().run_in_executor(thread, commit, batch)).submit


def set_state(key, state):
    return write(("UPDATE messages SET state = ? WHERE key = ?", (state, key)))


async def handle(key, message):
    if PLATFORM:
        await set_state(key, "sending")
        async with client().post(PLATFORM, json={"to": message["from"], "text": {"body": "A short reply."}}) as sent:
            await sent.json()
    else:
        count()
    await set_state(key, "done")


async def webhook(request):
    if (messages := verified(request, await request.read())) is None:
        return web.Response(status=401)
    for message in messages:
        key = f"whatsapp|{NUMBER}|{message['from']}|{message['id']}"
        if await write(("INSERT OR IGNORE INTO messages VALUES (?, 'running', ?)", (key, json.dumps(message)))):
            tasks.add(task := asyncio.create_task(handle(key, message)))
            task.add_done_callback(tasks.remove)
    return web.Response()


if __name__ == "__main__":
    serve_aiohttp(int(sys.argv[1]), PATH, webhook)
