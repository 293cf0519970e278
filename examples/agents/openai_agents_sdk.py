"""The OpenAI Agents SDK, with every tool that its token may use. It needs the package openai-agents."""

import asyncio
import os
import sys

from agents import Agent, OpenAIChatCompletionsModel, Runner
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI


async def main(task: str) -> None:
    gateway = MCPServerStreamableHttp(
        {
            "url": f"{os.environ['MCP_GATEWAY_URL']}/mcp",
            "headers": {"Authorization": f"Bearer {os.environ['MCP_GATEWAY_TOKEN']}"},
        },
        client_session_timeout_seconds=90,  # its default of 5 s would end a call before the gateway's timeout does
    )
    async with gateway:
        model = OpenAIChatCompletionsModel(os.environ["MODEL"], AsyncOpenAI())
        result = await Runner.run(Agent(name="assistant", model=model, mcp_servers=[gateway]), task)
    print(result.final_output)


asyncio.run(main(sys.argv[1]))
