"""Runs exchanges with either official client.

An exchange has a `target`, whether the client is `able` to answer a server's requests, and `steps`, each a method with
its parameters. Its transcript has the result or the error of each step.
"""

import asyncio
import json
import subprocess
from pathlib import Path

from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client

from tests.support.gateway import connect
from tests.support.installs import node, npm_project

ANSWERS = {
    "sampling/createMessage": {"role": "assistant", "model": "none", "content": {"type": "text", "text": "Oslo"}},
    "elicitation/create": {"action": "decline"},
    "roots/list": {"roots": [{"uri": "file:///project", "name": "project"}]},
}


def typescript(mode, exchanges):
    request = json.dumps({"mode": mode, "answers": ANSWERS, "exchanges": exchanges})
    command = [node(), Path(__file__).with_name("typescript_client.mjs")]
    done = subprocess.run(command, input=request, cwd=npm_project("published"), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def python(mode, exchanges):
    return [asyncio.run(_run(mode, **exchange)) for exchange in exchanges]


async def _run(mode, target, able, steps):
    options = {"mode": "legacy" if target.get("legacy") else mode} | (_callbacks() if able else {})
    if "command" in target:
        connection = Client(
            StdioServerParameters(command=target["command"], args=target["args"]), cache=None, **options
        )
    elif target.get("sse"):
        connection = Client(sse_client(target["url"]), cache=None, **options)
    else:
        connection = connect(target["url"], target.get("token", ""), **options)
    async with connection as client:
        return [await _step(client, *step) for step in steps]


async def _step(client, method, params):
    send = {
        "tools/call": client.call_tool,
        "tools/list": client.list_tools,
        "prompts/get": client.get_prompt,
        "resources/read": client.read_resource,
    }
    try:
        return (await send[method](**params)).model_dump(mode="json", by_alias=True, exclude_unset=True)
    except MCPError as error:
        return {"error": {"code": error.code, "message": error.message}}


def _callbacks():
    def answering(method, result):
        async def callback(*_):
            return result.model_validate(ANSWERS[method])

        return callback

    return {
        "sampling_callback": answering("sampling/createMessage", types.CreateMessageResult),
        "elicitation_callback": answering("elicitation/create", types.ElicitResult),
        "list_roots_callback": answering("roots/list", types.ListRootsResult),
    }
