"""What the bot shows on Slack, and what Slack's answers mean."""

from types import SimpleNamespace

import pytest

from adapters.slack import quota
from adapters.slack.errors import NotAllowed, failure
from adapters.slack.format import to_mrkdwn
from gateway import Address, Choice, File, Mention, Never, Reply, Response, Retry, Unknown
from gateway.delivery.split import split
from gateway.model.content import FileRef
from tests.support.platforms import HANG_UP

GAP = "\u200b"
MENTIONING = [
    "<!channel> <!here|here> <!everyone> <@U123> <!subteam^S1>",
    "@here @channel _@everyone_",
    "&lt;!channel&gt; &#60;@U123> \\<!here\\>",
    "[a](!channel) [b](!subteam^S1:x) [c](@U123:) ![d](<!here:>) [](!here:)",
    "[<!channel> @here](https://a.io) [e](https://a.io/><!channel>) [f](<https://a.io/\\>\\<@U1>)",
    "https://a.io|x><!channel> <https://a.io|<@U123>>",
    "`<!channel>` ``` <@U123>\n\n```\n<!here>\n```",
    "| <!channel> |\n|-|\n| <@U1> |",
    "> " * 60 + "<!channel> @here",
]


def reply(text="hi", **fields):
    return Reply(id="r1", text=text, **{"route": {"channel": "C1"}, **fields})


@pytest.mark.parametrize(
    ("markdown", "shown"),
    [
        ("**bold**, *italic*, ~~gone~~ and `a<b`", "*bold*, _italic_, ~gone~ and `a&lt;b`"),
        ("# Title **one**\n\n- a\n  - b\n\n3. c", "*Title one*\n\n• a\n    • b\n\n3. c"),
        ("> quoted\n> twice", "> quoted\n> twice"),
        ("```python\nif a < b: @here\n```", "```\nif a &lt; b: @here\n```"),
        ("[the **docs**](https://a.io/?a=1&b=2|3)", "<https://a.io/?a=1&amp;b=2%7C3|the docs>"),
        ("See https://a.io/a_b_c.", "See <https://a.io/a_b_c>."),
        ("![chart](https://a.io/c.png)", "<https://a.io/c.png|chart>"),
        ("[open](slack://open)", "open (slack://open)"),
        ("| a | b |\n|-|-|\n| 1 | 2 |", "*a* | *b*\n1 | 2"),
        ("请**确认**一下", f"请{GAP}*确认*{GAP}一下"),
        ("**two\nlines**", "*two*\n*lines*"),
        ("2*3*4 & ada@here.io", "2*3*4 &amp; ada@here.io"),
        ("@here &#64;channel", f"@{GAP}here @{GAP}channel"),
        ("#", "#"),
        (r"\_x\_ \*y\* \~z\~ \`c\`", "＿x＿ ＊y＊ ～z～ ｀c｀"),
        (r"a\_b\_c, 2 \* 3 \* 4", "a_b_c, 2 * 3 * 4"),
        (r"\_id", "_id"),
        ("pay ~40 euros~ now", "pay ～40 euros～ now"),
        ("~5 to ~10, cp ~/a ~/b, 1~2~3", "~5 to ~10, cp ~/a ~/b, 1~2~3"),
    ],
)
async def test_markdown_arrives_as_slack_shows_it(markdown, shown):
    assert await to_mrkdwn(markdown, []) == shown


async def test_an_agents_text_notifies_nobody_wherever_it_shows(adapter, fake):
    for text in MENTIONING:
        await adapter.send(reply(text))
        asked = await adapter.send_buttons(reply(text, choices=[Choice("once:1:0", text[:60], "")]))
        await adapter.show_decision(reply(text, platform_id=asked, decision=text))
        await adapter.update_preview(reply(text, platform_id=await adapter.open_preview(reply(handle="h"))))
    name = "<!channel> <@U1> @here.txt"
    handle = await adapter.upload(File(name, b"x"), {"channel": "C1"})
    await adapter.send_file(reply(file=FileRef("1", name, "text/plain", 1), handle=handle))
    assert len(fake.shown) == 3 * len(MENTIONING) + 1 and fake.notified == []
    assert not any("<!" in label or "<@" in label for shown in fake.shown for label in (*shown.buttons, shown.decision))


async def test_a_mention_notifies_only_a_member_id(adapter, fake):
    await adapter.send(reply(mentions=[Mention("U1", "U1"), Mention("W2", "Bo"), Mention("ou_3", "Cy")]))
    assert (fake.shown, fake.notified) == (["<@U1> <@W2> @Cy\n\nhi"], ["U1", "W2"])


