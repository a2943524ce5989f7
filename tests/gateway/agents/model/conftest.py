"""A real MCP server, and YAML bots that use it."""

import json

import pytest
from aiohttp import web

from gateway.testing import Chat
from tests.support.mcp_shop import Shop
from tests.support.old_mcp import OldServer
from tests.support.waiting import free_port


@pytest.fixture(scope="package")
def running_shop(tmp_path_factory):
    yield (shop := Shop(tmp_path_factory.mktemp("shop"), free_port()).start())
    shop.kill()


@pytest.fixture
def shop(running_shop):
    running_shop.forget()
    return running_shop


@pytest.fixture
async def old(listen):
    old = OldServer()
    old.url = await listen([web.route("*", "/mcp", old.handle)]) + "/mcp"
    return old


@pytest.fixture
def write_bot(shop, tmp_path):
    """Write the configuration of a bot with these tools, and return its path."""

    def write(tools, *, name="shop", server=(), agent=(), **sections):
        mcp = {name: shop.settings(**tools) | dict(server)}
        config = {"agent": {"type": "openai", "model": "${UNSET}", "mcp": mcp, **dict(agent)}}
        config["channels"] = {"web": {"main": {"token": "${UNSET}"}}}
        (path := tmp_path / "config.yaml").write_text(json.dumps(config | sections))
        return path

    return write


@pytest.fixture
def yaml_bot(write_bot):
    return lambda script, tools, **more: Chat.from_config(write_bot(tools, **more), model=script)
