"""The pod of an HTTP server that the operator hosts. It has no bridge, so the kubelet hands it its secrets."""

import hmac
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import orjson

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.references import parse_argument, references
from mcp_operator.api.server import McpServer
from mcp_operator.workloads.merge import merge
from mcp_operator.workloads.pod import literal, pod_template, with_container
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import SLOTS, Workload


@dataclass(frozen=True)
class HostedCommand:
    """The args as the pod spells them, and the environment, all of which goes through the workload's Secret."""

    args: list[str]
    env: dict[str, str]
    restart: str

    @classmethod
    def of(cls, server: McpServer, args: Sequence[str], env: Mapping[str, str], restart: str) -> "HostedCommand":
        """From resolved `args` and `env`. An argument with a reference in it becomes a variable."""
        spelled, variables = [], dict(sorted(env.items()))
        for index, (written, resolved) in enumerate(zip(server.spec.args, args, strict=True)):
            if references(parse_argument(written)):
                variables[f"MCP_OPERATOR_ARG_{index}"] = resolved
                spelled.append(f"$(MCP_OPERATOR_ARG_{index})")
            else:
                spelled.append(literal(resolved))
        return cls(spelled, variables, restart)

    @property
    def secret_values(self) -> dict[str, bytes]:
        return {_key(name): value.encode() for name, value in self.env.items()}


def hosted_pod(
    server: McpServer, settings: PodSettings, launch: HostedCommand, token: str, slot: str = SLOTS[0]
) -> Body:
    workload, spec = Workload.of_server(server, slot), server.spec
    listening = {"tcpSocket": {"port": workload.port}, "periodSeconds": 2}
    given = {"command": [literal(spec.command)] if spec.command else None, "args": launch.args, "workingDir": spec.cwd}
    container = {
        "image": spec.image,
        **{field: value for field, value in given.items() if value},
        "env": [
            {"name": name, "valueFrom": {"secretKeyRef": {"name": workload.name, "key": _key(name)}}}
            for name in launch.env
        ],
        "ports": [{"name": "mcp", "containerPort": workload.port}],
    }
    # A changed value must restart the pod. The hash is keyed, so that those who can read pods can't test guesses.
    values = hmac.digest(token.encode(), orjson.dumps([launch.env, launch.restart]), "sha256").hex()[:16]
    fixed = merge(with_container(workload, container), {"metadata": {"annotations": {names.VALUES: values}}})
    defaults = with_container(workload, {"readinessProbe": listening})
    return pod_template(workload, settings, spec.pod_template, defaults=defaults, fixed=fixed)


def _key(variable: str) -> str:
    """A variable's name may hold characters that a Secret's key may not."""
    return f"env-{names.short_hash(variable, 16)}"
