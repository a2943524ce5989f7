"""LangChain's standard agent, as its guides build it."""

import os

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from pydantic import BaseModel

from gateway import current_run

calls = []


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return current_run().once_sync("refund", lambda: calls.append(order) or "ok", key=order, scope="global")


def careless(order: str) -> str:
    """Refund an order, and forget to wait."""
    return current_run().once("refund", lambda: calls.append(order))


def text_them(number: str) -> str:
    """Send a text."""
    calls.append(number)
    raise RuntimeError("the SMS API answered 400: message too long")


def read_file(name: str) -> str:
    """Read a file."""
    return "x" * 300


class Price(BaseModel):
    euros: int


def plain(**options):
    model = ChatOpenAI(model="m", base_url=f"{os.environ['MODEL_URL']}/v1", api_key="k", max_retries=0)
    return create_agent(model, [refund, careless, text_them, read_file], **options)


def batched():
    return plain(middleware=[HumanInTheLoopMiddleware({"refund": True})])


def per_call():
    return plain(middleware=[HumanInTheLoopMiddleware({"refund": True}, interrupt_mode="per_call")])


def structured():
    return plain(response_format=ToolStrategy(Price))


def without_messages():
    return StateGraph(Price).add_node("a", lambda state: {"euros": 1}).add_edge(START, "a")
