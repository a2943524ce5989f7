"""The chat in a panel on another site, in Chromium."""

import io

import pytest
from aiohttp import web
from PIL import Image
from playwright.async_api import expect

from tests.support.platforms.web import IDENTITY_SECRET, identity_token
from tests.support.waiting import until

expect.set_options(timeout=30_000)


class Shop:
    """A site with a strict content security policy. `attributes` go in its script tag."""

    user, life, attributes, tokens = None, 600, 'data-token-url="/token"', 0

    async def page(self, request):
        script = f'<script src="{self.server.url}/chat/main/embed.js" {self.attributes} async></script>'
        policy = f"default-src 'self'; script-src {self.server.url}; frame-src {self.server.url}"
        html = f'<!doctype html><meta name="viewport" content="width=device-width"><h1>Shop</h1>{script}'
        return web.Response(text=html, content_type="text/html", headers={"Content-Security-Policy": policy})

    async def token(self, request):
        self.tokens += 1
        return web.Response(text=identity_token(self.user, self.life)) if self.user else web.Response(status=401)


@pytest.fixture
async def shop(listen, serve):
    shop = Shop()
    shop.unlisted = await listen([web.get("/", shop.page), web.get("/token", shop.token)])
    shop.url = shop.unlisted.replace("127.0.0.1", "localhost")  # another site than the gateway's, so no cookie goes
    shop.server = await serve(web={"page": True, "embed": [shop.url], "identity_secret": IDENTITY_SECRET})
    return shop


async def visit(context, shop):
    page = await context.new_page()
    await page.goto(shop.url)
    await page.click("#once-chat button")
    chat = page.frame_locator("iframe")
    await expect(chat.locator("#status")).to_be_empty()
    return page, chat


async def say(chat, text):
    await chat.locator("#text").fill(text)
    await chat.locator("#text").press("Control+Enter")  # a click can miss a frame that has not been painted yet


def bubbles(chat):
    return chat.locator("#log > li > .text")


@pytest.mark.exhaustive
async def test_a_visitor_on_a_phone_chats_and_gets_files_with_no_cookie_and_no_credential_in_a_url(browser, shop):
    context = await browser.new_context(viewport={"width": 390, "height": 700}, has_touch=True, is_mobile=True)
    urls, shop.attributes = [], ""
    context.on("request", lambda request: urls.append(request.url))
    page, chat = await visit(context, shop)
    Image.new("RGB", (40, 30)).save(picture := io.BytesIO(), "PNG")
    files = {"a.png": picture.getvalue(), "b.html": b"<p>b"}
    await page.route("**/main/files/*", lambda route: route.abort(), times=1)
    await chat.locator("#picker").set_input_files(
        [{"name": n, "mimeType": "x/y", "buffer": b} for n, b in files.items()]
    )
    await say(chat, "return")
    await expect(chat.locator(".reply img")).to_have_js_property("naturalWidth", 40)
    async with page.expect_download() as download:
        await chat.locator(".reply a.card").tap()
    assert (await (await download.value).path()).read_bytes() == b"<p>b"

    await chat.locator("#close").tap()
    (message,) = await shop.server.messages()
    await shop.server.send(f"web/main:user:{message['sender']}", "Bo here.", "k")
    await expect(page.locator("#once-chat span")).to_have_text("1")
    await page.reload()
    await page.tap("#once-chat button")
    await expect(bubbles(chat).last).to_have_text("Bo here.")
    await expect(page.locator("#once-chat span")).to_be_hidden()

    proof = await page.evaluate("JSON.parse(Object.values(localStorage)[0]).pass.split('.')[1]")
    assert (await context.cookies(), [url for url in urls if proof in url]) == ([], [])


