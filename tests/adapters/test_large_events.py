"""A large event is read in a thread, and means the same as a small one."""

from tests.support.waiting import until


async def test_a_large_event_reaches_the_agent_on_every_channel(serve, fakes):
    server, text = await serve(slack={}, telegram={}), "a" * 70_000
    for count, fake in enumerate((fakes.dingtalk, fakes.feishu, fakes.slack, fakes.telegram, fakes.whatsapp), 1):
        await server.deliver(fake.message(text))
        await until(lambda count=count: server.runs == [text] * count)


async def test_more_entities_than_telegram_could_send_make_a_message_unreadable(serve, fakes):
    server = await serve(telegram={})
    await server.deliver(fakes.telegram.message("hi", entities=[{"type": "bold", "offset": 0, "length": 2}] * 5001))
    await server.reaches("failed")
    assert server.runs == []
