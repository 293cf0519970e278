"""Fitting many McpAgents into a gateway's Secret."""

import base64
import random

from mcp_operator.contract.config import AgentConfig, HttpTarget, ProfileConfig, Token, Upstream
from mcp_operator.contract.idle import MAX_SNAPSHOT_BYTES, IdleConfig
from mcp_operator.workloads.gateway_config import SECRET_BUDGET, gateway_config


def test_a_thousand_agents_fit_and_an_oversized_one_loses_only_its_rules():
    text = lambda size, source=random.Random(1): source.randbytes(size).hex()  # noqa: E731, B008
    rules = ({"servers": ["github"], "readOnly": True},)
    agents = {f"agent-{n}": AgentConfig(tokens=(Token(value=text(32)),), access=rules) for n in range(1000)}
    huge = AgentConfig(enabled=False, tokens=(Token(value="t"),), access=({"servers": [text(SECRET_BUDGET)]},))

    config = gateway_config(ProfileConfig(name="p", tokens=(), agents=agents | {"huge": huge}), {}, "state")

    assert config.profiles[""].agents == agents | {"huge": AgentConfig(enabled=False, tokens=huge.tokens)}
    assert len(config.pack()) < SECRET_BUDGET


def test_snapshots_that_do_not_fit_cost_the_largest_their_idle_timeout_and_no_server_its_place():
    def idle_server(size):
        snapshot = base64.b64encode(random.Random(size).randbytes(size)).decode()
        idle = IdleConfig(timeout_seconds=60, sleep="one", snapshot=snapshot)
        return Upstream(target=HttpTarget(kind="streamable-http", url="http://server/mcp"), idle=idle)

    upstreams = {f"s{n}": idle_server(MAX_SNAPSHOT_BYTES - n * 10_000) for n in range(6)}
    routes = ProfileConfig(name="p", tokens=(), servers={name: name for name in upstreams})

    config = gateway_config(routes, upstreams, "state")

    assert config.profiles[""] == routes
    assert [name for name, each in config.upstreams.items() if not each.idle] == ["s0", "s1"]
    assert len(config.pack()) < SECRET_BUDGET
