"""Where `make interop` installs the programs of requirements.txt and package.json."""

import asyncio
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "build/interop"


def installed(name):
    for path in (FOLDER / "python/bin" / name, FOLDER / "node_modules/.bin" / name):
        if path.exists():
            return str(path)
    raise FileNotFoundError(f"{name} is not in {FOLDER}; run `make interop`")


def node_script(name):
    """The command that runs one of this folder's scripts. Node finds a script's packages only beside it."""
    return ["node", str(shutil.copy(Path(__file__).with_name(name), FOLDER))]


@asynccontextmanager
async def started(*command):
    """A program with pipes for its input and output. It is killed at the end, if it still runs."""
    process = await asyncio.create_subprocess_exec(
        *command, stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()