async def test_the_panel_is_used_by_keyboard_and_takes_no_focus_from_the_next_page(browser, shop):
    page, chat = await visit(await browser.new_context(), shop)
    for _ in range(2):
        await expect(chat.locator("#text")).to_be_focused()
        await page.keyboard.press("Escape")
        await expect(page.locator("#once-chat button")).to_be_focused()
        await expect(page.locator("iframe")).to_be_hidden()
        await page.keyboard.press("Enter")
    await page.reload()
    await expect(chat.locator("#empty")).to_be_visible()
    await expect(chat.locator("#status")).to_be_empty()
    await expect(chat.locator("#text")).not_to_be_focused()


async def test_a_site_that_is_not_listed_gets_no_launcher_and_cannot_frame_the_chat(browser, shop):
    page = await browser.new_page()
    async with page.expect_console_message(lambda line: f"add {shop.unlisted} to" in line.text):
        await page.goto(shop.unlisted)
    await expect(page.locator("#once-chat")).to_have_count(0)
    for query in ("?embed", ""):
        async with page.expect_console_message(lambda line: "frame-ancestors" in line.text):
            frame = "src => document.body.append(Object.assign(document.createElement('iframe'), {src}))"
            await page.evaluate(frame, f"{shop.server.url}/chat/main{query}")


@pytest.mark.exhaustive
async def test_a_chat_outlasts_its_tokens_and_follows_its_customer_to_another_device(browser, shop):
    shop.user, shop.life = "ada", 4
    _, chat = await visit(await browser.new_context(), shop)
    await say(chat, "hello")
    await chat.locator("#picker").set_input_files({"name": "a.txt", "mimeType": "x/y", "buffer": b"a"})
    await until(lambda: shop.tokens > 3)
    await expect(chat.locator("#attached li")).to_have_count(1)  # it would not outlast a new frame

    shop.attributes = f'data-token="{identity_token("ada", -1)}"'
    page = await browser.new_page()
    await page.goto(shop.url)
    await page.click("#once-chat button")
    other = page.frame_locator("iframe")
    await expect(other.locator("#status")).to_have_text("Sign in again to go on.")
    await say(other, "again")
    await page.evaluate("token => onceChat.signIn(token)", identity_token("ada"))
    for device in (chat, other):
        await expect(bubbles(device)).to_have_text(["hello", "re: hello", "again", "re: again"])
    assert {message["sender"] for message in await shop.server.messages()} == {"ada"}


@pytest.mark.parametrize("how", ["signOut", "signIn", "reload"])
@pytest.mark.exhaustive(after=1)
async def test_nothing_of_the_last_person_is_shown_kept_or_sent_in_any_tab(browser, shop, how):
    context = await browser.new_context()
    page, chat = await visit(context, shop)
    await say(chat, "private, before signing in")
    await expect(chat.locator(".reply")).to_have_count(1)
    shop.user = "ada"
    await page.reload()
    await say(chat, "private")
    await expect(bubbles(chat)).to_have_text(["private", "re: private"])
    _, second_tab = await visit(context, shop)
    await context.route("**/messages?visitor=ada", lambda route: route.abort())
    await say(chat, "private and unsent")
    for tab in (chat, second_tab):
        await tab.locator("#text").fill("private draft")

    shop.user = "bo" if how == "signIn" else None
    await (page.reload() if how == "reload" else page.evaluate(f"t => onceChat.{how}(t)", identity_token("bo")))
    for tab in (chat, second_tab):
        await expect(tab.locator("#empty")).to_be_visible()
        await expect(tab.locator("#status")).to_be_empty()
        await expect(tab.locator("#text")).to_have_value("")
    await say(chat, "next")
    for tab in (chat, second_tab):
        await expect(bubbles(tab)).to_have_text(["next", "re: next"])
        assert "private" not in await tab.locator("body").evaluate(
            "() => JSON.stringify([localStorage, sessionStorage])"
        )
    # A reload can let the blocked request through, which is then still Ada's own.
    of_others = [message["text"] for message in await shop.server.messages() if message["sender"] != "ada"]
    assert of_others == ["private, before signing in", "next"]
