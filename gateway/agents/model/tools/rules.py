"""The operator's rules for one call. Each fails closed. No I/O."""

from typing import Any

import regex

from ....model.address import Address, plain_id
from ....model.message import Message
from ..prompt import Json
from .arguments import BadCall, shown
from .settings import Bounds, ToolSettings

MATCH_TIMEOUT = 0.1  # seconds


def may_call(settings: ToolSettings, message: Message) -> bool:
    return settings.only is None or not message.sender_ids.isdisjoint(map(plain_id, settings.only))


def check_key(arguments: Json, settings: ToolSettings) -> None:
    """Raise `BadCall` if a key has another spelling than `key_pattern`, since that would count as another key."""
    for name, pattern in settings.key_patterns.items():
        try:
            fits = regex.fullmatch(pattern, str(arguments.get(name)), regex.ASCII, timeout=MATCH_TIMEOUT)
        except TimeoutError:
            fits = None
        if not fits:
            raise BadCall(f"{name} must match the pattern {pattern}")


def exemption(arguments: Json, settings: ToolSettings) -> str:
    """Return the rule under which a call needs no question, in words. Empty if it needs one."""
    spellings = [name.casefold() for name in arguments]  # a server that ignores case might read the other
    for name, bounds in settings.unless.items():
        if spellings.count(name.casefold()) != 1 or not _is_within(arguments.get(name), bounds):
            return ""
    return " and ".join(f"{name} is {shown(arguments[name])}, {bounds}" for name, bounds in settings.unless.items())


def _is_within(value: Any, bounds: Bounds) -> bool:
    if bounds.one_of:  # in Python, true equals 1
        return any(value == one and isinstance(value, bool) == isinstance(one, bool) for one in bounds.one_of)
    return type(value) in (int, float) and bounds.min <= value <= bounds.max


def approvers(settings: ToolSettings, message: Message) -> list[str]:
    """Return who may approve the sender's call; nobody stands for the sender. Raises `BadCall` if no one may."""
    people = settings.by or ([Address.parse(settings.to).id] if settings.to else [])
    if settings.self_approval:
        return people
    if others := [person for person in people if plain_id(person) not in message.sender_ids]:
        return others
    raise BadCall("it needs the approval of someone other than the sender, and nobody else may give it")