@pytest.mark.parametrize("piece", ["<&> ", "汉字", "- a\n", "https://a.io ", "a`b`", "> a\n" + "b\n" * 50])
async def test_every_part_of_a_long_text_fits_a_question_and_an_edit(adapter, fake, piece):
    for part in split(piece * (4000 // len(piece)), adapter.reply_limit, adapter.measure):
        asked = await adapter.send_buttons(reply(part, choices=[Choice("once:1:0", "Yes", "")]))
        await adapter.show_decision(reply(part, platform_id=asked, decision="✓ Yes"))
    assert len(fake.frames) > 1


async def test_a_choice_is_never_cut_to_fit_a_button(adapter, fake):
    with pytest.raises(Never, match="75"):
        await adapter.send_buttons(reply(choices=[Choice("once:1:0", "x" * 76, "")]))


@pytest.mark.parametrize(
    ("route", "place"), [({"channel": "UADA"}, ("DADA", "")), ({"channel": "C1", "thread_ts": "1.1"}, ("C1", "1.1"))]
)
async def test_an_upload_shows_nothing_until_it_is_completed(adapter, fake, route, place):
    handle = [await adapter.upload(File("a.txt", b"abc"), route) for _ in range(2)][-1]
    assert fake.shown == []
    await adapter.send_file(reply(route=route, file=FileRef("1", "a.txt", "text/plain", 3), handle=handle))
    assert [(shown, shown.data, (shown.to, shown.thread)) for shown in fake.shown] == [("[a.txt]", b"abc", place)]


@pytest.mark.parametrize("route", [{"channel": "C1"}, {"channel": "C1", "thread_ts": "1.1"}])
async def test_a_preview_whose_id_was_lost_is_still_finished(adapter, fake, route):
    fake.script.append(HANG_UP)
    with pytest.raises(Unknown):
        await adapter.open_preview(reply(route=route, handle="lost"))
    await adapter.open_preview(reply(route=route, handle="other"))
    await adapter.finish_preview(reply("withdrawn", route=route, handle="lost"))
    assert fake.shown == ["withdrawn", "…"]
    with pytest.raises(Never):
        await adapter.finish_preview(reply(route=route, handle="never posted"))


@pytest.mark.parametrize("address", ["chat:#general", "chat:U1", "user:C1", "user:@ada", "user:U1,U2"])
async def test_an_address_takes_an_id_of_its_own_kind(adapter, address):
    with pytest.raises(ValueError, match="slack/main:chat:C…"):
        adapter.locate(Address.parse(f"slack/main:{address}"))


@pytest.mark.parametrize(
    ("status", "code", "kind", "unreachable"),
    [
        (429, "ratelimited", Retry, False),
        (429, None, Retry, False),
        (200, "rate_limited", Retry, False),
        (200, "invalid_auth", NotAllowed, False),
        (200, "missing_scope", NotAllowed, False),
        (200, "service_unavailable", Retry, False),
        (403, None, NotAllowed, False),
        (200, "internal_error", Unknown, False),
        (200, "fatal_error", Unknown, False),
        (503, "service_unavailable", Unknown, False),
        (200, None, Unknown, False),
        (200, "channel_not_found", Never, True),
        (200, "not_in_channel", Never, True),
        (200, "is_archived", Never, True),
        (200, "restricted_action_thread_locked", Never, True),
        (200, "invalid_blocks", Never, False),
        (200, "msg_too_long", Never, False),
    ],
)
def test_errors_are_classified(status, code, kind, unreachable):
    body = f'{{"ok": false, "error": "{code}"}}' if code else "<html>"
    error = failure(Response(status, {"Retry-After": "7"}, body.encode()))
    assert (type(error), getattr(error, "unreachable", False)) == (kind, unreachable)
    assert kind is not Retry or error.after == 7


async def test_check_tries_each_token_that_the_mode_uses(adapter_with, fake):
    assert await adapter_with(mode="stream").check() == "bot UBOT in workspace T1"
    assert fake.socket.sockets == []
    with pytest.raises(Retry, match="invalid_auth"):
        await adapter_with(bot_token="wrong").check()
    with pytest.raises(Never, match="app_token"):
        await adapter_with(mode="stream", app_token="wrong").check()


async def test_previews_leave_room_in_the_edit_quota_for_finished_answers(adapter, fake, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: second)
    monkeypatch.setattr(quota, "time", clock)
    cards = [await adapter.open_preview(reply(handle=f"h{n}")) for n in range(5)]
    for second in range(60):
        for card in cards:
            await adapter.update_preview(reply(f"so far {second}", platform_id=card))
    assert 20 <= len(fake.calls["chat.update"]) < 30
    for card in cards:
        await adapter.finish_preview(reply("whole", platform_id=card))
    assert fake.shown == ["whole"] * 5


async def test_after_a_throttle_previews_stand_back_for_answers(adapter, fake):
    card = await adapter.open_preview(reply(handle="h"))
    fake.faults["chat.update"] = [(429, {})]
    with pytest.raises(Retry):
        await adapter.update_preview(reply("a", platform_id=card))
    await adapter.update_preview(reply("ab", platform_id=card))
    await adapter.finish_preview(reply("abc", platform_id=card))
    assert fake.frames == ["abc"]


async def test_a_question_never_folds_above_its_buttons(adapter, fake):
    await adapter.send_buttons(reply("line\n" * 40, choices=[Choice("once:1:0", "Yes", "")]))
    assert fake.calls["chat.postMessage"][0]["blocks"][0]["expand"] is True
