"""What a stdio MCP server writes to its standard error."""

import asyncio
import sys
import threading
from unittest.mock import Mock

from gateway.agents.model.tools import stderr
from gateway.agents.model.tools.settings import ServerSettings
from gateway.agents.model.tools.toolbox import Toolbox

NOISY = """
import os, sys
print("key", os.environ["KEY"], file=sys.stderr)
print("x" * 200_000, file=sys.stderr)
print("more\\n" * 50_000, file=sys.stderr)
"""


async def test_a_servers_stderr_is_logged_as_bounded_text_without_its_secrets(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(stderr, "log", log := Mock())
    others = set(threading.enumerate())
    settings = ServerSettings(command=[sys.executable, "-c", NOISY], env={"KEY": "hunter2hunter2"}, tools={"a": "read"})
    toolbox = Toolbox({"shop": settings}, tmp_path, [], 1)
    await toolbox.report()
    await toolbox.close()
    for thread in set(threading.enumerate()) - others:
        if thread.name == "mcp-stderr":
            await asyncio.to_thread(thread.join, 10)
    assert [call.kwargs["text"] for call in log.info.call_args_list] == ["key …", "x" * 500, *["more"] * 98]
    assert log.warning.call_count == 1
    assert "hunter2" not in capfd.readouterr().err
