"""Earlier releases, from this repository's history, and the stores that they have written."""

import asyncio
import io
import json
import os
import signal
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import asynccontextmanager
from pathlib import Path

import redis

from gateway.config.schema import StoreSettings
from gateway.ledger.tx import Rules, origin_of
from gateway.store.factory import make_store

from . import child, crashes
from .process import command

AGENT = Path(__file__).with_name("upgrade_agent.py")
GRAPH = Path(__file__).with_name("upgrade_graph.py")
FROZEN = Path(__file__).parents[1] / "gateway" / "store" / "migrations"
COMMITS = {1: "f6929c1", 2: "0c5176e", 3: "c5c44be"}  # for each stored format


def unpack_release(format, folder):
    """Raises `CalledProcessError` in a clone without that commit."""
    command = ["git", "archive", COMMITS[format], "gateway", "adapters"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder)


def stored(name):
    return (FROZEN / name).read_text("utf-8")


def restore(server, format, request=None):
    """Fill the server's empty store from the files of that format."""
    if "redis" in server.config:
        with redis.from_url(server.config["store"]) as client:
            for name, key, *values in map(json.loads, stored(f"format_{format}.jsonl").splitlines()):
                client.execute_command(name, f"{{{server.config['redis']['prefix']}}}:{key}", *values)
    elif "postgres" in server.config:
        postgres = request.getfixturevalue("shared_postgres")
        postgres.sql(stored(f"format_{format}.postgres.sql"))
        postgres.sql(f"ALTER SCHEMA frozen RENAME TO {server.config['postgres']['schema']}")
    else:
        db = sqlite3.connect(server.folder / "gateway.db")
        db.executescript(stored(f"format_{format}.sql"))
        db.close()


def kill(process):
    process.send_signal(signal.SIGKILL)
    process.wait()


@asynccontextmanager
async def opened(server):
    """The server's store, in whichever format it has."""
    store = make_store(StoreSettings(**server.store), server.folder, Rules())
    try:
        await store.open(serve=False)
        yield store
    finally:
        await store.close()


async def migrate_with_kills(server):
    """Migrate in small batches, and kill the process before and after each write. Returns how often it was killed."""

    async def progress():
        async with opened(server) as store:
            return await store.stored_format(), (await store.view(origin_of)).migration

    small = [(child.patch, f"gateway.store.{name}", "SCAN_BATCH", 50) for name in ("base", "redis.store")]
    kills, point, reached = 0, 0, await progress()
    while True:
        setup = [*small, (crashes.die_at_write, point)]
        result = await command(server.folder, "messages", "list", "-c", server.path, env=server.env, setup=setup)
        if result.code >= 0:
            assert result.code == 0, result.err
            return kills
        before, reached = reached, await progress()
        kills, point = kills + 1, point + 1 if reached == before else 0


# Run by 0.3.0. It dies in the middle of a stage, or after it if the stage is a single batch.
_HALFWAY = """
import os, signal, sys
from gateway.store import base
base.SCAN_BATCH = 20
from gateway.cli import main
from gateway.store.migrations import format2
convert = format2._convert_batch

async def convert_or_die(tx, place, *batch):
    if place[0] > int(sys.argv[1]) or (place[0] == int(sys.argv[1]) and place[1] != base.START):
        os.kill(os.getpid(), signal.SIGKILL)
    await convert(tx, place, *batch)

format2._convert_batch = convert_or_die
main(["messages", "list", "-c", sys.argv[2]])
"""


async def leave_halfway(release, server, stage):
    """Have the release of format 3 begin to migrate a store of format 2, and die."""
    await run_release(release, server, "-c", _HALFWAY, str(stage), server.path, code=-signal.SIGKILL)


async def run_release(release, server, *args, code=0):
    """Run Python in the folder of a release, to its end."""
    process = await asyncio.create_subprocess_exec(sys.executable, *args, cwd=release, env=os.environ | server.env)
    assert await process.wait() == code
