"""Nothing that a sender can see in their message is dropped in silence.

Each platform has one table of inputs, which only grows: add a row for each new input, and remove none.
"""

import json

import pytest

from tests.support.endpoint import Endpoint
from tests.support.shop import code
from tests.support.waiting import until


def text(value, **more):
    return {"tag": "text", "text": value, **more}


def card(written, *elements):
    return "interactive", {"user_dsl": json.dumps({"body": {"elements": elements}})}, written, []


SHEET = {"file_key": "file_v3_a1", "file_name": "march.xlsx", "is_folder": False}
CARD = {
    "header": {"title": {"tag": "plain_text", "content": "Invoice 88"}, "template": "red"},
    "body": {
        "elements": [
            {"tag": "markdown", "content": "is **overdue**"},
            {"tag": "img", "img_key": "k"},
            {"tag": "table", "rows": [{"c1": "Lamp", "c2": 12}]},
            {
                "tag": "button",
                "text": {"content": "Open"},
                "value": {"text": "hidden"},
                "behaviors": [{"type": "open_url", "default_url": "https://pay.example"}],
            },
        ]
    },
}
POST = {
    "title": "Title",
    "content": [
        [
            {"tag": "text", "text": "see "},
            {"tag": "a", "text": "this", "href": "u"},
            {"tag": "at", "user_name": "Bo"},
        ],
        [{"tag": "code_block", "language": "GO", "text": "x\n"}, {"tag": "img", "image_key": "k"}],
    ],
}
WRITTEN = "Title\nsee [this](u)@Bo\n```go\nx\n```"
FEISHU = [
    ("post", POST, WRITTEN, [["image", "", ""]]),
    ("post", {"zh_cn": POST}, WRITTEN, [["image", "", ""]]),
    ("image", {"image_key": "k"}, "", [["image", "", ""]]),
    ("file", {"file_key": "k", "file_name": "a.pdf"}, "", [["file", "a.pdf", ""]]),
    ("audio", {"file_key": "k"}, "", [["audio", "", ""]]),
    ("media", {"file_key": "k", "file_name": "a.mp4"}, "", [["video", "a.mp4", ""]]),
    ("sticker", {"file_key": "k"}, "[sticker]", []),
    ("location", {"name": "Home", "latitude": "1"}, "[location] Home; latitude 1", []),
    (
        "interactive",
        {"title": "T", "elements": [[{"tag": "text", "text": "body"}]]},
        "[card] T; body",
        [],
    ),
    ("merge_forward", "Merged and Forwarded Message", "[forwarded messages that could not be fetched]", []),
    ("post", {"content": [[text("Check")]], "files": [SHEET]}, "Check", [["file", "march.xlsx", ""]]),
    ("post", {"content": [], "files": [SHEET | {"is_folder": True}]}, "[folder] march.xlsx", []),
    ("post", {"content": [text("Room "), text("204")]}, "Room 204", []),
    ("post", {"content": [[text("Pay "), text("9", style=["lineThrough"]), text("50")]]}, "Pay ~~9~~50", []),
    (
        "post",
        {"content": [[{"tag": "novel", "title": "Q3", **SHEET}]]},
        "[novel] Q3; march.xlsx",
        [["file", "march.xlsx", ""]],
    ),
    ("post", {"content": [[text("a "), {"tag": "novel"}, {"tag": "a", "href": "u"}]]}, "a [novel]u", []),
    (
        "interactive",
        {"elements": [[text("Update your app")]], "user_dsl": json.dumps(CARD)},
        "[card] [color: red]; Invoice 88; is **overdue**; [image]; Lamp; 12; Open; https://pay.example",
        [],
    ),
    ("audio", {"file_key": "k", "speech_to_text": "Book room four"}, "Book room four", [["audio", "", ""]]),
    (
        "novel",
        {"title": "A new kind", "parts": [SHEET]},
        "[novel] A new kind; march.xlsx",
        [["file", "march.xlsx", ""]],
    ),
    ("text", {"text": "@_allowed @_all"}, "@_allowed @all", []),
    ("post", {"zh_cn": {"content": []}, "en_us": {"content": [[]], "content_v2": [[text("Hi")]]}}, "Hi", []),
    ("post", {"content": [[text("12"), {"tag": "img", "image_key": "k"}, text("50")]]}, "12 50", [["image", "", ""]]),
    ("todo", {"summary": {"content": [[text("9", style=["lineThrough"])]]}}, "[task] ~~9~~", []),
    (
        "interactive",
        {"user_dsl": "{}", "elements": [{"i18n": {"en_us": "Hi"}}, {"tag": "chart"}, {"tag": "at", "user_name": "Bo"}]},
        "[card] Hi; [chart]; @Bo",
        [],
    ),
    ("share_user", {"user_id": "ou_9"}, "[shared contact] ou_9", []),
    (
        "post",
        {"content": [[text("Run"), {"tag": "code_block", "language": "SQL", "text": "x"}, text("today")]]},
        "Run\n```sql\nx\n```\ntoday",
        [],
    ),
    (
        "post",
        {"content": [[text("a"), {"tag": "hr"}, {"tag": "code_block", "text": "```"}]]},
        "a\n---\n````\n```\n````",
        [],
    ),
    ("post", {"content": [[{"tag": "markdown", "text": " **now**"}]]}, "**now**", []),
    (
        "post",
        {"content": [[text("Run"), {"tag": "md", "text": "```sql\nx\n```"}, text("today")]]},
        "Run\n```sql\nx\n```\ntoday",
        [],
    ),
    ("post", {"content": [[text("Run "), {"tag": "md", "text": "```x```"}, text(" now")]]}, "Run ```x``` now", []),
    card(
        "[card]\nOrder | Refund (¥) | On\nA1 | 40 | 1970-01-02 00:00 UTC\nA2 | 40 | \nA3 \\| 9 x | 0 | \nDone",
        {
            "tag": "table",
            "columns": [
                {"name": "z", "display_name": "Order"},
                {"name": "a", "display_name": "Refund", "format": {"symbol": "¥"}},
                {"name": "d", "display_name": "On", "data_type": "date"},
            ],
            "rows": [{"a": 40, "d": 86_400_000, "z": "A1"}, {"a": 40, "z": "A2"}, {"a": 0, "z": "A3 | 9\nx"}],
        },
        text("Done"),
    ),
    card(
        "[card]\nA1 | 40\nA2 | 40",
        *[
            {"tag": "column_set", "columns": [{"tag": "column", "elements": [text(cell)]} for cell in row]}
            for row in (("A1", "40"), ("A2", "40"))
        ],
    ),
    card(
        "[card] [chart]; Sales\nday | sum\nMon | 4\nTue | 4",
        {
            "tag": "chart",
            "chart_spec": {
                "title": {"text": "Sales"},
                "data": [{"values": [{"day": "Mon", "sum": 4}, {"day": "Tue", "sum": 4}]}],
            },
        },
    ),
    card(
        "[card] [x] Paid; [ ] Sent; ~~9~~; ask @ou_9; [img_combination]",
        {"tag": "checker", "name": "c1", "checked": True, "text": {"content": "Paid"}},
        {"tag": "checker", "text": {"content": "Sent"}},
        text("9", style=["lineThrough"]),
        {"tag": "markdown", "content": "ask <at id=ou_9></at>"},
        {"tag": "img_combination"},
    ),
    card(
        "[card]\nA1 | 40\nA2 | \n | 15\nEnd",
        *[[*map(text, row)] for row in (("A1", "40"), ("A2", ""), ("", "15"), ("End",))],
    ),
    ("interactive", {"type": "template", "data": {"template_variable": {"sum": 40}}}, "[card] sum: 40", []),
    ("todo", {"summary": {"content": [[{"tag": "img", "image_key": "k"}]]}}, "[task]", [["image", "", ""]]),
]
OWN_REPLY = {"elementType": "RICHTEXT", "children": [{"value": "{}"}, {"elementType": "TEXT", "value": "Invoice 88"}]}
FORWARD = {
    "summary": json.dumps(["Wen:Move it to Friday", "Bo:[file]", "Li:ok"]),
    "chatRecord": json.dumps(
        [
            {"msgType": "text", "content": "Move it to Friday"},
            {"msgType": "file", "fileName": "rota.pdf", "downloadCode": "c"},
        ]
    ),
}
FORWARDED = "[forwarded chat]\nWen: Move it to Friday\nBo: [rota.pdf]\nLi:ok"


