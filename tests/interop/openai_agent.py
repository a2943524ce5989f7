"""An ordinary agent on the OpenAI Agents SDK, which knows nothing of the gateway.

Run as `openai_agent.py MODEL_URL MCP_URL TOKEN RETRIES`. RETRIES is how often the SDK itself repeats a failed call.
"""

import asyncio
import sys

from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI


async def main(model_url, mcp_url, token, retries):
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=model_url, api_key="none"))
    where = {"url": mcp_url, "headers": {"Authorization": f"Bearer {token}"}}
    async with MCPServerStreamableHttp(where, max_retry_attempts=int(retries)) as shop:
        result = await Runner.run(Agent("clerk", model=model, mcp_servers=[shop]), "Help the customer.")
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
