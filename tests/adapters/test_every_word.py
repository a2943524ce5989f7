"""Words put into each kind of content, distinct or repeated, all reach the agent in order.

A sample is a shape with a `$` wherever a person would see a word, written in the order of the screen.
"""

import json
import random
import re

import pytest

from adapters.readable import marked

ROUNDS = 3


def text(**more):
    return {"tag": "text", "text": "$", **more}


def plain():
    return {"tag": "plain_text", "content": "$"}


def markdown():
    return {"tag": "markdown", "content": "- $\n- ~~$~~"}


LINK = {"tag": "a", "text": "$", "href": "https://e.example/$"}
AT = {"tag": "at", "user_id": "@_user_7", "user_name": "$"}
POST_ELEMENTS = [
    *(text(), text(style=["lineThrough"]), text(style=["bold"]), LINK, AT),
    {"tag": "code_block", "language": "GO", "text": "$\n$"},
    {"tag": "md", "text": "1. $\n2. $"},
    {"tag": "emotion", "emoji_type": "$"},
    {"tag": "hr"},
]
CARD_ELEMENTS = [
    markdown(),
    {"tag": "div", "text": plain(), "fields": [{"text": plain()}] * 3, "extra": {"tag": "button", "text": plain()}},
    {"tag": "note", "elements": [plain(), {"tag": "img", "img_key": "k", "alt": plain()}]},
    {"tag": "action", "actions": [{"tag": "button", "text": plain(), "url": "https://e.example/$"}]},
    {"tag": "column_set", "columns": [{"tag": "column", "elements": [markdown()]}] * 2},
    {"tag": "collapsible_panel", "header": {"title": plain()}, "elements": [markdown()]},
    {"tag": "form", "elements": [{"tag": "input", "label": plain(), "placeholder": plain(), "default_value": "$"}]},
    {"tag": "select_static", "placeholder": plain(), "options": [{"text": plain(), "value": "1"}] * 2},
    {"tag": "date_picker", "initial_date": "$"},
    {"tag": "checker", "checked": True, "text": plain()},
    {"tag": "person_list", "persons": [{"id": "$"}] * 2},
    {"tag": "chart", "chart_spec": {"title": {"text": "$"}, "data": {"values": [{"x": "$", "y": "$"}] * 3}}},
    {
        "tag": "table",
        "columns": [{"name": "b", "display_name": "$"}, {"name": "a", "display_name": "$", "data_type": "options"}],
        "rows": [{"b": "$", "a": [{"text": "$", "color": "red"}] * 2}] * 3,
    },
]


def feishu(some):
    header = {"title": plain(), "subtitle": plain()}
    yield "post", {"title": "$", "content": [some(POST_ELEMENTS) for _ in range(3)]}
    yield "interactive", {"header": header, "elements": some(CARD_ELEMENTS)}
    yield "interactive", {"header": header, "i18n_elements": {"en_us": some(CARD_ELEMENTS)}}
    yield "interactive", {"schema": "2.0", "header": header, "body": {"elements": some(CARD_ELEMENTS)}}
    yield "interactive", {"title": "$", "elements": [some([text(), LINK, AT])] * 2}
    yield "vote", {"topic": "$", "options": ["$"] * 3}
    yield "todo", {"summary": {"title": "$", "content": [some(POST_ELEMENTS)]}}
    yield "location", {"name": "$"}
    yield "calendar", {"summary": "$"}


def dingtalk(some):
    rich = {"richText": some([{"text": "$ "}, {"text": "$", "url": "//$"}, {"type": "at", "atName": "$"}])}
    leaves = some([{"elementType": "TEXT", "value": "$"}, {"elementType": "LINK", "text": "$", "url": "$"}])
    records = [
        {"senderNick": "$", "msgType": "text", "content": "$\n$"},
        {"senderNick": "$", "msgType": "richText", "content": rich},
        {"senderNick": "$", "msgType": "richText", "content": rich["richText"]},
        {"senderNick": "$", "msgType": "file", "fileName": "$", "downloadCode": "c"},
    ]
    yield "richText", rich
    yield "markdown", {"text": "- $\n- $"}
    yield "interactiveCard", {"cardContent": [{"elementType": "RICHTEXT", "value": "$", "children": leaves}] * 2}
    yield "actionCard", {"title": "$", "text": "$", "btns": [{"title": "$", "actionURL": "$"}] * 2}
    yield "chatRecord", {"title": "$", "chatRecord": some(records)}
    yield "audio", {"downloadCode": "c", "recognition": "$ $"}


