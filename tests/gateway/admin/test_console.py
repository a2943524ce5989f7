"""The admin listener, and the console in Chromium."""

import pytest
from playwright.async_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests.support.platforms import HANG_UP
from tests.support.process import ADMIN_TOKEN

expect.set_options(timeout=30_000)


async def test_nothing_is_served_without_the_token_and_one_is_generated(serve, fakes):
    server = await serve(admin={"token": None})
    await server.deliver(fakes.web.message("raise", wait=30))
    (message,), token = await server.messages(), (await server.cli("console")).out.split("#token=")[1].strip()
    assert token not in server.log
    assert (server.folder / "gateway.db.console").stat().st_mode & 0o777 == 0o600
    dismiss = ("POST", f"/api/messages/{message['id']}/dismiss")

    async def status(method, path, **headers):
        async with server.http.request(method, server.admin_url + path, headers=headers) as response:
            assert "Access-Control-Allow-Origin" not in response.headers
            return response.status

    for request in (
        ("GET", "/"),
        ("GET", "/metrics"),
        ("GET", f"/api/overview?token={token}"),
        dismiss,
        ("OPTIONS", dismiss[1]),
    ):
        assert (
            await status(*request, Cookie=f"token={token}", Authorization="Bearer ", Origin="http://evil.test") == 401
        )
    assert [await status(*dismiss, Authorization=f"Bearer {token}") for _ in range(2)] == [200, 409]
    assert (await server.get("/metrics")).status == 404


@pytest.mark.both_stores
async def test_metrics_count_and_no_label_grows_with_users(serve, fakes):
    server = await serve()
    for delivery in (
        first := fakes.feishu.message("raise"),
        first,
        fakes.feishu.message("block"),
        fakes.feishu.message("hi"),
    ):
        await server.deliver(delivery)
    await server.reaches("failed", "running", "queued")
    families = text_string_to_metric_families(text := await server.admin("/metrics"))
    value = {(s.name[8:], *s.labels.values()): s.value for family in families for s in family.samples}
    assert [value["deliveries_total", "feishu/main", outcome] for outcome in ("accepted", "duplicate", "rejected")] == [
        3,
        1,
        0,
    ]
    assert (value["ack_seconds_count", "feishu/main"], value["run_seconds_count", "failed"]) == (4, 1)
    assert (value["backlog",], value["needs_person", "message"]) == (2, 1)
    assert value["backlog_oldest_seconds",] > 0
    assert "chat1" not in text


@pytest.mark.parametrize("width", [1200, 360])
async def test_the_console_opens_on_what_needs_a_person_and_mends_it(serve, fakes, browser, width):
    server, nasty = await serve(), f"<img src=x onerror=alert(1)>{'w' * 150}"
    fakes.whatsapp.script.append(HANG_UP)
    failed = fakes.feishu.message(f"raise {nasty}")
    for delivery in (failed, failed, fakes.whatsapp.message("hello")):
        await server.deliver(delivery)
    await server.quiet()

    page, errors = await browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("pageerror", errors.append)
    page.on("dialog", lambda dialog: dialog.accept())
    await page.goto(server.admin_url)
    for token in ("wrong", ADMIN_TOKEN):
        await page.fill("#token", token)
        await page.click("text=Open the console")
        await expect(page.locator("#error")).to_be_visible(visible=token == "wrong")
    await expect(page.locator("#needs .title")).to_have_text(["reply: re: hello", f"raise {nasty}"])
    await expect(page.locator("figure", has_text="feishu/main")).to_contain_text("1 accepted · 1 duplicate")
    assert await page.evaluate("document.documentElement.scrollWidth") <= width

    await page.fill("[name=q]", failed.id)
    await page.click("#search button")
    await expect(page.locator("#results li")).to_have_count(1)
    await page.click("#results >> text=Timeline")
    await expect(page.locator(".timeline")).to_contain_text("message duplicate")
    await expect(page.locator(".timeline")).to_contain_text(f"RuntimeError: {nasty}")
    assert await page.locator("img").count() == 0

    server.open_gate()
    await page.click("dialog >> text=Retry")
    await page.click("#needs >> text=It arrived")
    await expect(page.locator("#needs")).to_have_text("Nothing needs you.")
    assert (await fakes.feishu.sees(2))[1] == "mended"
    assert ([line["by"] for line in server.events("operator")], errors) == (["the console"] * 2, [])

    other = await browser.new_page()
    await other.goto(f"{server.admin_url}/#token={ADMIN_TOKEN}")
    await expect(other.locator("#results li")).to_have_count(2)
    assert ADMIN_TOKEN not in other.url
