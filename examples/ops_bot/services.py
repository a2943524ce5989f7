"""Three made-up services, as an MCP server. A service is up once it has been restarted."""

from pathlib import Path
from typing import Literal

from mcp.server import MCPServer

RESTARTS = Path("restarts.txt")
server = MCPServer("services", log_level="WARNING")


@server.tool()
def status() -> dict[str, str]:
    """The state of every service."""
    restarted = RESTARTS.read_text().split() if RESTARTS.exists() else []
    return {"web": "up", "mail": "up", "search": "up" if "search" in restarted else "down: out of memory"}


@server.tool()
def restart(service: Literal["web", "mail", "search"]) -> str:
    """Restart a service. Its requests fail for a minute."""
    with RESTARTS.open("a") as file:
        print(service, file=file)
    return f"{service} has been restarted."


server.run()
