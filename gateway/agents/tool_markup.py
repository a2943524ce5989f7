"""Finds a tool call that a server has left in a model's text. The words around it are no answer."""

import re

from ..support.errors import AgentError
from .code import CODE, find_code

CALL_AS_TEXT = "the model wrote a tool call as text, and nothing ran it; check the server's tool-call parser"

_MARKUP = re.compile(
    r"""(?=[<\[t\u273f][^<]{4})  # a quick way past all that begins no markup
    (?: </?(?:\w+:)?(?:tool_calls?|toolcall|tool_use|tool_code|function_calls?|longcat_tool_call)(?:\ [^<>]{0,200})?>
    | <function(?:=|\ name=) | <(?:\w+:)?invoke\ name= | \[TOOL_(?:CALLS?|REQUEST)\] | \bto=functions\.
    | <[|\uff5c]\ ?(?:tool[_\u2581]call|python_tag|DSML|START_ACTION|action_start|FunctionCallBegin)
    | \u273fFUNCTION\u273f)""",
    re.IGNORECASE | re.VERBOSE,
)


def has_tool_markup(text: str) -> bool:
    """Whether the text has a tool call's markup outside code."""
    starts = [found.start() for found in _MARKUP.finditer(text)]
    places = find_code(text, _MARKUP) if starts else b""
    return any(places[start] not in CODE for start in starts)


def checked_answer(text: str) -> str:
    if has_tool_markup(text):
        raise AgentError(CALL_AS_TEXT)
    return text
