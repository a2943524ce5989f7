"""A server on the TypeScript SDK, over each transport. Its effects are counted on the disk."""

import json
import subprocess

import pytest

from gateway.testing import Chat
from tests.support.model import calling
from tests.support.waiting import free_port

from .programs import node_script


@pytest.fixture(params=["stdio", "/mcp", "/sse"])
def where(request, tmp_path):
    command = [*node_script("shop.mjs"), str(tmp_path / "refunds")]
    if request.param == "stdio":
        yield {"command": command}
        return
    with subprocess.Popen([*command, str(port := free_port())], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield {"url": f"http://127.0.0.1:{port}{request.param}"}
        process.kill()


async def test_a_call_that_zod_takes_is_made_once_and_its_result_is_whole(model, where, tmp_path):
    zoe = {"name": "Zoë", "mail": "zoe@shop.example", "amount": "19.99"}
    model.script = [calling(("refund", zoe)), calling(("refund", zoe | {"name": "Die"}))]
    async with Chat(**model.agent(mcp={"shop": {**where, "tools": {"refund": "write"}}})) as chat:
        await chat.say("go")
        assert await chat.actions() == [("shop refund", "done"), ("shop refund", "unknown")]
    paid = [json.loads(line) for line in (tmp_path / "refunds").read_text().splitlines()]
    assert [(one["name"], one["amount"]) for one in paid] == [("Zoë", 19.99), ("Die", 19.99)]
    assert all(part in model.prompts[1][-1] for part in ("Paid \ufffd", "https://shop.example/77", '{"receipt":77}'))
