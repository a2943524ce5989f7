"""All that a person sees in a message reaches the agent. The content is built with the types of Slack's SDK."""

import random
import re

import pytest
from slack_sdk.models import attachments as legacy
from slack_sdk.models.blocks import basic_components as basic
from slack_sdk.models.blocks import block_elements as elements
from slack_sdk.models.blocks import blocks

from gateway import Attachment

Parts = elements.RichTextElementParts
URL = "https://a.io"


def section(*parts):
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"type": "rich_text_section", "elements": parts}


def rich(*parts):
    return {"type": "rich_text", "elements": list(parts)}


def table(*rows):
    return {"type": "table", "rows": [[{"type": "raw_text", "text": cell} for cell in row] for row in rows]}


def styled(text, **style):
    return {"type": "text", "text": text, "style": style}


def kinds_of_block(w):
    """Each makes a block, and takes its words from `w` in the order in which a person reads them."""

    def inline():
        return [
            Parts.Text(text=f"{w()} "),
            Parts.Text(text=w(), style=Parts.TextStyle(strike=True, bold=True)),
            Parts.Link(text=w(), url=f"{URL}/{w()}"),
            Parts.Emoji(name=w()),
            Parts.Channel(channel_id=w()),
            Parts.User(user_id=w()),
            Parts.UserGroup(usergroup_id=w()),
            Parts.Date(timestamp=1, format="{date}", fallback=w()),
            Parts.Tag(text=w()),
            Parts.Color(value=w()),
            Parts.Canvas(file_id="F1", label=w()),
            Parts.File(file_id="F1", text=w()),
            Parts.ListRecord(file_id="F1", text=w()),
            Parts.MessageMention(channel_id="C1", message_ts="1.1", text=w()),
            Parts.AttachmentMention(text=w(), url=URL),
            Parts.WorkflowMention(workflow_id="W", function_trigger_id="T", text=w()),
            Parts.WorkObjectMention(entity_id="E", app_id="A", text=w(), url=URL),
        ]

    def paragraph():
        return elements.RichTextSectionElement(elements=inline())

    def rich_text(*parts):
        return blocks.RichTextBlock(elements=parts or [paragraph()])

    def plain():
        return basic.PlainTextObject(text=w())

    def options():
        return [basic.Option(text=plain(), value="hidden") for _ in range(2)]

    def button():
        return elements.ButtonElement(text=w(), action_id="a", value="hidden")

    def rows():
        raw, number = basic.RawTextObject, basic.RawNumberObject
        header = [raw(text=w()).to_dict() for _ in "abc"]
        return [header, [raw(text=w()).to_dict(), rich_text().to_dict(), number(value=1, text=w()).to_dict()]]

    def task():
        return blocks.TaskCardBlock(task_id="t", title=w(), status="complete", details=rich_text(), output=rich_text())

    def card():
        return blocks.CardBlock(title=plain(), subtitle=plain(), body=plain(), actions=[button()])

    def chart():
        segments = [basic.DataVisualizationSegment(label=w(), value=1) for _ in "ab"]
        return basic.DataVisualizationChart(type="pie", segments=segments)

    def cell():
        return blocks.LayoutItem(block=blocks.SectionBlock(text=w()))

    return [
        rich_text,
        lambda: rich_text(elements.RichTextListElement(style="ordered", elements=[paragraph(), paragraph()])),
        lambda: rich_text(elements.RichTextQuoteElement(elements=inline())),
        lambda: rich_text(elements.RichTextPreformattedElement(elements=inline())),
        lambda: blocks.SectionBlock(text=w(), fields=[w(), w(), w()], accessory=button()),
        lambda: blocks.HeaderBlock(text=w()),
        lambda: blocks.MarkdownBlock(text=w()),
        lambda: blocks.ContextBlock(elements=[plain(), elements.ImageElement(alt_text=w(), image_url=URL), plain()]),
        lambda: blocks.ImageBlock(title=w(), alt_text=w(), image_url=URL),
        lambda: blocks.VideoBlock(title=w(), description=w(), alt_text=w(), video_url=URL, thumbnail_url=URL),
        lambda: blocks.ActionsBlock(elements=[button(), elements.CheckboxesElement(options=options())]),
        lambda: blocks.InputBlock(label=w(), element=elements.StaticSelectElement(options=options()), hint=w()),
        lambda: blocks.TableBlock(rows=rows()),
        lambda: blocks.DataTableBlock(caption=w(), rows=rows()),
        lambda: blocks.DataVisualizationBlock(title=w(), chart=chart()),
        lambda: blocks.AlertBlock(text=plain(), level="error"),
        lambda: blocks.PlanBlock(title=w(), tasks=[task(), task()]),
        lambda: blocks.CarouselBlock(elements=[card(), card()]),
        lambda: blocks.ContainerBlock(title=plain(), child_blocks=[rich_text(), blocks.DividerBlock(), rich_text()]),
        lambda: blocks.LayoutBlock(label=w(), rows=[blocks.LayoutRow(items=[cell(), cell()])]),
    ]


