import uuid
from contextlib import AsyncExitStack, ExitStack
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from hypothesis import settings
from playwright.async_api import async_playwright

from tests.support import platforms, sockets
from tests.support.model import Model
from tests.support.postgres_server import Postgres
from tests.support.process import AGENT, Server
from tests.support.redis_server import RedisServer
from tests.support.waiting import program
from tests.support.world import World

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")

CHANNELS = ["dingtalk", "feishu", "web", "whatsapp"]


@pytest.fixture
async def http():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True, limit=200)) as session:
        yield session


@pytest.fixture
async def listen():
    """Serve routes on loopback, and return the origin."""
    runners = []

    async def listen(routes, port=0, middlewares=()):
        app = web.Application(client_max_size=2**24, middlewares=middlewares)
        app.add_routes(routes)
        runners.append(runner := web.AppRunner(app, shutdown_timeout=0.01, handler_cancellation=True))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    yield listen
    for runner in runners:
        await runner.cleanup()


@pytest.fixture
async def fakes(listen):
    kinds = (platforms.DingTalk, platforms.Feishu, platforms.Web, platforms.WhatsApp)
    fakes = {kind.name: kind() for kind in kinds}
    fakes["dingtalk"].socket = sockets.DingTalkSocket(fakes["dingtalk"])
    fakes["feishu"].socket = sockets.FeishuSocket(fakes["feishu"])
    for fake in fakes.values():
        routes = [*fake.routes(), *(fake.socket.routes() if hasattr(fake, "socket") else [])]
        fake.origin = await listen(routes, middlewares=[fake.outage])
    return SimpleNamespace(**fakes)


@pytest.fixture
async def model(listen):
    model = Model()
    model.origin = await listen(model.routes)
    return model


@pytest.fixture(params=CHANNELS)
def channel(request, fakes):
    return getattr(fakes, request.param)


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis")).start()
    yield server
    server.kill()


@pytest.fixture(scope="session")
def shared_postgres():
    with Postgres() as server:
        yield server.start()


@pytest.fixture
def start_redis(tmp_path_factory):
    servers = []

    def start_redis(*options):
        servers.append(RedisServer(tmp_path_factory.mktemp("redis"), *options).start())
        return servers[-1]

    yield start_redis
    for server in servers:
        server.kill()


@pytest.fixture
def start_postgres():
    with ExitStack() as servers:
        yield lambda **settings: servers.enter_context(Postgres(**settings)).start()


@pytest.fixture
def new_store(request):
    """Makes the configuration of an empty store: SQLite, or each kind in tests marked `every_store`."""

    def new_store():
        if kind == "sqlite":
            return {"store": "gateway.db"}
        name = {"redis": "prefix", "postgres": "schema"}[kind]
        return {"store": server.url, kind: {name: f"t{uuid.uuid4().hex}", "lease": 1.5}}

    kind = getattr(request, "param", "sqlite")
    server = request.getfixturevalue(f"shared_{kind}") if kind != "sqlite" else None
    return new_store


def pytest_generate_tests(metafunc):
    if (mark := metafunc.definition.get_closest_marker("every_store")) and "new_store" in metafunc.fixturenames:
        kinds = [kind for kind in ("sqlite", "postgres", "redis") if kind != mark.kwargs.get("but")]
        metafunc.parametrize("new_store", kinds, indirect=True)


@pytest.fixture
async def configure(tmp_path, http, fakes, new_store):
    """Makes a gateway with an account on every channel. `account` is added to each, `whatsapp` and so on to one."""
    servers = []

    def configure(*, agent=None, account=None, folder=tmp_path, **config):
        agent = agent or {}
        if "type" not in agent:
            agent = {"type": "python", "handler": f"{AGENT}:{agent.pop('function', 'handle')}", **agent}
        channels = {
            name: {"main": {**getattr(fakes, name).settings(), **(account or {}), **config.pop(name, {})}}
            for name in CHANNELS
        }
        folder.mkdir(exist_ok=True)
        config = {"send": {"token": "send-s3cret"}, **config}
        config = {**new_store(), "agent": agent, "channels": channels, "notices": {"language": "en"}, **config}
        servers.append(server := Server(folder, http, config, f"config{len(servers)}"))
        return server

    yield configure
    for server in servers:
        await server.kill()
    for server in servers:
        if server.process:
            print(server.log[-6000:])
            assert not server.events("loop_failed") + server.events("work_failed")
            assert "s3cret" not in server.log, "a secret, token or reply URL was logged"


@pytest.fixture
async def world(tmp_path, new_store):
    async with AsyncExitStack() as worlds:
        yield lambda handler, folder=tmp_path, **config: worlds.enter_async_context(
            World(folder, handler, **new_store(), **config)
        )


@pytest.fixture
def serve(configure):
    return lambda **config: configure(**config).start()


@pytest.fixture
async def browser():
    path = program("chromium", "chromium-browser", "google-chrome", hint="apt install chromium, or put Chrome on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        yield browser
        await browser.close()