def whatsapp(some):
    product = {"quantity": "$", "product_retailer_id": "$", "item_price": "$", "currency": "$"}
    details = [
        ("phones", [{"phone": "$"}] * 2),
        ("emails", [{"email": "$"}] * 2),
        ("org", {"company": "$", "department": "$", "title": "$"}),
        ("addresses", [dict.fromkeys(("street", "city", "state", "zip", "country"), "$")] * 2),
        ("urls", [{"url": "$"}]),
        ("birthday", "$"),
    ]
    flow = {"name": "flow", "body": "$", "response_json": '{"size": "$", "extras": ["$", "$"]}'}
    ad = {"headline": "$", "body": "$", "source_url": "$", "welcome_message": {"text": "$"}}
    yield {"type": "order", "order": {"product_items": [product] * 3, "text": "$"}}
    yield {"type": "contacts", "contacts": [{"name": {"formatted_name": "$"}, **dict(some(details))}] * 2}
    yield {"type": "interactive", "interactive": {"type": "nfm_reply", "nfm_reply": flow}}
    yield {
        "type": "interactive",
        "interactive": {"type": "list_reply", "list_reply": {"title": "$", "description": "$"}},
    }
    yield {"type": "location", "location": {"name": "$", "address": "$", "latitude": 1, "longitude": 2, "url": "$"}}
    yield {"referral": ad, "type": "image", "image": {"id": "1", "caption": "$"}}


def samples(shapes):
    """Each shape filled in, with its words. The first round repeats one word, and the later ones draw from more."""
    for round in range(ROUNDS):
        chance = random.Random(round)
        for shape in shapes(lambda parts, chance=chance: chance.sample(parts * 2, 2 * len(parts))):
            first, *rest = json.dumps(shape).split("$")
            words = [f"w{chance.randrange(10**round)}w" for _ in rest]
            filled = first + "".join(word + after for word, after in zip(words, rest, strict=True))
            yield json.loads(filled), words


def feishu_deliveries(fake, sample):
    kind, content = sample
    encoded = json.dumps(content, sort_keys=kind == "interactive")  # a card's keys come in any order
    yield fake.message("", message_type=kind, content=encoded)
    child = {"msg_type": kind, "body": {"content": encoded}, "sender": {"id": "ou_bo"}}
    quoted, forward = f"om_q{len(fake.stored)}", f"om_f{len(fake.stored)}"
    fake.stored |= {quoted: [child], forward: [child | {"upper_message_id": forward}]}
    yield fake.message("why", parent_id=quoted)
    yield fake.message("", id=forward, message_type="merge_forward")


def dingtalk_deliveries(fake, sample):
    kind, content = sample
    yield fake.message("", msgtype=kind, content=content)
    quote = {"content": "why", "repliedMsg": {"msgType": kind, "msgId": "q", "content": content}}
    yield fake.sign(json.loads(fake.message("").body) | {"text": quote})


def whatsapp_deliveries(fake, sample):
    yield fake.message("", **sample)


@pytest.mark.parametrize(
    ("shapes", "deliveries"),
    [(feishu, feishu_deliveries), (dingtalk, dingtalk_deliveries), (whatsapp, whatsapp_deliveries)],
    ids=["feishu", "dingtalk", "whatsapp"],
)
async def test_every_word_is_found_again_in_order(serve, fakes, shapes, deliveries):
    server, fake, expected = await serve(agent={"function": "describe"}), getattr(fakes, shapes.__name__), []
    for sample, words in samples(shapes):
        for delivery in deliveries(fake, sample):
            await server.deliver(delivery)
            expected.append(words)
        await server.quiet()
    runs = [json.loads(run) for run in server.runs]
    assert [re.findall(r"w\d+w", f"{run['quoted']} {run['text']}") for run in runs] == expected


def test_content_of_an_unknown_shape_keeps_repeated_values_in_their_rows():
    rows = [{"order": "A1", "sum": 40}, {"order": "A2", "sum": 40}, ["A3", 0]]
    assert marked("novel", {"title": "40", "rows": rows}) == "[novel] 40; A1 | 40; A2 | 40; A3 | 0"