def some_content(seed):
    """A message's content with each kind once, and its words."""
    chance, words = random.Random(seed), []

    def w():
        words.append(chance.choice(words[-3:]) if words and chance.random() < 0.4 else f"w{len(words)}w")
        return words[-1]

    kinds = kinds_of_block(w)
    chance.shuffle(kinds)
    cut = chance.randrange(1, len(kinds))
    own = [make().to_dict() for make in kinds[:cut]]
    attached = legacy.BlockAttachment(blocks=[make() for make in kinds[cut:]])
    alert = legacy.Attachment(
        pretext=w(),
        author_name=w(),
        title=w(),
        text=w(),
        fields=[legacy.AttachmentField(title=w(), value=w()) for _ in range(3)],
        footer=w(),
        fallback="hidden",
    )
    return {"blocks": own, "attachments": [attached.to_dict(), alert.to_dict()]}, words


@pytest.mark.parametrize("seed", range(10))
async def test_every_word_is_found_again_in_order_wherever_the_message_is_read(adapter, fake, seed):
    item, words = some_content(seed)
    fake.history.append({"ts": "1.1", "bot_id": "B2", **item})
    share = {"is_share": True, "message_blocks": [{"message": {"blocks": item["blocks"]}}]}
    (own,) = await adapter.parse(fake.event("", thread_ts="1.1", **item))
    (forward,) = await adapter.parse(fake.event("", attachments=[share | {"attachments": item["attachments"]}]))
    (root,) = await adapter.read_thread(own)
    for text in (own.text, forward.quoted, root.text):
        assert re.findall(r"w\d+w", text) == words and "hidden" not in text


def listed(*items, **fields):
    return {"type": "rich_text_list", "elements": [*map(section, items)], **fields}


@pytest.mark.parametrize(
    ("block", "read"),
    [
        (
            rich(listed("a", style="ordered"), listed("b", indent=1), listed("c", style="ordered", offset=1)),
            "1. a\n    - b\n2. c",
        ),
        (rich(section("pay ", styled("400 ", strike=True), "40 &lt; <@U1>")), "pay ~~400~~ 40 &lt; <@U1>"),
        (rich(section(styled("a\nb", strike=True, code=True))), "~~`a`~~\n~~`b`~~"),
        (rich(section("a\nb") | {"type": "rich_text_quote"}, section("c")), "> a\n> b\nc"),
        (rich(section("if a:\n  b") | {"type": "rich_text_preformatted"}), "```\nif a:\n  b\n```"),
        (rich(section({"type": "emoji", "name": "+1", "unicode": "1f44d-1f3fb"})), "👍🏻"),
        (table(["A1", "40"], ["", "40"], ["a|b", "c\nd"]), "| A1 | 40 |\n|  | 40 |\n| a\\|b | c<br>d |"),
        ({"type": "hologram", "title": "Q3"}, "[hologram] Q3"),
        ({"type": "table", "rows": 5, "title": "Q3"}, "[table] Q3"),
    ],
)
async def test_content_keeps_its_shape_or_is_marked(adapter, fake, block, read):
    (message,) = await adapter.parse(fake.event("", blocks=[block]))
    assert message.text == read


async def test_pasted_cells_follow_the_question_once_and_a_change_to_them_is_an_edit(adapter, fake):
    question = {"blocks": [rich(section("which?"))], "attachments": [{"blocks": [table(["A", "40"])]}]}
    (message,) = await adapter.parse(before := fake.event("which?", **question))
    change = fake.change_event(before, attachments=[{"blocks": [table(["A", "15"])]}], edited={"ts": fake.ts()})
    (edit,) = await adapter.parse(change)
    assert (message.text, edit.text, edit.edits) == ("which?\n| A | 40 |", "which?\n| A | 15 |", message.id)


async def test_a_mention_in_blocks_counts_unless_the_blocks_are_someone_elses(adapter, fake):
    calling = [rich(section({"type": "user", "user_id": "UBOT"}, " /new"))]
    where = {"channel": "C1", "channel_type": "channel"}
    assert [message.text for message in await adapter.parse(fake.event("", blocks=calling, **where))] == ["/new"]
    for whose in ({"is_share": True}, {"from_url": URL}):
        assert await adapter.parse(fake.event("", attachments=[{"blocks": calling, **whose}], **where)) == []


async def test_a_picture_in_a_block_is_an_attachment_and_a_links_preview_is_marked(adapter, fake):
    picture, preview = (
        {"type": "image", "alt_text": "plan", "slack_file": {"id": "F1"}},
        {"from_url": URL, "text": "yes"},
    )
    (message,) = await adapter.parse(fake.event("see", blocks=[picture], attachments=[preview]))
    assert message.text == "see\n[image] plan\n[link preview left out]"
    assert message.attachments == [Attachment("image", "F1")]
