"""The server checks of MCP's conformance suite, against the `mcp` channel. They know only the older era."""

import json
import re
from pathlib import Path

import playwright
import pytest
from aiohttp import web

from tests.support.mcp_client import TOKEN, with_account

from .programs import installed, node_script, started

# The suite needs Node 22, which Debian 12 lacks. Playwright, which the tests need anyway, comes with a newer one.
NODE = Path(playwright.__file__).with_name("driver") / "node"

CALLS = {
    "tools-call-simple-text": "test_simple_text",
    "tools-call-image": "test_image_content",
    "tools-call-audio": "test_audio_content",
    "tools-call-embedded-resource": "test_embedded_resource",
    "tools-call-mixed-content": "test_multiple_content_types",
    "tools-call-error": "test_error_handling",
}
TOOLS = [*CALLS.values(), "json_schema_2020_12_tool"]
APPLY = ["server-initialize", "ping", "tools-list", "json-schema-2020-12", "dns-rebinding-protection", *CALLS]
DO_NOT_APPLY = {
    "resources-.*|prompts-.*|completion-complete|logging-set-level": "The channel declares no capability but tools.",
    "tools-call-with-(logging|progress)": "These notifications are optional, and a call's answer is one JSON body.",
    "tools-call-(sampling|elicitation)|elicitation-.*": "The gateway asks people, and never its client.",
    "server-sse-.*": "These need a session, and the channel keeps none, so that any replica can take a request.",
}


async def suite(*arguments):
    async with started(NODE, installed("conformance"), *arguments) as process:
        output, _ = await process.communicate()
    assert process.returncode == 0, output.decode()
    return output.decode()


async def test_each_scenario_is_run_or_has_a_reason_not_to_be():
    scenarios = re.findall(r"- (\S+) \[", await suite("list", "--server"))
    assert {name for name in scenarios if not re.fullmatch("|".join(DO_NOT_APPLY), name)} == {*APPLY}


@pytest.mark.parametrize("mode", ["read", "write"])
async def test_the_scenarios_that_apply_pass(configure, listen, http, tmp_path, mode):
    async def with_token(request):
        """The suite cannot send a token. This adds one, and changes nothing else."""
        headers, body = {**request.headers, "Authorization": f"Bearer {TOKEN}"}, await request.read()
        async with http.request(request.method, f"{server.url}/mcp/coder", headers=headers, data=body) as response:
            return web.Response(status=response.status, headers=response.headers, body=await response.read())

    origin = await listen([web.route("*", "/mcp/coder", with_token)])
    samples = {"command": node_script("samples.mjs"), "tools": dict.fromkeys(TOOLS, mode)}
    server = await with_account(configure(server={"public_url": origin}), samples).start()
    for scenario in APPLY:
        await suite("server", "--url", f"{origin}/mcp/coder", "--scenario", scenario, "-o", tmp_path / scenario)
        (report,) = (tmp_path / scenario).rglob("checks.json")
        checks = json.loads(report.read_text())
        assert {check["status"] for check in checks} == {"SUCCESS"}, checks
        if scenario in ("tools-call-simple-text", "tools-call-error"):  # the gateway's own refusal would pass these too
            assert "Some words" in json.dumps(checks)
    assert len(await server.actions()) == (len(CALLS) if mode == "write" else 0)
