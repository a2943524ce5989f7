"""Slack's mrkdwn, as an agent reads it."""

import re

_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}
_REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
# Code and references are matched only to be passed over: a tilde in them strikes nothing.
# Each branch begins with a fixed character, which lets `re` skip other text fifteen times as fast.
_STRUCK = re.compile(r"```[^`]*+```|`[^`\n]*+`|<[^<>]*+>|~(?=[^\s~])(?<![\w~]~)([^~\n]++)(?<=\S)~(?![\w~/])")


def mentioned(text: str) -> set[str]:
    return {found[1][1:] for found in _REFERENCE.finditer(text) if found[1][0] == "@"}


def read(text: str, bot: str = "") -> str:
    """Without the bot's own mention, and with what is struck through marked as in Markdown."""
    return decoded(_STRUCK.sub(lambda found: f"~~{found[1]}~~" if found[1] else found[0], text), bot)


def decoded(text: str, bot: str = "") -> str:
    """Undo Slack's references and escapes, and leave all else as it was typed."""
    return unescaped(_REFERENCE.sub(lambda found: _reference(found[1], found[2] or "", bot), text))


def unescaped(text: str) -> str:
    return re.sub("|".join(_ENTITIES), lambda found: _ENTITIES[found[0]], text)


def link(label: str, url: str) -> str:
    if label in (url, re.sub(r"^\w+:(//)?", "", url)):  # Slack made the link from what was typed
        return label
    return f"{label} ({url})" if label and url else label or url


def _reference(target: str, label: str, bot: str) -> str:
    """What stands in angle brackets: a person, a channel, a group of people, a date or a link."""
    if bot and target == f"@{bot}":
        return ""
    if target[0] in "@#":
        return target[0] + (label or target[1:])
    if target[0] == "!":
        return label if label and "^" in target else "@" + target[1:].removeprefix("subteam^")
    return link(label, target)
