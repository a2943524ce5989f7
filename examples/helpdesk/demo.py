"""Runs the helpdesk for one person, who is the customer and a colleague in a browser, and the manager here."""

import asyncio
import os
import secrets
import signal
import socket
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE

import aiohttp
import manager
import stand_in
import storefront

CONFIG = Path(__file__).with_name("config.yaml")
PORT = int(os.environ.get("PORT") or 8080)
SHOP_PORT = int(os.environ.get("SHOP_PORT") or PORT + 2)  # the console may have the one between
GATEWAY = sys.executable, "-m", "gateway"
ORIGIN = f"http://127.0.0.1:{PORT}"
WELCOME = """
The model: {model}

You are the customer at http://127.0.0.1:{shop_port}/
  Open the chat. Write "orders", then "refund A-1001, it leaks" and "refund A-1002, a leg is broken".
  To take a request back, write "forget it". To reach a colleague, write "I want a person".
You are the colleague at {console}
  Answer the customer under Conversations.
You are the manager here.
  The question for each refund of over 50 shows below, with what to type.

Ctrl-C stops the helpdesk."""


async def be_manager(env: dict[str, str]) -> None:
    while not await is_ready():
        await asyncio.sleep(0.1)
    asking = await asyncio.create_subprocess_exec(*GATEWAY, "console", "-c", CONFIG, env=env, stdout=PIPE)
    console = (await asking.communicate())[0].decode().strip()
    print(WELCOME.format(model=env.get("MODEL", ""), shop_port=SHOP_PORT, console=console), flush=True)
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
    env |= {"SHOP_PORT": str(SHOP_PORT), "IDENTITY_SECRET": secrets.token_hex(32)}
    await storefront.start(SHOP_PORT, f"{ORIGIN}/chat/main", env["IDENTITY_SECRET"])
    gateway = await asyncio.create_subprocess_exec(*GATEWAY, "serve", "-c", CONFIG, env=env, stdin=DEVNULL)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, gateway.terminate)
    async with asyncio.TaskGroup() as tasks:
        chat = tasks.create_task(be_manager(env))
        try:
            return await gateway.wait()
        finally:
            chat.cancel()
            if gateway.returncode is None:
                gateway.terminate()


if __name__ == "__main__":
    for name, port in ("PORT", PORT), ("SHOP_PORT", SHOP_PORT):
        try:  # or the manager would be chatting with whatever has the port
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            sys.exit(f"Port {port} is taken. Choose another: {name}={port + 10} make helpdesk")
    sys.exit(asyncio.run(main()))
