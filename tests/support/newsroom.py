"""A graph that passes news on to a chat, and otherwise replies with all that its thread holds.

Earlier releases run this file too.
"""

import asyncio
import os
from contextlib import asynccontextmanager
from pathlib import Path

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt

from gateway import current_run


def path(name):
    return Path(os.environ["TEST_FOLDER"], name)


async def answer(state):
    match state["messages"][-1].text.split(" ", 2):
        case ["tell", address, news]:
            await current_run().send(address, news)
            return {"messages": [("assistant", "told")]}
        case ["ask"]:
            assert interrupt({"approve": "Sure?"})
        case ["slow"]:
            path("began").touch()
            while not path("gate").exists():
                await asyncio.sleep(0.01)
    # In lower case, so that the reply is not taken for a copy of the news.
    held = [message.text.lower() for message in state["messages"] if not message.text.startswith(("[no ", "held"))]
    return {"messages": [("assistant", f"held: {', '.join(held)}")]}


# A subgraph and a `Send` each keep further copies of the state.
inner = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
graph = StateGraph(MessagesState).add_node("inner", inner).add_conditional_edges(START, lambda s: Send("inner", s))


@asynccontextmanager
async def with_own_file():
    async with AsyncSqliteSaver.from_conn_string(str(path("own.db"))) as saver:
        yield graph.compile(checkpointer=saver)


@asynccontextmanager
async def with_unknown_saver():
    async with AsyncSqliteSaver.from_conn_string(str(path("own.db"))) as hidden:
        saver = BaseCheckpointSaver()
        for name in ("aget_tuple", "alist", "aput", "aput_writes", "adelete_thread", "get_next_version"):
            setattr(saver, name, getattr(hidden, name))
        yield graph.compile(checkpointer=saver)
