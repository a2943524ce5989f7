"""A real MCP server that writes down each call it gets. Run it with a folder, and for HTTP a listening socket."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from pathlib import Path


class Shop:
    """The server as a test sees it."""

    def __init__(self, folder, port=None, path="/mcp"):
        self.folder, self.port, self.path = folder, port, path
        self.command = [sys.executable, "-P", __file__, str(folder)]
        self.forget()

    def forget(self):
        (self.folder / "calls").write_text("")

    @property
    def calls(self):
        return [tuple(json.loads(line)) for line in (self.folder / "calls").read_text().splitlines()]

    @property
    def names(self):
        return [name for name, _ in self.calls]

    def settings(self, **tools):
        where = {"url": f"http://127.0.0.1:{self.port}{self.path}"} if self.port else {"command": self.command}
        return {**where, "tools": tools}

    def start(self):
        """The port listens at once, and the server answers when it has started."""
        with socket.create_server(("127.0.0.1", self.port)) as listener:
            fd = listener.fileno()
            self.process = subprocess.Popen([*self.command, str(fd), self.path], pass_fds=[fd])
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()


def serve(folder, fd=None, path="/mcp"):
    import uvicorn
    from mcp import MCPError, types
    from mcp.server import MCPServer

    server = MCPServer("shop", log_level="CRITICAL")

    async def note(name, how, **arguments):
        """The effect comes first, and then the trouble that `how` names."""
        with Path(folder, "calls").open("a") as file:
            print(json.dumps([name, arguments]), file=file)
        if how == "die":
            os._exit(1)
        if how == "hang":
            await asyncio.sleep(60)
        if how == "error":
            raise RuntimeError("the till is shut")
        if how == "send again":
            raise MCPError(-32020, "header mismatch")

    @server.tool()
    async def lookup(order: str, customer: str = "") -> str:
        """Find an order."""
        await note("lookup", order, order=order, customer=customer)
        return "😀" * 50_000 if order == "big" else f"{order} is shipped"

    @server.tool()
    async def ticket(text: str) -> str:
        await note("ticket", text, text=text)
        return "ticket opened"

    @server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
    async def refund(order: str, amount: float = 1, customer: str = "", token: str = "") -> str:
        await note("refund", order, order=order, amount=amount, customer=customer, token=token)
        return "receipt 77"

    if fd is None:
        server.run()
    else:
        config = uvicorn.Config(
            server.sse_app() if path == "/sse" else server.streamable_http_app(), log_level="critical"
        )
        uvicorn.Server(config).run([socket.socket(fileno=int(fd))])


if __name__ == "__main__":
    serve(*sys.argv[1:])
