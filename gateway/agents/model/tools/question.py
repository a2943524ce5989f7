"""Words the question for a tool call. Whatever a person or a model wrote is quoted, and cannot pass for the rest."""

from typing import NamedTuple

from msgspec.structs import replace

from ....ledger.consent.naming import CODE_MARK
from ....model.message import Attachment, Message, as_text
from ...finish import Wording
from ..prompt import Json
from .arguments import shown

LONGEST_QUOTE, MOST_LINES, LONGEST_NAME = 600, 8, 60


class Context(NamedTuple):
    previous: Message | None  # the sender's previous message, since this one may be only "yes please"
    models_words: str
    has_another: bool  # the sender has another request open for this tool


def for_sender(title: str, arguments: Json, message: Message, wording: Wording) -> str:
    """The exact call, and whose it is."""
    lines = [f"{shown(name)}: {shown(value)}" for name, value in arguments.items()]
    asker = f"{message.channel}:user:{message.sender}" if message.sender else message.channel
    paragraphs = [f"{wording('tool')} `{title}`", "\n".join(["```", *lines, "```"]) if lines else ""]
    return "\n\n".join(filter(None, [*paragraphs, f"{wording('asked_by')} `{shown(asker)[1:-1]}`"]))


def for_someone_else(title: str, arguments: Json, message: Message, context: Context, wording: Wording) -> str:
    """The call, and what it takes to decide it: who asks, what they wrote, and what the model wrote beside it."""
    name = f" (`{shown(message.sender_name[:LONGEST_NAME])}`)" if message.sender_name else ""
    paragraphs = [
        for_sender(title, arguments, message, wording) + name,
        wording("they_wrote"),
        _quoted(_own_words(context.previous)) if context.previous else "",
        _quoted(_own_words(message)),
        f"{wording('model_wrote')}\n\n{_quoted(context.models_words)}" if context.models_words else "",
        wording("another_request") if context.has_another else "",
        wording("how_to_refuse").replace("{code}", CODE_MARK),
    ]
    return "\n\n".join(filter(None, paragraphs))


def for_a_program(title: str, arguments: Json, message: Message, has_another: bool, wording: Wording) -> str:
    """The call of another agent, which brings no words."""
    paragraphs = [
        for_sender(title, arguments, message, wording),
        wording("another_request") if has_another else "",
        wording("how_to_refuse").replace("{code}", CODE_MARK),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _own_words(message: Message) -> str:
    own = replace(message, attachments=message.files_apart_from(message.earlier))  # a thread's root is someone else's
    return as_text(replace(own, quoted="") if message.quotes_first_remark else own, _with_transcript)


def _with_transcript(file: Attachment) -> str:
    transcript = file.reading.text if file.reading and file.is_speech else ""
    return f"[{file.label}] {transcript}"


def _quoted(text: str) -> str:
    lines = [" ".join(line.split()) for line in text[:LONGEST_QUOTE].splitlines() if line.strip()]
    is_cut = len(text) > LONGEST_QUOTE or len(lines) > MOST_LINES
    quoted = "  \n".join(f"> `{shown(line)}`" for line in lines[:MOST_LINES])
    return f"{quoted} …" if is_cut else quoted
