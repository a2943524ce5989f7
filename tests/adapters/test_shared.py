"""What several platforms have in common: tokens, attachments, accounts."""

import json

import pytest
from aiohttp import web

from tests.support import child
from tests.support.waiting import free_port, until

PLATFORMS = ["dingtalk", "feishu", "whatsapp"]


def picture(fake, content, **extra):
    fake.files |= {"code": content, "image code": content}
    fields = {
        "dingtalk": {"msgtype": "picture", "content": {"downloadCode": "code"}},
        "feishu": {"message_type": "image", "content": json.dumps({"image_key": "code"})},
        "whatsapp": {"type": "image", "image": {"id": "code"}},
    }
    return fake.message("", **fields[fake.name], **extra)


@pytest.mark.parametrize("name", ["dingtalk", "feishu"])
async def test_a_token_is_renewed_once_for_all_who_wait(serve, fakes, name):
    server, fake = await serve(), getattr(fakes, name)
    fake.token_delay = 0.2
    for total in (10, 20):
        for number in range(10):
            await server.deliver(fake.message("hi", chat=f"chat{number}", sessionWebhook=None))
        await fake.sees(total)
        fake.revoke_token()
    assert [token[:6] for token in fake.tokens] == ["access", "revoke", "access", "revoke"]


async def test_a_refused_connection_is_retried(serve, fakes, listen):
    port = free_port()
    server = await serve(whatsapp={"api_base": f"http://localhost:{port}"})
    await server.deliver(fakes.whatsapp.message("hi"))
    await until(lambda: server.events("reply_postponed"))
    await listen(fakes.whatsapp.routes(), port)
    assert await fakes.whatsapp.sees(1) == ["re: hi"]


async def test_bad_credentials_are_retried_for_a_day_and_then_the_reply_fails(serve, fakes):
    server = await serve(feishu={"app_secret": "wrong"})
    await server.deliver(fakes.feishu.message("hi"))
    await until(lambda: server.events("reply_postponed"))
    await server.stop()
    await server.start((child.shift_clock, 24 * 3600))
    (reply,) = await until(lambda: server.actions("--state", "failed"))
    assert "10014" in reply["reason"]


async def test_feishu_is_not_sent_a_doubtful_reply_after_its_hour(serve, fakes):
    server = await serve()
    fakes.feishu.script += [(502, "")] * 9
    await server.deliver(fakes.feishu.message("hi"))
    await until(lambda: server.events("reply_postponed"))
    await server.kill()
    sends = len(fakes.feishu.sends)
    await server.start((child.shift_clock, 3600))
    await until(lambda: server.actions("--state", "unknown"))
    assert len(fakes.feishu.sends) == sends


async def test_two_apps_that_get_one_message_id_each_run_it(configure, fakes):
    server = configure()
    accounts = server.config["channels"]["feishu"]
    accounts["second"] = accounts["main"] | {"app_id": "cli_b2"}
    await server.start()
    delivery = await server.deliver(fakes.feishu.message("silent"))
    delivery.path = "/webhooks/feishu/second"
    await server.deliver(delivery)
    await server.reaches("done", "done")


@pytest.mark.every_store
@pytest.mark.parametrize("name", PLATFORMS)
async def test_an_attachment_is_fetched_on_demand_within_its_limit(serve, fakes, name):
    server, fake = await serve(agent={"function": "fetch"}, account={"max_attachment_mb": 0.01}), getattr(fakes, name)
    await server.deliver(picture(fake, b"pixels"))
    assert await fake.sees(1) == ["pixels"]
    await server.deliver(picture(fake, b"x" * 20_000))
    assert (await fake.sees(2))[1] == "the attachment is larger than max_attachment_mb (0.01)"


async def test_the_whatsapp_token_goes_to_no_other_host(serve, fakes, listen):
    hits = []

    async def trap(request):
        hits.append(request.headers)
        return web.Response()

    server, elsewhere = await serve(agent={"function": "fetch"}), await listen([web.get("/", trap)])
    await server.deliver(picture(fakes.whatsapp, f"{elsewhere}/"))
    assert ("not on Meta's hosts" in (await fakes.whatsapp.sees(1))[0], hits) == (True, [])
