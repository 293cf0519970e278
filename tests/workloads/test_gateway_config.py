"""Fitting many McpAgents into a gateway's Secret."""

import random

from mcp_operator.contract.config import AgentConfig, ProfileConfig, Token
from mcp_operator.workloads.gateway_config import SECRET_BUDGET, gateway_config


def test_a_thousand_agents_fit_and_an_oversized_one_loses_only_its_rules():
    text = lambda size, source=random.Random(1): source.randbytes(size).hex()  # noqa: E731, B008
    rules = ({"servers": ["github"], "readOnly": True},)
    agents = {f"agent-{n}": AgentConfig(tokens=(Token(value=text(32)),), access=rules) for n in range(1000)}
    huge = AgentConfig(enabled=False, tokens=(Token(value="t"),), access=({"servers": [text(SECRET_BUDGET)]},))

    config = gateway_config(ProfileConfig(name="p", tokens=(), agents=agents | {"huge": huge}), {}, "state")

    assert config.profiles[""].agents == agents | {"huge": AgentConfig(enabled=False, tokens=huge.tokens)}
    assert len(config.pack()) < SECRET_BUDGET
