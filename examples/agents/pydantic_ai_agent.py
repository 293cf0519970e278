"""Pydantic AI, with every tool that its token may use. It needs the package pydantic-ai-slim[openai,mcp]."""

import os
import sys

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel

gateway = MCPToolset(
    f"{os.environ['MCP_GATEWAY_URL']}/mcp",
    headers={"Authorization": f"Bearer {os.environ['MCP_GATEWAY_TOKEN']}"},
)
agent = Agent(OpenAIChatModel(os.environ["MODEL"]), toolsets=[gateway])
print(agent.run_sync(sys.argv[1]).output)
