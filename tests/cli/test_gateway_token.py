"""`call` with a gateway token that the user wrote into the Secret."""

from tests.support.conditions import wait_for
from tests.support.servers import stdio, write_tools


def test_a_final_newline_is_ignored_and_the_token_is_never_printed(cli, kube, operator, tmp_path):
    kube.secret("default-mcp-env", MCP_GATEWAY_TOKEN="my-own-token-0123456789\n")
    kube.server("a", **stdio("--tools", write_tools(tmp_path / "tools.json", "search")))
    wait_for(kube, "a")
    assert cli("call", "a", "search").stdout == "called search\n"

    for unsendable in ("my-own-token\n0123456789", "my-own-token-é123456789"):
        kube.secret("default-mcp-env", MCP_GATEWAY_TOKEN=unsendable)
        output = cli("call", "a", "search", code=1).output
        assert "default-mcp-env has a character that HTTP can't send" in output
        assert "my-own-token" not in output
