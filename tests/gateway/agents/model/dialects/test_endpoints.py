"""Each API's settings and errors."""

import subprocess
import sys
from traceback import format_exception

import pytest

from gateway.support.errors import AgentError, ConfigError
from gateway.testing import Chat
from tests.support.model import FAILED
from tests.support.model_apis import Says
from tests.support.waiting import free_port

KEY = "key-of-the-agent"
HELLO = {"messages": [{"role": "user", "content": "hi"}]}


def contains(whole, part):
    return (
        all(contains(whole[name], value) for name, value in part.items()) if isinstance(part, dict) else whole == part
    )


async def test_the_settings_reach_the_request(vendor):
    url = f"{vendor.origin}{vendor.base}/?api-version=1"
    agent = vendor.agent(base_url=url, api_key=KEY, headers={"X-Team": "blue"}, extra_body=vendor.more)
    async with Chat(**agent) as chat:
        assert await chat.say("hi") == ["answer 1"]
    (headers,), (name, form) = vendor.headers, vendor.key
    assert (headers[name], headers["X-Team"], vendor.urls[0].query["api-version"]) == (form.format(KEY), "blue", "1")
    assert contains(vendor.requests[0], vendor.more)


async def test_base_url_may_have_the_apis_own_path(vendor):
    async with Chat(**vendor.agent(base_url=vendor.origin + vendor.path.partition("/models")[0])) as chat:
        assert await chat.say("hi") == ["answer 1"]


async def test_each_api_has_its_vendors_url_by_default(vendor, monkeypatch):
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(name, vendor.origin)
    hosts = {"responses": "api.openai.com", "anthropic": "api.anthropic.com"}
    async with Chat(type="openai", api=vendor.api, model=vendor.model) as chat:  # nothing is sent
        assert chat._gateway.agents[""]._dialect._base.host == hosts.get(
            vendor.api, "generativelanguage.googleapis.com"
        )


async def test_nothing_is_taken_from_the_environment(vendor, monkeypatch):
    names = ["OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]
    names += ["GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_GENAI_API_VERSION"]
    values = dict.fromkeys(names, "ambient") | {"GOOGLE_GENAI_USE_VERTEXAI": "1", "GOOGLE_GENAI_CLIENT_MODE": "replay"}
    values |= dict.fromkeys(["OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"], "X-More: ambient")
    urls = ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"]
    for name, value in (values | dict.fromkeys(urls, f"{vendor.origin}/ambient")).items():
        monkeypatch.setenv(name, value)
    async with Chat(**vendor.agent()) as chat:
        assert await chat.say("hi") == ["answer 1"]
    assert "ambient" not in str([vendor.headers, vendor.urls, vendor.requests])
    assert not [name for name in vendor.headers[0] if name.lower().startswith(("x-", "authorization"))]


@pytest.mark.parametrize("status", [307, 408, 429, 500, 503])
async def test_a_request_is_neither_repeated_nor_redirected(vendor, status):
    vendor.script = [(status, vendor.error("No."), {"Location": vendor.path, "x-should-retry": "true"})]
    async with Chat(**vendor.agent()) as chat:
        assert (await chat.say("hi"), len(vendor.requests)) == ([FAILED], 1)
        assert f"HTTP {status}" in (await chat.messages())[0]["reason"]


async def test_a_status_in_retry_on_is_waited_out_unless_the_balance_is_spent(vendor, either):
    vendor.script = [(529, vendor.error("Overloaded")), Says("Hello."), vendor.spent]
    async with Chat(**vendor.agent(retry_on=[429, 529], extra_body=either)) as chat:
        assert [*await chat.say("hi"), *await chat.wait("1m")] == ["Hello."]
        assert (await chat.say("again"), len(vendor.requests)) == ([FAILED], 3)


async def test_a_message_waits_for_an_endpoint_that_is_down(vendor, listen):
    port = free_port()
    async with Chat(**vendor.agent(base_url=f"http://127.0.0.1:{port}{vendor.base}")) as chat:
        assert await chat.say("hi") == []
        await listen(vendor.routes, port)
        assert await chat.wait("1m") == ["answer 1"]


async def test_a_request_that_is_too_long_goes_again_with_less_history(vendor, either):
    vendor.script = [Says("Noted."), vendor.too_long]
    async with Chat(**vendor.agent(extra_body=either)) as chat:
        assert [*await chat.say("one"), *await chat.say("two")] == ["Noted.", "answer 3"]
    assert ["Noted." in str(request) for request in vendor.requests] == [False, True, False]


async def test_responses_may_say_so_only_in_its_stream(vendors, monkeypatch):
    (vendor := vendors["responses"]).script = [Says("Noted."), Says(end="too long")]
    events, failed = vendor.events, {"type": "response.failed", "response": vendor.too_long[1]}
    monkeypatch.setattr(vendor, "events", lambda says: events(says) if says.text else [next(events(says)), failed])
    async with Chat(**vendor.agent(extra_body={"stream": True})) as chat:
        assert [*await chat.say("one"), *await chat.say("two")] == ["Noted.", "answer 3"]


@pytest.mark.parametrize("status", [200, 401])
async def test_an_error_does_not_quote_the_key(vendor, status):
    vendor.script = [(status, vendor.error(f"Wrong key {KEY} for team-secret"))]
    async with Chat(**vendor.agent(api_key=KEY, headers={"X-Team": "team-secret"})) as chat:
        with pytest.raises(AgentError) as raised:
            await chat._gateway.agents[""].complete(HELLO, None)
    assert raised.value.detail.endswith("Wrong key … for …") and KEY not in "".join(format_exception(raised.value))


@pytest.mark.parametrize("body", [{"choices": []}, {"candidates": 1, "content": 1, "output": 1}, "<html>"])
async def test_an_answer_of_another_kind_fails_its_message(vendor, either, body):
    vendor.script = [(200, body)]
    async with Chat(**vendor.agent(extra_body=either)) as chat:
        assert (await chat.say("hi"), len(vendor.requests)) == ([FAILED], 1)
        assert "check base_url" in (await chat.messages())[0]["reason"]


async def test_responses_cannot_be_told_to_store(vendors):
    with pytest.raises(ConfigError, match="`store` is always false"):
        async with Chat(**vendors["responses"].agent(extra_body={"store": True})):
            pass


async def test_a_missing_extra_is_named(vendor, monkeypatch):
    monkeypatch.setitem(sys.modules, f"gateway.agents.model.dialects.{vendor.api}", None)
    with pytest.raises(ConfigError, match=r"api: .*once-gateway\[models\]"):
        async with Chat(**vendor.agent()):
            pass


def test_chat_imports_none_of_the_libraries():
    libraries = {"pydantic_ai", "openai", "anthropic", "google.genai"}
    code = f"import sys, gateway.app, gateway.agents.model; print({libraries} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.exhaustive(after=1)
async def test_a_live_check_calls_no_tool_and_says_what_to_change(vendor, old, configure):
    server = configure(agent=vendor.agent(mcp={"shop": {"url": old.url, "tools": {"refund": "write"}}}))
    vendor.script = [Says(calls=[("check_connection", {"note": "test"})]), Says("Works."), vendor.spent]
    passed, failed = [await server.cli("check", "--live") for _ in range(2)]
    assert (passed.code, failed.code, old.calls, len(vendor.requests)) == (0, 1, [], 3)
    assert "add to the account's balance" in " ".join(failed.out.split())
