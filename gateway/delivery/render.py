"""Turns an agent's Markdown into the parts that one account sends."""

import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import regex
from markdown_it.common.utils import unescapeAll

from ..channel.channel import Channel
from ..config.notices import Notices
from ..ledger.consent.naming import CODE_MARK, are_numbered
from ..model.content import Part
from ..model.language import Language
from ..model.mentions import Mention, Mentioning
from ..support.background import in_background
from ..support.jsonio import well_formed
from .split import split

MAX_REPLY = 1_000_000
QUICK_TO_FORMAT = 500  # characters; odd Markdown of more could hold up acks
# A direction override, also as an HTML entity. With one, a requester could make "0001" read as "1000".
_OVERRIDE = re.compile("[\u202d\u202e]|&#(?:x0*202[de]|0*823[78]);", re.IGNORECASE)
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
START_OF_LINE = 200  # characters in which a heading is looked for; normalising more could take long


def _as_read(line: str) -> str:
    """The start of a line, without entities, invisible characters, wide forms or extra spaces."""
    visible = _INVISIBLE.sub("", unescapeAll(line))
    return unicodedata.normalize("NFKC", " ".join(visible.split())[:START_OF_LINE])


def _before_heading(notices: Notices) -> re.Pattern[str] | None:
    """Matches the markup at the start of a line, if the heading above a colleague's words follows."""
    headings = {_as_read(notices.wording(language)["colleague"]) for language in get_args(Language)} - {""}
    emphasis, markup = "[*_~`]{0,6}", r"(?:[^\w\n]|_){0,20}"
    words = "|".join(emphasis.join(map(re.escape, heading)) for heading in sorted(headings))
    return re.compile(rf"(?i){markup}(?=(?:{words}){markup}(?:$|[·:]))") if headings else None


def _marked(line: str, heading: re.Pattern[str]) -> str:
    """Mark a line of the bot's that reads like the heading. The mark goes inside the line's markup, if it can."""
    if not (found := heading.match(_as_read(line))):
        return line
    at = found.end() if line.startswith(found[0]) else 0
    return f"{line[:at]}🤖 {line[at:]}"


class Renderer:
    def __init__(self, channel: Channel, notices: Notices) -> None:
        self._channel = channel
        self._adapter = channel.adapter
        self._has_buttons = channel.has_buttons
        self._notices = notices
        self.language = channel.account.settings.language or notices.language
        self._heading = _before_heading(notices) if channel.account.settings.desk else None
        self._thread = ThreadPoolExecutor(1, "render")  # one text at a time bounds the memory

    def wording(self, language: Language) -> dict[str, str]:
        """The notices in a message's language, unless this account is set to one."""
        return self._notices.wording(language if self.language == "auto" else self.language)

    def notices(self, language: Language) -> dict[str, list[str]]:
        return {name: self.parts(text.replace("{code}", CODE_MARK)) for name, text in self.wording(language).items()}

    def parts(self, text: str, spare: int = 0) -> list[str]:
        """Format a text and split it into parts, leaving `spare` room in each."""
        if len(text) > MAX_REPLY:
            raise ValueError(f"a reply holds at most {MAX_REPLY:,} characters, not {len(text):,}")
        text = well_formed(text)
        return split(self._adapter.format(text) or text, self._adapter.reply_limit - spare, self._adapter.measure)

    async def render(self, text: str, spare: int = 0, *, is_bots: bool = True) -> list[str]:
        """Return the text's `parts`. A long text is rendered in a thread, so that it does not delay acks."""
        parts = self._marked_parts if self._heading and is_bots else self.parts
        if len(text) < QUICK_TO_FORMAT:
            return parts(text, spare)
        return await in_background(self._thread, parts, text, spare)

    def _marked_parts(self, text: str, spare: int = 0) -> list[str]:
        """The `parts` of the bot's own text, which must not pass for a colleague's."""
        assert self._heading
        return self.parts("".join(_marked(line, self._heading) for line in text.splitlines(keepends=True)), spare)

    async def reply(self, text: str, people: list[Mention]) -> list[Part]:
        """Return the parts of a reply. The first part mentions these people."""
        if not people:
            return [*await self.render(text)]
        if not self._channel.fits_mentions(people):
            raise ValueError(f"{len(people)} mentions do not fit one message on {self._channel.id}; mention fewer")
        first, *rest = await self.render(text, self._channel.room_for(people)) or [""]
        return [Mentioning(first, people), *rest]

    async def question(
        self, text: str, choices: list[str] | None, group: bool, language: Language, room: int = 0
    ) -> tuple[list[str], list[str], str, str]:
        """Render a question. `choices` is None for an approval, and `room` is the space to leave for mentions.

        Returns its parts, its buttons' labels, the list to show without buttons, and the reminder to mention the bot.
        """
        text = _OVERRIDE.sub("\ufffd", text)
        wording, marker = self.wording(language), "{}." if are_numbered(choices or []) else "-"
        listed = "\n".join(f"{marker.format(number)} {choice}" for number, choice in enumerate(choices or (), 1))
        reminder = wording["mention"] if group and self._adapter.needs_mention else ""
        labels = [wording["yes"], wording["no"]] if choices is None else choices
        (hint, for_hint), (ending, for_ending) = self._line_below(listed), self._line_below(reminder)
        most = (self._adapter.reply_limit - room) / 2
        if self._has_buttons and labels and for_hint + for_ending < most:
            return await self.render(text, for_hint + for_ending + room), labels, hint, ending
        text = f"{text}\n\n{listed}" if listed else text
        if for_ending < most:
            return await self.render(text, for_ending + room), [], "", ending
        return await self.render(f"{text}\n\n{reminder}", room), [], "", ""

    def _line_below(self, text: str) -> tuple[str, int]:
        """A text that goes under a question, formatted, and how much of the last part it takes."""
        formatted = self._adapter.format(well_formed(text)) if text else ""
        return formatted, self._adapter.measure(f"\n\n{formatted}") if formatted else 0