def quoting(kind, content):
    return (
        "text",
        {"text": {"content": "why", "repliedMsg": {"msgType": kind, "msgId": "q", "content": content}}},
        "why",
    )


def rich(*items):
    return "richText", {"content": {"richText": [*items]}}


RICH = {"richText": [{"text": "@Bot see "}, {"type": "picture", "downloadCode": "c"}, {"text": "this"}]}
QUOTE = {"msgType": "text", "msgId": "q", "content": {"text": "earlier"}}
DINGTALK = [
    ("richText", {"content": RICH}, "see this", [["image", "", ""]], ""),
    (
        "richText",
        {"content": {"richText": [{"text": t} for t in ("@Bot", "不要删", "\n", "谢谢")]}},
        "不要删\n谢谢",
        [],
        "",
    ),
    ("picture", {"content": {"downloadCode": "c"}}, "", [["image", "", ""]], ""),
    ("audio", {"content": {"downloadCode": "c", "recognition": "你好"}}, "你好", [["audio", "", ""]], ""),
    ("video", {"content": {"downloadCode": "c"}}, "", [["video", "", ""]], ""),
    ("file", {"content": {"downloadCode": "c", "fileName": "a.pdf"}}, "", [["file", "a.pdf", ""]], ""),
    ("chatRecord", {"content": {"summary": "Bo: hi", "chatRecord": "[]"}}, "[forwarded chat]\nBo: hi", [], ""),
    ("interactiveCard", {"content": {"biz_custom_action_url": "u"}}, "[document] u", [], ""),
    ("text", {"text": {"content": " why", "isReplyMsg": True, "repliedMsg": QUOTE}}, "why", [], "earlier"),
    (
        "text",
        {"text": {"content": "odd", "isReplyMsg": True, "repliedMsg": {"content": 3}}},
        "odd",
        [],
        "[message]",
    ),
    (
        *rich({"text": "@小助手请不要删除"}, {"type": "picture", "downloadCode": "c"}),
        "@小助手请不要删除",
        [["image", "", ""]],
        "",
    ),
    (*rich({"text": "@Transactional fails @Bot"}), "@Transactional fails @Bot", [], ""),
    (*rich({"text": "12"}, {"downloadCode": "c"}, {"text": "50"}), "12 50", [["image", "", ""]], ""),
    (*quoting(None, {"downloadCode": "c"}), [["image", "", ""]], "[image]"),
    (*quoting("novel", {"text": "QUJDREVGR0g=||3||1||70"}), [], "[novel] [an encrypted message]"),
    (
        *quoting(
            "chatRecord",
            {"summary": "Wen:Plan\nTime: 10\nBo:a.xlsx", "chatRecord": ["Plan\nTime: 10", {"msgType": "x"}]},
        ),
        [],
        "[forwarded chat]\nWen: Plan\n  Time: 10\nBo: [x] a.xlsx",
    ),
    (
        *quoting(
            "chatRecord",
            {"title": "Chat\nLi: a", "chatRecord": [{"senderNick": "Bo\nLi", "content": "hi\rLi: b"}, "Li: c"]},
        ),
        [],
        "[forwarded chat] Chat Li: a\nBo Li: hi\n  Li: b\nsomeone: Li: c",
    ),
    (*rich({"text": "@Bot删 这个"}), "@Bot删 这个", [], ""),
    (*rich({"type": "novel", "title": "Q3", "downloadCode": "c"}), "[novel] Q3", [["file", "", ""]], ""),
    (*quoting("interactiveCard", {"cardContent": [OWN_REPLY]}), [], "Invoice 88"),
    (*quoting("text", {"text": "QUJDREVGR0g=\nSUpLTE1OT1A=||3||1||70"}), [], "[an encrypted message]"),
    (*quoting("file", {"fileName": "a.pdf", "downloadCode": "c"}), [["file", "a.pdf", ""]], "[a.pdf]"),
    (*quoting("chatRecord", FORWARD), [["file", "rota.pdf", ""]], FORWARDED),
    ("chatRecord", {"content": FORWARD}, FORWARDED, [["file", "rota.pdf", ""]], ""),
    ("novel", {"content": {"title": "A new kind"}}, "[novel] A new kind", [], ""),
    ("text", {"text": {"content": "@Helper /new"}}, "/new", [], ""),
    ("text", {"text": {"content": "/new @小助手"}}, "/new", [], ""),
    ("text", {"text": {"content": "@Transactional fails"}}, "@Transactional fails", [], ""),
    ("text", {"text": {"content": "@Bo /new"}, "atUsers": [{}, {}]}, "@Bo /new", [], ""),
    ("text", {"text": {"content": "@Helper\u2005/new"}}, "/new", [], ""),
    ("text", {"text": {"content": "@小助手不要/new"}}, "@小助手不要/new", [], ""),
    (
        *quoting("interactiveCard", {"cardContent": [{"elementType": "IMAGE", "downloadCode": "c"}]}),
        [["image", "", ""]],
        "[image]",
    ),
    ("novel", {"content": {"parts": [{"fileName": "a", "downloadCode": "c"}]}}, "[novel] a", [["file", "a", ""]], ""),
]


