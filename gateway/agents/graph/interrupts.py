"""Turns the value of a graph's `interrupt` into a question.

An approval must be told from a request for text, because a graph may test its answer for truth, and the text "no" is
true.
"""

import json
import re
from typing import Any

from pydantic_core import to_jsonable_python

from ...model.address import Address
from ...model.message import Message
from ...runtime.arguments import QuestionOptions
from ...support.errors import AgentError
from ..thoughts import as_question

MAX_NAME = 40
_FORMS = 'write interrupt({"approve": …}) for True or False, or interrupt({"question": …}) for text'
_OPTIONS = {
    "by": "the id of whoever may answer, or a list of ids",
    "to": "the address where it is asked",
    "timeout": 'a duration such as "3d"',
    "remind": 'a duration such as "4h"',
}


def split_approvers(value: Any) -> tuple[Any, dict[str, Any]]:
    """Split the question's options off an interrupt's value. Raises `AgentError` if one of them cannot be obeyed.

    An option is never taken for a detail, since a slip in `to` would then let the sender approve their own request.
    """
    if not (isinstance(value, dict) and {"approve", "question"} & value.keys()):
        return value, {}
    options = {name: value[name] for name in _OPTIONS if name in value}
    for name, option in options.items():
        _check_option(name, option)
    return {name: item for name, item in value.items() if name not in options}, options


def _check_option(name: str, value: Any) -> None:
    options = QuestionOptions(**{name: value})
    try:
        options.people()
        options.seconds()
        if options.to is not None:
            Address.parse(options.to)
    except (TypeError, ValueError) as error:
        # The cause may quote the value, so it goes in `detail`, which is not logged.
        refusal = AgentError(
            f"`{name}` in the graph's interrupt is an option of the question, and must be {_OPTIONS[name]}; "
            f'to show a field of that name instead, write interrupt({{"approve": …, "details": {{"{name}": …}}}})'
        )
        refusal.detail = str(error)
        raise refusal from None


def read_interrupt(value: Any, plain: str | None) -> tuple[str, bool]:
    """The question, and whether it asks for approval. Raises `AgentError` rather than guess."""
    if isinstance(value, str):
        if plain is None:
            raise AgentError(
                f"the graph's interrupt is a bare string, which may want an approval or text; {_FORMS}, "
                "or set agent.plain_interrupt: text | approval"
            )
        return as_question(value, decides=plain == "approval"), plain == "approval"
    for name in ("approve", "question"):
        if isinstance(value, dict) and isinstance(value.get(name), str):
            details = [detail(key, item) for key, item in value.items() if key != name]
            approval = name == "approve" or bool(details)
            return "\n\n".join([as_question(value[name], decides=approval), *details]), approval
    raise AgentError(
        f"the graph's interrupt is a {type(value).__name__} of no known form; {_FORMS}. "
        "agent.plain_interrupt applies only to a bare string"
    )


def requester(message: Message) -> str:
    """Tells whoever decides whose request it is.

    People choose their own names. So the platform's id comes first, and the name cannot leave that line or reorder it.
    """
    printable = "".join(char if char.isprintable() and char != "`" else " " for char in message.sender_name)
    name = " ".join(printable.split())[:MAX_NAME]
    return detail(message.provider, f"{message.sender} ({name})" if name else message.sender)


def detail(name: object, value: Any) -> str:
    """Format a named value as code, so that the chat shows it unchanged."""
    text = value if isinstance(value, str) else json.dumps(_plain(value), indent=2, ensure_ascii=False)
    label = " ".join(re.sub(r"[^\w .-]", "?", str(name)).split())  # a model may have chosen it
    if label and re.fullmatch(r"[^`\s]([^`\n\r]{0,78}[^`\s])?", text):
        return f"{label}: `{text}`"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{label}:\n" * bool(label) + f"{fence}\n{text}\n{fence}"


def _plain(value: Any) -> Any:
    return to_jsonable_python(value, fallback=str, bytes_mode="base64")
