"""Tells from a model's finish reason whether its answer is whole, cut short, or no answer."""

from collections.abc import Callable

from ..support.errors import AgentError

Wording = Callable[[str], str]  # gives a notice's text by its name

WHOLE = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "normal")
CUT_SHORT = ("length", "max_tokens", "model_length")
FILE_TYPES = ("image", "image_url", "audio", "video", "file")  # of the parts of an answer
_FAILURES = {
    "content_filter": "the endpoint's content filter stopped the answer",
    "tool_calls": "the model called a tool, and this agent runs none; list its tools under `mcp`",
}


def check_finish(finish: str) -> None:
    if not finish:
        raise AgentError("the model's stream ended before its answer did")
    if finish not in WHOLE + CUT_SHORT:
        raise AgentError(_FAILURES.get(finish, f"the model did not finish: its finish_reason is {finish[:40]}"))


def with_notices(answer: str, finish: str, has_file: bool, wording: Wording) -> str:
    """Say under an answer what its reader does not get."""
    applies = {"file_left_out": has_file, "cut_short": finish in CUT_SHORT}
    return "\n\n".join([answer, *(wording(notice) for notice in applies if applies[notice])])


class NoText(AgentError):
    """The model has ended its turn with neither words nor calls."""