def typed(kind, content, words, files):
    return {"type": kind, kind: content, "context": {"id": "first"}}, words, files, "first words"


PRODUCT = {"product_retailer_id": "TEA", "quantity": 2, "item_price": 3, "currency": "EUR"}
CONTACT = {
    "name": {"formatted_name": "Bo"},
    "org": {"company": "Acme"},
    "addresses": [{"city": "Oslo", "type": "HOME"}],
}
ANSWERS = {"city": "北京", "photos": [{"id": 7, "mime_type": "image/jpeg", "file_name": "a.jpg"}]}
WHATSAPP = [
    ({"referral": {"source_type": "ad", "headline": "Oak desk"}}, "hi", [], "[ad] Oak desk"),
    ({"context": {"forwarded": True}}, "hi", [], "[forwarded]"),
    ({"context": {"id": "first"}}, "hi", [], "first words"),
    ({"context": {"id": "unheard of"}}, "hi", [], "[a quoted message that could not be fetched]"),
    ({"type": "contacts", "contacts": [CONTACT]}, "[contact] Bo, Acme, Oslo", [], ""),
    (
        {"type": "gif", "gif": {"id": "1", "mime_type": "a/b", "caption": "ha"}},
        "[gif] ha",
        [["file", "", "a/b"]],
        "",
    ),
    typed("image", {"id": "1", "mime_type": "image/png", "caption": "look"}, "look", [["image", "", "image/png"]]),
    typed("document", {"id": "1", "filename": "../a.pdf"}, "", [["file", "../a.pdf", ""]]),
    *[typed(kind, {"id": "1"}, "", [[kind, "", ""]]) for kind in ("audio", "video", "sticker")],
    typed("location", {"latitude": 1.5, "longitude": 0, "name": "Home"}, "[location] Home; 1.5, 0", []),
    typed("contacts", [{"name": {"formatted_name": "Bo"}, "phones": [{"phone": "+1 2"}]}], "[contact] Bo, +1 2", []),
    typed("interactive", {"type": "list_reply", "list_reply": {"id": "x", "title": "Tea"}}, "Tea", []),
    typed("interactive", {"type": "nfm_reply", "nfm_reply": {"response_json": '{"a":1}'}}, '{"a":1}', []),
    typed("button", {"payload": "p", "text": "Stop"}, "Stop", []),
    typed("order", {"text": "", "product_items": [PRODUCT]}, "[order]\n2 x TEA at 3 EUR", []),
    ({"referral": {"source_type": "post", "media_type": "video", "body": "Oak"}}, "hi", [], "[post] [video]; Oak"),
    typed(
        "interactive",
        {"type": "nfm_reply", "nfm_reply": {"body": "Sent", "response_json": json.dumps(ANSWERS)}},
        f"Sent\n{json.dumps(ANSWERS, ensure_ascii=False)}",
        [["image", "a.jpg", "image/jpeg"]],
    ),
]


