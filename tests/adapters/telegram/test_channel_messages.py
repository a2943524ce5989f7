"""Direct messages to a channel: one chat, in which each subscriber sees only their own topic."""

from gateway import File


async def test_each_subscriber_has_their_own_history_and_gets_their_own_replies(bot, fake):
    async def recall(message, run):
        return f"{message.text} after {len(await run.history())}"

    deliver = await bot(recall)
    for text, sender in (("a", 11), ("b", 22), ("c", 11)):
        await deliver(fake.to_channel(text, sender))
    assert [(one, one.subscriber) for one in fake.shown] == [("a after 0", 11), ("b after 0", 22), ("c after 2", 11)]
    assert not fake.calls["sendChatAction"]


async def test_questions_files_and_sends_reach_the_subscriber_and_only_they_answer(bot, fake):
    async def serve(message, run):
        if message.text == "pay" and await run.approve("Go?"):
            await run.reply(files=[File("a.txt", b"1")])
            await run.send(message.address, "sent")

    deliver = await bot(serve)
    await deliver(fake.to_channel("pay", 11))
    await deliver(fake.to_channel("yes", 22))
    (question,) = fake.shown
    await deliver(fake.tap(question, "Yes", sender=11))
    await deliver()
    assert sorted((one["method"], one["direct_messages_topic_id"]) for one in fake.sends) == [
        ("sendDocument", 11),
        ("sendMessage", 11),
        ("sendMessage", 11),
    ]
