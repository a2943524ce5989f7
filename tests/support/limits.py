"""The gateway's limits of a second or two, which a busy machine overruns. Tests widen them to `WIDE` seconds."""

from contextlib import contextmanager
from importlib.util import find_spec
from unittest.mock import patch

WIDE = 20
LOOK_UPS = [
    "adapters.feishu.api.LOOKUP_TIMEOUT",
    "adapters.slack.LOOKUP_TIMEOUT",
    "adapters.slack.api.LOOKUP_TIMEOUT",
    "adapters.telegram.api.LOOKUP_TIMEOUT",
]
MCP = ["gateway.agents.model.tools.server.FIRST_WAIT", "gateway.agents.served.endpoint.LEAST_PATIENCE"]
EVERYWHERE = LOOK_UPS + (MCP if find_spec("mcp") else [])
POSTGRES = ["gateway.store.postgres.queue.MAX_WAIT", "gateway.store.postgres.database.CONNECT_TIMEOUT"]
REDIS = ["gateway.store.redis.store.TIMEOUT", "gateway.store.redis.store.CONFIRM_WITHIN"]

now_wide = []  # in this process, and so in those that it forks


@contextmanager
def widened(*limits):
    patches = [patch(limit, WIDE) for limit in limits]
    for one in patches:
        one.start()
    now_wide[:] = limits
    try:
        yield
    finally:
        now_wide.clear()
        for one in patches:
            one.stop()