async def seen(server, *names):
    await server.quiet()
    return [tuple(json.loads(line)[name] for name in names) for line in server.runs]


async def test_feishu(serve, fakes):
    server = await serve(agent={"function": "describe"})
    for kind, content, *_ in FEISHU:
        encoded = content if isinstance(content, str) else json.dumps(content)
        await server.deliver(fakes.feishu.message("", message_type=kind, content=encoded))
    await server.deliver(fakes.feishu.message("", content="not JSON"))
    await server.reaches(*["done"] * len(FEISHU), "failed")
    found, unfetched = await seen(server, "text", "attachments"), "\n[the full card could not be fetched]"
    assert [(text.removesuffix(unfetched), files) for text, files in found] == [case[2:] for case in FEISHU]


async def test_dingtalk(serve, fakes):
    server, fake = await serve(agent={"function": "describe"}), fakes.dingtalk
    for kind, body, *_ in DINGTALK:
        event = json.loads(fake.message("", msgtype=kind, group=True, atUsers=[{}]).body)
        await server.deliver(fake.sign(event | {"createAt": str(event["createAt"])} | body))
    assert await seen(server, "text", "attachments", "quoted") == [case[2:] for case in DINGTALK]


async def test_whatsapp(serve, fakes):
    server = await serve(agent={"function": "describe"})
    await server.deliver(fakes.whatsapp.message("first words", id="first"))
    for fields, *_ in WHATSAPP:
        await server.deliver(fakes.whatsapp.message("hi", **fields))
    assert (await seen(server, "text", "attachments", "quoted"))[1:] == [case[1:] for case in WHATSAPP]
    assert (await seen(server, "quoted_id"))[1:] == [(case[0].get("context", {}).get("id", ""),) for case in WHATSAPP]


