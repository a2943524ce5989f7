import pytest

from tests.support.mcp_shop import Shop
from tests.support.waiting import free_port


@pytest.fixture
async def shop(tmp_path, http):
    """An MCP server over HTTP. It outlives the gateway, and writes down each call."""
    shop = Shop(tmp_path, free_port()).start()
    try:
        async with http.get(f"http://127.0.0.1:{shop.port}/"):  # it answers once it has started
            pass
        yield shop
    finally:
        shop.kill()
