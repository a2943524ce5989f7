"""All that a person sees in a message reaches the agent. The shapes are those of aiogram's types."""

import random
import re

import pytest

from tests.support.platforms.telegram import BOT, Telegram

item = Telegram().item
STYLES = [
    "bold",
    "italic",
    "underline",
    "strikethrough",
    "spoiler",
    "subscript",
    "superscript",
    "marked",
    "code",
    "hashtag",
    "cashtag",
    "anchor_link",
    "reference",
    "reference_link",
    "email_address",
    "phone_number",
    "bank_card_number",
    "bot_command",
    "of_tomorrow",
]
MENTION = {"type": "mention", "text": "@once_bot", "username": "once_bot"}
PLACE = {"latitude": 1.5, "longitude": 2}


def paragraph(*text):
    return {"type": "paragraph", "text": [*text]}


def rich(*blocks, group=False):
    return item("", group=group, rich_message={"blocks": [*blocks]})


class Writer:
    """Makes content at random, and notes its words and files in the order in which they show."""

    def __init__(self, seed):
        self.random, self.words, self.files = random.Random(seed), [], []

    def word(self):
        self.words.append(f"w{self.random.choice([0, 0, len(self.words)])}w")
        return self.words[-1]

    def some(self, make, *arguments):
        return [make(*arguments) for _ in range(self.random.randint(1, 3))]

    def file(self, field):
        self.files.append(f"f{len(self.files)}")
        file = {"file_id": self.files[-1], "width": 1, "height": 1}
        return {field: [file] if field == "photo" else file}

    def text(self, depth=2):
        word, text = self.word, lambda: self.text(depth - 1)
        kinds = [
            lambda: self.some(text),
            lambda: {"type": self.random.choice(STYLES), "text": text()},
            lambda: {"type": "url", "text": text(), "url": f"https://{word()}.example"},
            lambda: {"type": "date_time", "text": text(), "unix_time": 1, "date_time_format": "r"},
            lambda: {"type": "text_mention", "text": text(), "user": {"id": 7}},
            lambda: {"type": "mention", "text": text(), "username": "bo_tg"},
            lambda: {"type": "custom_emoji", "custom_emoji_id": "1", "alternative_text": word()},
            lambda: {"type": "mathematical_expression", "expression": word()},
            lambda: {"type": "button", "button": {"text": text(), "url": word()}},
        ]
        return self.random.choice(kinds)() if depth else word()

    def block(self, depth=2):
        text, some, one_of = self.text, self.some, lambda kinds: self.random.choice(kinds.split())

        def blocks():
            return some(self.block, depth - 1)

        def caption():
            return {"caption": {"text": text(), "credit": text()}}

        leaves = [
            lambda: {"type": one_of("paragraph footer thinking pre heading of_tomorrow"), "text": text()},
            lambda: {"type": one_of("pullquote expandable_blockquote"), "text": text(), "credit": text()},
            lambda: {"type": "mathematical_expression", "expression": self.word()},
            lambda: {"type": "table", "caption": text(), "cells": some(some, lambda: {"text": text()})},
            lambda: {"type": "buttons", "buttons": some(lambda: {"text": text()})},
            lambda: {"type": "map", "location": PLACE, **caption()},
            lambda: {
                "type": (kind := one_of("photo video animation audio document voice_note")),
                **self.file(kind),
                **caption(),
            },
        ]
        nests = [
            lambda: {"type": "list", "items": some(lambda: {"label": self.word(), "blocks": blocks()})},
            lambda: {"type": "blockquote", "blocks": blocks(), "credit": text()},
            lambda: {"type": "details", "summary": text(), "blocks": blocks()},
            lambda: {"type": one_of("collage slideshow"), "blocks": blocks(), **caption()},
        ]
        return self.random.choice(leaves + nests if depth else leaves)()

    def other(self):
        word, some = self.word, self.some

        def words(*fields):
            return {field: word() for field in fields}

        def entity(kind):
            text = " ".join(some(word))
            return {
                "text": text,
                "entities": [{"type": kind, "offset": 0, "length": len(text), "url": "u", "unix_time": 1}],
            }

        def option():
            return {**words("text"), "media": self.file("photo")}

        kinds = [
            lambda: entity(self.random.choice([*STYLES, "pre", "text_link", "blockquote", "date_time"])),
            lambda: {"poll": {**words("description", "question"), "options": some(option), **words("explanation")}},
            lambda: {"checklist": {**words("title"), "tasks": some(words, "text")}},
            lambda: {"contact": words("first_name", "last_name", "phone_number", "vcard")},
            lambda: {"venue": {"location": PLACE, "title": word(), "address": f"{word()} Street"}, "location": PLACE},
            lambda: {"game": words("title", "description", "text") | self.file("photo")},
            lambda: {"invoice": {**words("title", "description", "currency"), "total_amount": 5}},
            lambda: {
                "giveaway": {
                    **words("prize_description"),
                    "chats": some(words, "title"),
                    "winner_count": 1,
                    "winners_selection_date": 1,
                }
            },
            lambda: {"paid_media": {"star_count": 1, "paid_media": some(self.file, "video")}, **words("caption")},
            lambda: {"audio": self.file("audio")["audio"] | words("performer", "title"), **words("caption")},
            lambda: {**self.file("live_photo"), **words("caption")},
            lambda: {"forward_origin": words("sender_user_name"), **words("text")},
            lambda: {**words("text"), "reply_markup": {"inline_keyboard": some(some, words, "text")}},
        ]
        return self.random.choice(kinds)()