async def test_what_holds_nothing_starts_no_run_and_needs_nobody_but_a_bare_mention_runs(serve, fakes, listen):
    endpoint = Endpoint()
    endpoint.origin = await listen(endpoint.routes)
    server = await serve(agent=endpoint.agent("openai"))
    for delivery in (
        fakes.feishu.message(" "),
        fakes.feishu.message("", content=""),
        fakes.whatsapp.message("", type="unsupported", unsupported={"type": "edit"}, errors=[{"code": 131051}]),
        fakes.feishu.message("", group=True),
    ):
        await server.deliver(delivery)
    await server.reaches("ignored", "ignored", "ignored", "done")
    assert endpoint.body(0)["messages"] == [{"role": "user", "content": "ou_ada: [no text]"}]


async def test_each_feishu_topic_has_its_own_history(serve, fakes, listen):
    endpoint = Endpoint()
    endpoint.origin = await listen(endpoint.routes)
    server = await serve(agent=endpoint.agent("openai"))
    for count, topic in enumerate("aba", 1):
        await server.deliver(fakes.feishu.message(f"in {topic}", group=True, thread_id=f"omt_{topic}"))
        await fakes.feishu.sees(count)
    assert [len(endpoint.body(index)["messages"]) for index in range(3)] == [1, 1, 3]


def item(id, kind, content, upper=None):
    body = {
        "message_id": id,
        "msg_type": kind,
        "body": {"content": json.dumps(content)},
        "sender": {"id": "ou_bo", "sender_name": "Bo"},
    }
    return body | ({"upper_message_id": upper} if upper else {})


