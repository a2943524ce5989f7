"""What a graph says: its text while it is written, and its reply."""

import re
from collections import defaultdict
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage, convert_to_messages

from ...support.errors import AgentError
from ..finish import CUT_SHORT, FILE_TYPES, Wording, check_finish, with_notices
from ..thoughts import Thinker, without_thoughts
from ..tool_markup import checked_answer
from .interrupts import detail


def this_turn(values: Any, input_id: str) -> list[BaseMessage]:
    if not (isinstance(values, dict) and "messages" in values):
        raise AgentError("the graph's state has no `messages`; build it on MessagesState")
    messages = convert_to_messages(values["messages"])
    start = next((at + 1 for at in reversed(range(len(messages))) if messages[at].id == input_id), 0)
    return messages[start:]


def direct_tools(graph: Any) -> set[str]:
    """Return the names of the tools with `return_direct`, whose results are meant for the user."""
    graphs = [graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))]
    nodes = [getattr(node, "bound", None) for one in graphs for node in one.nodes.values()]
    return {name for node in nodes for name, tool in getattr(node, "tools_by_name", {}).items() if tool.return_direct}


class Drafts:
    """Collects one turn's streamed text for previews.

    Nothing says in advance which text is the answer, so a node is shown only if it has given an answer before.
    """

    def __init__(self, speakers: dict[str, Thinker]) -> None:
        self._speakers = speakers
        self._texts: dict[str | None, str] = defaultdict(str)
        self._nodes: dict[str | None, str] = {}
        self._preambles: set[str | None] = set()

    def take(self, chunk: Any, metadata: dict[str, Any]) -> bool:
        """Add a streamed chunk, and return whether its node may be previewed."""
        if not isinstance(chunk, AIMessageChunk):
            return False
        node = "|".join(part.partition(":")[0] for part in metadata.get("langgraph_checkpoint_ns", "").split("|"))
        self._nodes[chunk.id] = node
        self._texts[chunk.id] += chunk.text
        if chunk.tool_call_chunks:
            self._preambles.add(chunk.id)
        return node in self._speakers

    def so_far(self, id: str | None) -> str:
        """What a preview may show of a message."""
        return "" if id in self._preambles else self._speakers[self._nodes[id]].so_far(self._texts[id])

    def learn(self, answer: BaseMessage, turn: list[BaseMessage]) -> None:
        """Note which node gave the answer.

        A node is never previewed again once its text was withheld or changed, as by a guardrail.
        """
        final = {message.id: message.text for message in turn}
        if (node := self._nodes.get(answer.id)) is not None:
            self._speakers.setdefault(node, Thinker())
        for id, node in self._nodes.items():
            if speaker := self._speakers.get(node):
                text = speaker.whole(self._texts[id])
                if id not in final or text not in without_thoughts(final[id]):
                    speaker.distrust()


def reply(
    values: Any, turn: list[BaseMessage], direct: set[str], drafts: Drafts, thinker: Thinker, wording: Wording
) -> str | None:
    """Return the turn's reply. Raises `AgentError` if the turn ended on a tool call or on an unfinished answer."""
    last = next((message for message in reversed(turn) if _says_something(message)), None)
    if isinstance(last, ToolMessage):
        return _results(values, turn[: turn.index(last) + 1], direct, thinker)
    if not isinstance(last, AIMessage):
        return None
    if last.invalid_tool_calls or last.tool_calls:
        problem = "is malformed" if last.invalid_tool_calls else "no node ran"
        raise AgentError(f"the graph ended on a tool call that {problem}")
    metadata = last.response_metadata
    finish = str(
        metadata.get("finish_reason") or metadata.get("stop_reason") or metadata.get("done_reason") or ""
    ).lower()
    finish = re.sub(r"^(.+?)\1+$", r"\1", finish)  # LangChain joins a reason that a stream repeats
    # ChatOpenAI returns half an answer, with no error, when its stream just ends.
    if not finish and metadata.get("model_provider") == "openai" and not {"finish_reason", "status"} & metadata.keys():
        raise AgentError(
            "the model's stream ended before its answer did, or had no finish_reason; if this endpoint never sends "
            "one, create the model with disable_streaming=True"
        )
    if finish:
        check_finish(finish if finish != "complete" else "stop")
    if finish in CUT_SHORT:
        if not (text := thinker.cut_short(last.text)):
            raise AgentError("the model's answer was cut short, perhaps while it was still thinking; raise max_tokens")
    elif not (text := thinker.whole(last.text) or last.additional_kwargs.get("refusal") or ""):
        raise AgentError("the model answered with nothing but its thoughts, or with no text")
    checked_answer(text)
    if finish not in CUT_SHORT:
        drafts.learn(last, turn)
    return with_notices(text, finish, any(block["type"] in FILE_TYPES for block in last.content_blocks), wording)


def _results(values: dict[str, Any], turn: list[BaseMessage], direct: set[str], thinker: Thinker) -> str:
    """Build a reply from the tool results that a turn ends on, leaving out those meant only for the model."""
    results: list[ToolMessage] = []
    for message in turn:
        results = [*results, message] if isinstance(message, ToolMessage) else []
    if any(result.status == "error" for result in results):
        raise AgentError("the graph ended on a tool's error, so it has no reply; let the model answer after its tools")
    if any(one.text.startswith("Returning structured response") or _gave(values, one, turn) for one in results):
        return detail("", values["structured_response"])
    shown = [result for result in results if result.name in direct] or results[-1:]
    return "\n\n".join(thinker.whole(result.text) for result in shown)


def _says_something(message: BaseMessage) -> bool:
    """An empty message that a node wrote by hand says nothing, and one from a model is a failure."""
    if isinstance(message, AIMessage):
        return bool(message.content or message.tool_calls or message.invalid_tool_calls or message.response_metadata)
    return isinstance(message, ToolMessage)


def _gave(values: dict[str, Any], result: ToolMessage, turn: list[BaseMessage]) -> bool:
    """Whether the structured response is of the schema that this result's call names."""
    found = values.get("structured_response")
    calls = [
        call for message in turn for call in getattr(message, "tool_calls", ()) if call["id"] == result.tool_call_id
    ]
    return found is not None and any(call["name"] == type(found).__name__ or call["args"] == found for call in calls)
