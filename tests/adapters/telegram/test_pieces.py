"""A long text that the app has cut into several messages."""

import time
from functools import partial

import pytest

from gateway.model.documents import AuditEntry
from tests.support.shop import code

PASTE = " ".join(f"w{n}" for n in range(1700))
FULL = "x" * 4096


@pytest.fixture
def fake(fake):
    """Its messages all have one date, however long it takes to make them."""
    fake.message = partial(fake.message, at=time.time())
    return fake


@pytest.fixture
def texts():
    return []


@pytest.fixture
def note(texts):
    async def note(message, run):
        texts.append(message.text)

    return note


def cut(fake, text, **fields):
    return [fake.message(text[at : at + 4096], **fields) for at in range(0, len(text), 4096)]


@pytest.mark.parametrize("shift", range(6))
async def test_a_paste_is_one_run_wherever_the_cut_falls(bot, fake, note, texts, shift):
    deliver, text = await bot(note), "y" * shift + PASTE
    first, second, third = cut(fake, text)
    await deliver.take(first)
    await deliver.work()
    await deliver(first, second, second, third, fake.message("next"))
    assert texts == [text, "next"]


async def test_an_early_cut_keeps_the_words_apart(bot, fake, note, texts):
    await (await bot(note))(fake.message(FULL[:3000]), fake.message(rest := "😀" * 600))
    assert texts == [f"{FULL[:3000]}\n{rest}"]


async def test_a_short_message_waits_for_nothing(bot, fake, note, texts):
    deliver = await bot(note)
    await deliver.take(fake.message("hi"))
    await deliver.work()
    assert texts == ["hi"]


async def test_what_was_written_later_is_its_own_message_though_both_arrive_together(bot, fake, note, texts):
    await (await bot(note))(fake.message(FULL, at=(now := time.time()) - 9), fake.message("next", at=now))
    assert texts == [FULL, "next"]


@pytest.mark.parametrize(("before", "after"), [("@once_bot ", ""), ("", " @once_bot")])
async def test_one_mention_covers_every_piece_and_nothing_else(bot, fake, note, texts, before, after):
    first, *rest = cut(fake, before + PASTE + after, group=True)
    others = [fake.message(text, group=True, sender="bo") for text in ("chat", "@once_bot mine")]
    await (await bot(note))(first, *others, *rest, rest[-1], fake.message("aside", group=True))
    assert sorted(texts) == ["mine", PASTE]


async def test_a_replica_that_never_saw_the_first_piece_hears_the_rest(bot, fake, note, texts):
    deliver, (first, rest) = await bot(note), cut(fake, f"@once_bot {FULL}", group=True)
    await deliver.take(first)
    adapter = deliver.adapter
    adapter.__init__(adapter.settings, adapter.host)
    await deliver(rest)
    assert texts == [FULL]


@pytest.mark.parametrize(("length", "joiner"), [(4086, ""), (3000, "\n")])
async def test_an_edit_of_a_later_piece_does_not_take_the_request_back(bot, fake, note, texts, length, joiner):
    first, rest = (fake.message(text, group=True) for text in (f"@once_bot {FULL[:length]}", FULL[:2000]))
    await (await bot(note))(first, rest, fake.edit(rest.id, "mended", group=True))
    assert "\n".join(texts) == f"{FULL[:length]}{joiner}mended"


async def test_a_later_piece_is_no_command(bot, fake, note, texts):
    deliver = await bot(note, agent={"type": "echo", "commands": True})
    await deliver(*cut(fake, f"{FULL}/stop"))
    await deliver(fake.message("/stop"))
    assert texts == [f"{FULL}/stop"]


async def test_a_later_piece_is_no_yes(bot, fake, texts):
    async def ask_bo(message, run):
        texts.append(await run.approve("Go?", by=["77"]) if message.text == "pay" else message.text)

    deliver = await bot(ask_bo, require_mention=False)
    await deliver(fake.message("pay", group=True))
    by_bo = {"group": True, "sender": 77, "reply_to_message": fake.as_item(fake.shown[0])}
    await deliver(*cut(fake, f"{FULL}yes", **by_bo))
    assert True not in texts
    await deliver(fake.message("yes", **by_bo))
    assert True in texts


async def test_a_command_that_would_have_fitted_into_a_long_text_is_no_piece_of_it(bot, fake, note, texts):
    deliver = await bot(note, agent={"type": "echo", "commands": True})
    await deliver(fake.message(FULL[:3000]), fake.message("/stop"))
    assert texts == []
    await deliver(fake.message(FULL[:4093]), fake.message("/stop"))
    assert texts == [f"{FULL[:4093]}\n/stop"]


async def test_a_yes_that_would_have_fitted_into_a_long_text_counts(bot, fake, texts):
    async def ask_bo(message, run):
        texts.append(await run.approve("Go?", by=["77"]) if message.text == "pay" else message.text)

    deliver = await bot(ask_bo, require_mention=False, buttons=False)
    await deliver(fake.message("pay", group=True))
    yes = f"yes {code(fake.shown[0])}"
    await deliver(*(fake.message(text, group=True, sender=77) for text in (FULL[:3000], yes)))
    assert True in texts


async def test_a_long_aside_is_not_taken_for_the_start_of_a_short_request(bot, fake, note, texts):
    await (await bot(note))(*(fake.message(text, group=True) for text in (FULL[:3000], "@once_bot hi")))
    assert texts == ["hi"]


@pytest.mark.parametrize("group", [False, True])
async def test_a_paste_answers_a_question_whole(bot, fake, texts, group):
    async def ask(message, run):
        texts.append(await run.ask("Which text?") if message.text == "go" else message.text)

    deliver = await bot(ask, require_mention=False)
    await deliver(fake.message("go", group=group))
    for piece in cut(fake, PASTE, group=group):
        await deliver.take(piece)
        await deliver.take(piece)
        await deliver.work()
    await deliver(fake.message("next", group=group))
    assert texts == [PASTE, "next"]
    assert [entry.answer async for entry in deliver.store.every(AuditEntry)] == [PASTE]


async def test_a_paste_from_an_outsider_in_another_chat_answers_whole(bot, fake, texts):
    async def ask_bo(message, run):
        texts.append(await run.ask("Which text?", to="telegram/main:user:77"))

    deliver = await bot(ask_bo, allow_from=["55"])
    await deliver(fake.message("go", chat=55, sender=55))
    await deliver(*cut(fake, PASTE, chat=77, sender=77, reply_to_message=fake.as_item(fake.shown[0])))
    assert texts == [PASTE]


async def test_an_endless_paste_does_not_grow_an_answer_without_end(bot, fake, texts):
    async def ask(message, run):
        texts.append(await run.ask("Which text?") if message.text == "go" else message.text)

    deliver = await bot(ask)
    await deliver(fake.message("go"))
    await deliver(*cut(fake, FULL * 49 + "rest"))
    assert [*map(len, texts)] == [len(FULL) * 49, len("rest")]