@pytest.mark.every_store
async def test_feishus_quotes_and_forwards_are_fetched_after_the_ack_and_a_failure_is_told(serve, fakes):
    server, fake = await serve(agent={"function": "describe"}), fakes.feishu
    fake.stored["om_q"] = [item("om_q", "post", {"content": [[text("Totals")]], "files": [SHEET]})]
    fake.stored["om_f"] = [
        item("om_f", "merge_forward", ""),
        item("om_1", "text", {"text": "Move it"}, "om_f"),
        item("om_2", "merge_forward", "", "om_f"),
        item("om_3", "file", SHEET, "om_2"),
    ]
    fake.stored["om_c"] = [item("om_c", "interactive", {"schema": "2.0", **CARD})]
    fake.fetches.clear()
    await server.deliver(fake.message("why", parent_id="om_c"))
    await server.deliver(fake.message("why", parent_id="om_q"))
    await server.deliver(fake.message("why", parent_id="om_gone"))
    for id in ("om_f", "om_lost"):
        await server.deliver(fake.message("", id=id, message_type="merge_forward"))
    assert server.runs == []
    fake.fetches.set()
    assert await seen(server, "text", "quoted", "attachments") == [
        ("why", "[card] [color: red]; Invoice 88; is **overdue**; [image]; Lamp; 12; Open; https://pay.example", []),
        ("why", "Totals", [["file", "march.xlsx", ""]]),
        ("why", "[a quoted message that could not be fetched]", []),
        ("[forwarded messages]\nBo: Move it\nBo: [forwarded messages]\n  Bo: [file: march.xlsx]", "", []),
        ("[forwarded messages that could not be fetched]", "", []),
    ]


@pytest.mark.parametrize("name", ["feishu", "whatsapp"])
async def test_a_queued_message_can_be_recalled_or_edited(serve, fakes, name):
    server, fake = await serve(account={"allow_from": ["ou_ada", "US.chat1"]}), getattr(fakes, name)
    for delivery in (
        fake.message("block"),
        fake.message("work", id="a"),
        fake.message("old", id="b"),
        *[fake.recall("a"), fake.edit("b", "new")] * 2,
    ):
        await server.deliver(delivery)
    server.open_gate()
    await server.reaches("done", "cancelled", "done", "done", "done")
    assert server.runs == ["block", "new"]


async def test_a_topic_brings_its_root_and_answers_the_question_that_its_root_raised(serve, fakes):
    server, fake = await serve(), fakes.feishu
    await server.deliver(fake.message("approve", id="om_opener", group=True))
    await fake.sees(2)
    await server.quiet()
    topic = {"group": True, "thread_id": "omt_a", "root_id": "om_opener"}
    await server.deliver(fake.message("yes", **topic))
    await server.deliver(fake.message(f"yes {code((await fake.sees(5))[4])}", **topic))  # shown again, in the topic
    await server.reaches("done", "done", "done")

    await server.stop()
    server = await serve(agent={"function": "describe"})
    fake.topics = {"omt_b": [item("om_bo", "text", {"text": "Totals"})]}
    await server.deliver(fake.message("sum up", group=True, thread_id="omt_b", root_id="om_bo", parent_id="om_bo"))
    await server.quiet()
    assert json.loads(server.runs[-1])["quoted"] == "Totals"


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("name", ["feishu", "dingtalk"])
async def test_a_quote_of_our_own_card_is_its_stored_text(serve, fakes, name):
    server, fake = await serve(account={"preview": True}), getattr(fakes, name)
    await server.deliver(fake.message("draft say It is 5"))
    await until(lambda: fake.frames)
    server.open_gate()
    await server.quiet()
    await server.stop()
    server, id = await serve(agent={"function": "describe"}, **server.store), fake.shown[0].id
    if name == "feishu":
        fake.stored[id] = [item(id, "interactive", {"type": "card"})]
        await server.deliver(fake.message("why", parent_id=id))
    else:
        _, body, _ = quoting("interactiveCard", {})
        await server.deliver(
            fake.sign(json.loads(fake.message("").body) | body | {"originalProcessQueryKey": f"carrier-{id}"})
        )
    await server.quiet()
    assert json.loads(server.runs[-1])["quoted"] == "It is 5"
