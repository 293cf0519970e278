"""LangChain, with every tool that its token may use.

It needs the packages langchain, langchain-openai and langchain-mcp-adapters.
"""

import asyncio
import os
import sys

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langchain_openai import ChatOpenAI


async def main(task: str) -> None:
    gateway = {
        "transport": "streamable_http",
        "url": f"{os.environ['MCP_GATEWAY_URL']}/mcp",
        "headers": {"Authorization": f"Bearer {os.environ['MCP_GATEWAY_TOKEN']}"},
    }
    # One session for the whole task. With get_tools(), each call has its own, and a server's state is lost in between.
    async with MultiServerMCPClient({"gateway": gateway}).session("gateway") as session:
        agent = create_agent(ChatOpenAI(model=os.environ["MODEL"]), await load_mcp_tools(session))
        result = await agent.ainvoke({"messages": [("user", task)]})
    print(result["messages"][-1].text)


asyncio.run(main(sys.argv[1]))