async def read(adapter, sent):
    (message,) = await adapter.parse({"update_id": 9, "message": sent})
    return message


@pytest.mark.parametrize("place", [None, "reply_to_message", "external_reply"])
async def test_every_word_and_file_is_found_again_in_order(adapter, place):
    for seed in range(300):
        writer = Writer(seed)
        sent = rich(*writer.some(writer.block)) if seed % 2 else item("") | writer.other()
        message = await read(adapter, item("why?", **{place: sent}) if place else sent)
        assert re.findall(r"w\d+w", message.quoted if place else message.text) == writer.words, seed
        assert [file.ref for file in message.attachments] == writer.files, seed


async def test_blocks_keep_their_form(adapter):
    tasks = [
        {"label": f"{n}.", "blocks": [paragraph("pay")], "has_checkbox": True, "is_checked": n == 1} for n in (1, 2)
    ]
    sent = rich(
        paragraph(MENTION, " refund ", {"type": "strikethrough", "text": "400"}, " 40"),
        {"type": "list", "items": tasks},
        {"type": "table", "cells": [[{"text": "A|1"}, {"text": "40"}], [{}, {"text": "40"}]]},
        {"type": "photo", "photo": Telegram().photo("p")},
        {"type": "mathematical_expression", "expression": "x^2"},
        {"type": "hologram"},
        group=True,
    )
    assert (await read(adapter, sent)).text.split("\n") == [
        "refund ~~400~~ 40",
        "1. [x] pay",
        "2. [ ] pay",
        "| A\\|1 | 40 |",
        "|  | 40 |",
        "[image]",
        "$$x^2$$",
        "[hologram]",
    ]


async def test_quoted_lines_stay_quoted(adapter):
    sent = item("yes\nsure\nhm", entities=[{"type": "blockquote", "offset": 0, "length": 8}])
    assert (await read(adapter, sent)).text == "> yes\n> sure\nhm"


async def test_a_mention_counts_wherever_it_stands(adapter):
    command = {"type": "bot_command", "text": "/new@once_bot", "bot_command": "/new@once_bot"}
    task = {"text": "@once_bot", "text_entities": [{"type": "mention", "offset": 0, "length": 9}]}
    for sent in (
        rich({"type": "table", "cells": [[{"text": {"type": "bold", "text": MENTION}}]]}, group=True),
        rich(paragraph({"type": "text_mention", "text": "Once", "user": BOT}), group=True),
        rich(paragraph(command), group=True),
        item("", group=True, checklist={"title": "t", "tasks": [task]}),
    ):
        message = await read(adapter, sent)
        assert not (message.ignored or message.unreadable)
    for sent in (
        rich(paragraph(MENTION | {"username": "bo_tg"}), group=True),
        item("hi", group=True, reply_to_message=rich(paragraph(MENTION))),
        item("", group=True, hologram={"words": "hi"}),
    ):
        assert await adapter.parse({"update_id": 9, "message": sent}) == []


async def test_what_cannot_be_read_and_may_be_for_the_bot_leaves_a_record(adapter):
    deep = paragraph("hi")
    for _ in range(60):
        deep = {"type": "blockquote", "blocks": [deep]}
    for sent in (rich(deep, group=True), rich({"type": "list"}, group=True), item("hi", group=True, entities=[{}])):
        assert (await read(adapter, sent)).unreadable
    assert (await read(adapter, item("", group=True, hologram={"words": "@once_bot hi"}))).ignored


async def test_two_edits_of_blocks_in_one_second_are_told_apart(adapter):
    edits = [{"update_id": 9, "edited_message": rich(paragraph(text)) | {"edit_date": 1}} for text in "ab"]
    (first,), (second,) = [await adapter.parse(edit) for edit in edits]
    assert first.key != second.key
