"""What a message says and holds, and whom it names."""

from collections.abc import Callable, Iterator
from typing import Any

from gateway import Attachment

from ..readable import marked
from . import media, rich
from .entities import Bot, Entity, entities_of, moment, written

Item = dict[str, Any]  # Telegram's Message

_OF_OTHER_MESSAGES = ("reply_to_message", "external_reply", "quote", "pinned_message")


def read(item: Item, bot: Bot | None = None) -> tuple[str, list[Attachment]]:
    """All that shows of a message: its text, without the bot's name, and its files."""
    reader = rich.Reader(bot)
    lines = [
        _forwarded(item),
        media.described(item),
        *(describe(item[kind], reader) for kind, describe in _DESCRIBED.items() if kind in item),
        reader.blocks(item["rich_message"]["blocks"]).strip() if "rich_message" in item else "",
        written(item, _text_field(item), bot),
        *(" ".join(map(reader.button, row)) for row in item.get("reply_markup", {}).get("inline_keyboard", ())),
    ]
    if "rich_message" in item and not any(lines) and not any(_entities(item)):
        lines = ["[rich_message]"]
    return "\n".join(filter(None, lines)), media.file_in(item) + reader.files


def _text_field(item: Item) -> str:
    return "text" if item.get("text") else "caption"


def name_of(who: dict[str, Any]) -> str:
    """Of a person or a chat."""
    return str(who.get("title") or " ".join(filter(None, (who.get("first_name"), who.get("last_name")))))


def _forwarded(item: Item) -> str:
    """A line that marks a forwarded message. With it, someone else's words cannot count as an answer or a command."""
    if not (origin := item.get("forward_origin")):
        return ""
    author = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or {}
    return f"[forwarded from {name_of(author) or origin.get('sender_user_name') or 'someone'}]"


def _line(kind: str, *parts: object) -> str:
    return f"[{kind}] {'; '.join(str(part) for part in parts if part)}".rstrip()


def _poll(poll: Item, reader: rich.Reader) -> str:
    def option(index: int, one: Item) -> str:
        votes = one.get("voter_count") and f"(votes: {one['voter_count']})"
        correct = "(correct)" if index in poll.get("correct_option_ids", [poll.get("correct_option_id")]) else ""
        return " ".join(filter(None, (written(one, "text"), reader.media(one.get("media", {})), votes, correct)))

    return _line(
        "closed poll" if poll.get("is_closed") else "poll",
        reader.media(poll.get("media", {})),
        written(poll, "description"),
        written(poll, "question"),
        *(option(index, one) for index, one in enumerate(poll["options"])),
        written(poll, "explanation"),
        reader.media(poll.get("explanation_media", {})),
    )


def _checklist(checklist: Item, _: rich.Reader) -> str:
    tasks = (f"- [{'x' if one.get('completion_date') else ' '}] {written(one, 'text')}" for one in checklist["tasks"])
    return "\n".join([_line("checklist", written(checklist, "title")), *tasks])


def _giveaway(giveaway: Item, _: rich.Reader) -> str:
    return _line(
        "giveaway",
        giveaway.get("prize_description"),
        giveaway.get("prize_star_count") and f"{giveaway['prize_star_count']} stars",
        (months := giveaway.get("premium_subscription_month_count")) and f"{months} months of Premium",
        *map(name_of, giveaway.get("chats", ())),
        f"winners: {giveaway['winner_count']}",
        *map(name_of, giveaway.get("winners", ())),
        moment(giveaway["winners_selection_date"]),
    )


def _paid_media(paid: Item, reader: rich.Reader) -> str:
    return _line(
        "paid_media", f"{paid['star_count']} stars", *(reader.media(one) or "[locked]" for one in paid["paid_media"])
    )


def _price(amount: int, currency: str) -> str:
    return f"{amount} in the smallest unit of {currency}"


def _suggested_post(post: Item, _: rich.Reader) -> str:
    price, date = post.get("price"), post.get("send_date")
    return _line("suggested post", price and _price(price["amount"], price["currency"]), date and moment(date))


_DESCRIBED: dict[str, Callable[[Item, rich.Reader], str]] = {
    "suggested_post_info": _suggested_post,
    "poll": _poll,
    "checklist": _checklist,
    "giveaway": _giveaway,
    "giveaway_winners": _giveaway,
    "paid_media": _paid_media,
    "contact": lambda one, _: _line("contact", name_of(one), one.get("phone_number"), one.get("vcard")),
    "dice": lambda one, _: f"[dice] {one.get('emoji')} {one.get('value')}",
    "game": lambda one, reader: _line(
        "game", one["title"], one["description"], written(one, "text"), reader.media(one)
    ),
    "invoice": lambda one, _: _line(
        "invoice", one["title"], one["description"], _price(one["total_amount"], one["currency"])
    ),
    "story": lambda one, _: marked("story", one),
}


def _values(item: Item) -> Iterator[Any]:
    """Every value within a message's own content, of whatever shape and depth."""
    left = [value for name, value in item.items() if name not in _OF_OTHER_MESSAGES]
    while left:
        yield (value := left.pop())
        if isinstance(value, dict | list):
            left.extend(value.values() if isinstance(value, dict) else value)


def _entities(item: Item) -> Iterator[Entity]:
    """The entities of every text in a message, and the mentions and commands in its blocks."""
    for holder in (item, *(value for value in _values(item) if isinstance(value, dict))):
        if holder.get("type") in ("mention", "text_mention", "bot_command") and "offset" not in holder:
            yield rich.as_entity(holder)
        for name in holder:
            if name.endswith("entities"):
                yield from entities_of(holder, name.removesuffix("entities").rstrip("_") or "text")


def has_usernames(item: Item) -> bool:
    """Whether it takes the bot's username to tell if the message names the bot."""
    if any(entity.kind in ("mention", "bot_command") and "@" in entity.text for entity in _entities(item)):
        return True
    return not {"text", "caption"} & {*item} and any(isinstance(one, str) and "@" in one for one in _values(item))


def mentions(item: Item, bot: Bot) -> bool:
    return any(entity.is_mention_of(bot) or entity.is_command_for(bot) for entity in _entities(item))


def holds_username(item: Item, bot: Bot) -> bool:
    """For a kind of message that we cannot read: whether the bot's name is anywhere in it."""
    name = f"@{bot.username.lower()}"
    return bool(bot.username) and any(isinstance(value, str) and name in value.lower() for value in _values(item))


def commands_another_bot(item: Item, bot: Bot) -> bool:
    commands = [entity for entity in entities_of(item, _text_field(item)) if entity.kind == "bot_command"]
    return any(one.start == 0 and "@" in one.text and not one.is_command_for(bot) for one in commands)
