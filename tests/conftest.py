import gc
import os
import sys
import uuid
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from hypothesis import settings
from playwright.async_api import async_playwright

from tests.support import limits, platforms, sockets
from tests.support.model import Model
from tests.support.postgres_server import Postgres
from tests.support.process import AGENT, Server
from tests.support.redis_server import RedisServer
from tests.support.waiting import program
from tests.support.world import World

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")

CHANNELS = ["dingtalk", "feishu", "web", "whatsapp"]
STORES = ["sqlite", "postgres", "redis"]
# Chromium prepares its own menus and a spare renderer for each window, at twice the cost of our page. It obeys only
# the last `--disable-features`, so the rest repeats those of Playwright's that keep tests steady.
UNUSED_IN_CHROMIUM = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,PreloadTopChromeWebUI,SpareRendererForSitePerProcess,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,PaintHolding,"
    "AimEnabled,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,Translate"
)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also the `exhaustive` tests, and every case on every store")
    parser.addoption("--slow", action="store_true", help="only the tests that `--all` adds")


def pytest_configure():
    """Tests talk only to loopback, so no process need spend a tenth of a second on loading the world's authorities."""
    os.environ["SSL_CERT_FILE"] = str(Path(__file__).parent / "support" / "unused_authority.pem")


@pytest.fixture(scope="session", autouse=True)
def state_home(tmp_path_factory):
    """Set before the first process is forked, so that no test leaves marks in the home folder."""
    os.environ["XDG_STATE_HOME"] = str(folder := tmp_path_factory.mktemp("state"))
    return folder


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """Loading a configuration adds its folder to `sys.path`, which the gateways of later tests would inherit."""
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.fixture(autouse=True)
def wide_limits(request):
    """A store's limits are widened only on a shared server. A test that makes a server fail starts its own."""
    kind = request.node.callspec.params.get("new_store") if hasattr(request.node, "callspec") else None
    used = {*request.fixturenames, f"shared_{kind}"}
    of_stores = limits.POSTGRES * ("shared_postgres" in used) + limits.REDIS * ("shared_redis" in used)
    with limits.widened(*limits.EVERYWHERE, *of_stores):
        yield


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
    kinds = (
        platforms.DingTalk,
        platforms.Feishu,
        platforms.Slack,
        platforms.Telegram,
        platforms.Web,
        platforms.WhatsApp,
    )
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
    """Makes the configuration of an empty store: SQLite, unless marked `every_store` or `stores_in_turn`."""

    def new_store():
        if kind == "sqlite":
            return {"store": "gateway.db"}
        name = {"redis": "prefix", "postgres": "schema"}[kind]
        return {"store": server.url, kind: {name: f"t{uuid.uuid4().hex}", "lease": 1.5}}

    kind = getattr(request, "param", "sqlite")
    server = request.getfixturevalue(f"shared_{kind}") if kind != "sqlite" else None
    return new_store


def stores_for(mark):
    return [kind for kind in STORES if kind != mark.kwargs.get("but")]


def pytest_generate_tests(metafunc):
    marks = map(metafunc.definition.get_closest_marker, ("stores_in_turn", "every_store"))
    if (mark := next(filter(None, marks), None)) and "new_store" in metafunc.fixturenames:
        metafunc.parametrize("new_store", stores_for(mark), indirect=True)


def out_of_turn(items):
    """Of each test marked `stores_in_turn`, all but the fewest pairs that cover every case and every store."""
    tests = defaultdict(lambda: defaultdict(list))
    for item in items:
        if item.get_closest_marker("stores_in_turn"):
            tests[item.function][item.callspec.params["new_store"]].append(item)
    for cases_by_store in tests.values():
        for turn, cases in enumerate(cases_by_store.values()):
            period = min(len(cases), len(cases_by_store))
            yield from (item for number, item in enumerate(cases) if number % period != turn % period)


def repeats_on_another_store(item):
    """Whether this is an `every_store` test on any store but its first. The stores' contract is always run on all."""
    if not (mark := item.get_closest_marker("every_store")) or "store/test_contract.py" in item.nodeid:
        return False
    first = stores_for(mark)[0]
    return hasattr(item, "callspec") and item.callspec.params.get("new_store", first) != first


def exhaustive(items):
    """The cases of each test marked `exhaustive`, except for as many as its `after` says."""
    cases = defaultdict(list)
    for item in items:
        if mark := item.get_closest_marker("exhaustive"):
            cases[item.function, mark.kwargs.get("after", 0)].append(item)
    return [item for (_, after), same in cases.items() for item in same[after:]]


@pytest.hookimpl(tryfirst=True)  # before `-k`, so that it does not change which store a case gets
def pytest_collection_modifyitems(config, items):
    """The long tests start first, so that no worker is left to run them alone at the end."""
    gc.freeze()  # all that the tests import, which each full collection would otherwise walk through
    slow = {*out_of_turn(items), *exhaustive(items), *filter(repeats_on_another_store, items)}
    dropped = set() if config.getoption("--all") else {*items} - slow if config.getoption("--slow") else slow
    config.hook.pytest_deselected(items=[*dropped])
    items[:] = sorted((item for item in items if item not in dropped), key=lambda i: not i.get_closest_marker("long"))


@pytest.fixture
async def configure(tmp_path, http, fakes, new_store):
    """Makes a gateway with an account on each of `CHANNELS`, and on any other fake that is named as a keyword.

    `account` is added to each account's settings; `whatsapp` and so on are added to that one's.
    """
    servers = []

    def configure(*, agent=None, account=None, folder=tmp_path, **config):
        agent = agent or {}
        if "type" not in agent:
            agent = {"type": "python", "handler": f"{AGENT}:{agent.pop('function', 'handle')}", **agent}
        channels = {
            name: {"main": {**fake.settings(), **(account or {}), **config.pop(name, {})}}
            for name, fake in vars(fakes).items()
            if name in CHANNELS or name in config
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
        args = ["--disable-quic", "--disable-gpu", f"--disable-features={UNUSED_IN_CHROMIUM}"]
        browser = await playwright.chromium.launch(executable_path=path, args=args)
        yield browser
        await browser.close()
