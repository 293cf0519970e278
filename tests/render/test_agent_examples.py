"""The programs in examples/agents, and DSH 0.2, each with a real gateway and a scripted model."""

import json
import sys
from pathlib import Path

import pytest

from tests.render.isolated import LIMITED_TOKEN, run_client
from tests.render.rendering import render, server
from tests.support import model
from tests.support.installs import python_command

EXAMPLES = Path(__file__).parents[2] / "examples" / "agents"
FRAMEWORKS = (
    *("openai-agents==0.28.0", "pydantic-ai-slim[openai,mcp]==2.82.0", "openai==3.76.1", "mcp==1.30.0"),
    *("langchain==1.7.1", "langchain-openai==1.8.11", "langchain-mcp-adapters==0.3.2"),
)


def check_turn(home, command, tool, file="unused", text="", **env):
    """The model makes one call that is refused and one that is granted, and reads both answers."""
    calls = json.dumps([(tool, {"text": "no"}), (tool, {"text": "hello there"})])
    command = [sys.executable, "-P", model.__file__, calls, *command]
    seen = json.loads(run_client(home, file, text, command, MCP_GATEWAY_TOKEN=LIMITED_TOKEN, **env).stdout)
    refused, granted = map(str, seen["results"])
    assert [name for name in seen["tools"] if "proxied" in name] == [tool]
    assert "Access is denied to the McpAgent limited" in refused
    assert "hello there" in granted
    assert seen["printed"].strip() == "done"


@pytest.mark.parametrize("program", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_a_framework_gets_only_its_agents_tools_and_goes_on_after_a_refusal(tmp_path, program):
    command = [*python_command("python", *FRAMEWORKS), EXAMPLES / program, "go"]
    settings = {"MODEL": "scripted", "OPENAI_API_KEY": "unused", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
    check_turn(tmp_path, command, "proxied__echo", **settings)


def test_dsh_0_2_boots_from_the_rendered_file_and_calls_a_tool(tmp_path):
    command = [*python_command("dsh", "deepseek-harness-runtime-bin==0.2.1rc2"), "--profile", "headless", "go"]
    text = render([server("proxied", command="x"), server("off", command="x", enabled=False)], "dsh").text
    settings = {"DSH_HOME": str(tmp_path), "DSH_TELEMETRY_DISABLED": "1", "DEEPSEEK_API_KEY": "unused"}
    check_turn(tmp_path, command, "mcp__proxied__echo", "cordis.patch.yml", text, **settings)
