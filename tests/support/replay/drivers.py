"""Three ways to put a generated handler behind a gateway: as a function, as a graph, and as an agent over HTTP.

Each gives a `World` whose `handler` runs the program. `agent` holds further settings of the agent.
"""

import socket
from collections.abc import Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple

import aiohttp
from aiohttp import web

from gateway import current_run
from tests.support.endpoint import SECRET
from tests.support.replay import generator
from tests.support.replay.http_run import HttpRun, Over, Waiting
from tests.support.replay.interpreter import SAID, Interpreter
from tests.support.replay.programs import ERRORS, MAIN
from tests.support.world import World

_graph = ContextVar("graph")


def _world(folder, agent, **config):
    """A world with the agent that its settings name. Its history outlasts every sleep."""
    world = World(folder, None, buttons=True, store="gateway.db", history="3000d", agent=agent, **config)
    configured = world.gateway.agents[""]
    world.handler = partial(type(configured).handle, configured)
    return world


@asynccontextmanager
async def as_function(folder, program, outside, agent):
    async with _world(folder, agent) as world:
        world.handler = lambda message, run: Interpreter(run, outside).handle(program)
        yield world


class _NodeRun:
    """The `run` of a graph's node. The node itself asks by `interrupt`, and the tasks that it gathers ask by `run`."""

    def __init__(self, interrupt):
        self._run, self._interrupt = current_run(), interrupt

    def __getattr__(self, name):
        return getattr(self._run, name)

    async def approve(self, text, key):
        is_own = SAID.match(text)["task"] == MAIN
        return self._interrupt({"approve": text}) if is_own else await self._run.approve(text, key=key)

    async def ask(self, text, key):
        is_own = SAID.match(text)["task"] == MAIN
        return self._interrupt({"question": text}) if is_own else await self._run.ask(text, key=key)


def _build_graph(program, outside):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import interrupt

    class State(MessagesState):
        seen: list

    async def node(part, state):
        interpreter = Interpreter(_NodeRun(interrupt), outside, [*state.get("seen", [])])
        await interpreter.block(part)
        is_last = part is program.parts[-1]
        return {"seen": interpreter.seen, "messages": [("assistant", interpreter.last_reply())] * is_last}

    nodes = [(f"part{number}", partial(node, part)) for number, part in enumerate(program.parts)]
    return StateGraph(State).add_sequence(nodes).add_edge(START, "part0")


def current_graph():
    return _graph.get()


@asynccontextmanager
async def as_graph(folder, program, outside, agent):
    _graph.set(_build_graph(program, outside))
    async with _world(folder, {"type": "langgraph", "graph": f"{__name__}:current_graph", **agent}) as world:
        yield world


async def _serve_post(program, outside, http, request):
    run = HttpRun(http, (await request.json())["data"]["run"], outside)
    try:
        return web.json_response({"reply": await Interpreter(run, outside).handle(program)})
    except Waiting:
        return web.json_response({"reply": None})
    except (Over, *ERRORS):
        return web.Response(status=500)


@asynccontextmanager
async def over_http(folder, program, outside, agent):
    """One listener on loopback serves both the agent and the gateway's run API."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        agent = {"type": "http", "url": f"{origin}/agent", "secret": SECRET, **agent}
        async with _world(folder, agent, server={"public_url": origin}) as world, aiohttp.ClientSession() as http:

            async def serve_post(request):
                return await _serve_post(program, outside, http, request)

            app = web.Application()
            app.add_routes([*world.gateway.routes(), web.post("/agent", serve_post)])
            await (runner := web.AppRunner(app, shutdown_timeout=0.01)).setup()
            world.push_async_callback(runner.cleanup)
            await web.SockSite(runner, listener).start()
            yield world


class Driver(NamedTuple):
    start: Callable
    features: frozenset


DRIVERS = {
    "function": Driver(as_function, generator.PYTHON),
    "graph": Driver(as_graph, generator.GRAPH),
    "http": Driver(over_http, generator.HTTP),
}
