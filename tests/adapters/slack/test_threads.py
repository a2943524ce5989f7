"""What was said in a thread."""

import asyncio
from types import SimpleNamespace

import pytest

from adapters.slack import threads
from gateway import Retry


def fill_thread(fake, replies):
    fake.history.append({"ts": "1.1", "bot_id": "B2", "bot_profile": {"name": "Pager"}, "text": "root"})
    fake.history += [{"ts": f"{2 + n}.1", "thread_ts": "1.1", "user": "UBO", "text": f"r{n}"} for n in range(replies)]


async def in_thread(adapter, fake):
    event = fake.event("sum this up", group=True, thread_ts="1.1")
    fake.history += [event["event"], fake.event("later", group=True, thread_ts="1.1")["event"]]
    return (await adapter.parse(event))[0]


async def test_a_thread_is_read_up_to_the_message_with_names_and_the_usual_ids(adapter, fake):
    fake.names["UBO"] = "Bo"
    fill_thread(fake, 1)
    fake.history.append({"ts": "9.1", "thread_ts": "1.1", "user": "UCY", "text": "ask <@UBO>"})
    said = await adapter.read_thread(await in_thread(adapter, fake))
    assert [(one.id, one.sender, one.sender_name, one.text) for one in said] == [
        ("CCHAT1:1.1", "B2", "Pager", "root"),
        ("CCHAT1:2.1", "UBO", "Bo", "r0"),
        ("CCHAT1:9.1", "UCY", "", "ask @UBO (Bo)"),
    ]


async def test_a_long_thread_gives_its_root_and_its_end_and_counts_the_rest(adapter, fake):
    fill_thread(fake, 450)
    said = await adapter.read_thread(await in_thread(adapter, fake))
    assert [one.text for one in said] == ["root", *(f"r{n}" for n in range(400, 450))]
    assert said[1].omitted_before == 400


@pytest.mark.parametrize("obstacle", ["pages", "throttle", "silence"])
async def test_a_thread_that_cannot_be_read_to_its_end_says_so(adapter, fake, monkeypatch, obstacle):
    fill_thread(fake, 100)
    fake.page_size, replies, over, limits = 2, fake.conversations_replies, asyncio.Event(), []

    def noted_timeout(seconds):
        assert seconds == threads.TIMEOUT
        limits.append(asyncio.timeout(None))
        return limits[-1]

    async def first_page_only(request, fields):
        if obstacle == "throttle":
            fake.faults["conversations.replies"] = [(429, {})]
        if obstacle == "silence" and "cursor" in fields:
            limits[0].reschedule(0)  # only now, so that the first page may take any time
            await over.wait()
        return await replies(request, fields)

    fake.conversations_replies = first_page_only
    monkeypatch.setattr(threads, "asyncio", SimpleNamespace(timeout=noted_timeout))
    said = await adapter.read_thread(await in_thread(adapter, fake))
    over.set()
    assert (said[0].text, said[-1].text) == ("root", "[later replies could not be fetched]")
    assert len(said) == 1 + 2 * (threads.MAX_PAGES if obstacle == "pages" else 1)


async def test_a_thread_that_cannot_be_read_at_all_is_not_taken_for_an_empty_one(adapter, fake):
    fake.faults["conversations.replies"] = [(429, {})]
    with pytest.raises(Retry):
        await adapter.read_thread(await in_thread(adapter, fake))


@pytest.mark.parametrize("color", ["danger", "good", "#36a64f"])
async def test_an_alert_keeps_its_colour_and_the_date_of_its_edit(adapter, fake, color):
    fill_thread(fake, 1)
    fake.history[-1] |= {"text": "", "attachments": [{"color": color, "fallback": "deploy"}], "edited": {"ts": "7.5"}}
    said = await adapter.read_thread(await in_thread(adapter, fake))
    assert [(one.text, one.edited_at) for one in said] == [("root", None), (f"[color: {color}]\ndeploy", 7.5)]
