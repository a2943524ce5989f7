"""Runs the helpdesk for one person, who is the customer in a browser and the manager in this terminal."""

import asyncio
import os
import signal
import socket
import sys
from pathlib import Path

import aiohttp
import manager
import stand_in

CONFIG = Path(__file__).with_name("config.yaml")
PORT = int(os.environ.get("PORT") or 8080)
ORIGIN = f"http://127.0.0.1:{PORT}"
WELCOME = """
The model: {model}
You are the customer at {origin}/chat/main. Write "orders", then "refund A-1001, it leaks" and
"refund A-1002, a leg is broken". To take a request back, write "forget it".
You are the manager here. The question for each refund of over 50 shows below, with what to type.
Ctrl-C stops the helpdesk."""


async def be_manager(model: str) -> None:
    while not await is_ready():
        await asyncio.sleep(0.1)
    print(WELCOME.format(model=model, origin=ORIGIN), flush=True)
    await manager.chat(f"{ORIGIN}/webhooks/web/main", os.environ["WEB_TOKEN"])


async def is_ready() -> bool:
    try:
        async with aiohttp.request("GET", f"{ORIGIN}/readyz") as response:
            return response.ok
    except aiohttp.ClientError:
        return False


async def main() -> int:
    # The configuration's `python` must be this one, which has the MCP SDK.
    env = {"LOG_LEVEL": "warning", **os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    if not env.get("MODEL_URL"):
        env |= {
            "MODEL_URL": await stand_in.start(),
            "MODEL": "a scripted stand-in (set MODEL_URL and MODEL for a real one)",
        }
    command = sys.executable, "-m", "gateway", "serve", "-c", CONFIG
    gateway = await asyncio.create_subprocess_exec(*command, env=env, stdin=asyncio.subprocess.DEVNULL)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, gateway.terminate)
    async with asyncio.TaskGroup() as tasks:
        chat = tasks.create_task(be_manager(env.get("MODEL", "")))
        try:
            return await gateway.wait()
        finally:
            chat.cancel()
            if gateway.returncode is None:
                gateway.terminate()


if __name__ == "__main__":
    try:  # or the manager would be chatting with whatever has the port
        socket.create_server(("127.0.0.1", PORT)).close()
    except OSError:
        sys.exit(f"Port {PORT} is taken. Choose another: PORT={PORT + 10} make helpdesk")
    sys.exit(asyncio.run(main()))
