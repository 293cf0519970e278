"""`mcp-operator run`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from mcp_operator.cli.options import login_options, target

if TYPE_CHECKING:
    from collections.abc import Callable

    from mcp_operator.controller.context import ControllerContext
    from mcp_operator.controller.process import OperatorOptions
    from mcp_operator.controller.runtime.runner import Runner

Address = tuple[str, int]


def _address(_context: click.Context, parameter: click.Parameter, value: str | None) -> Address | None:
    if value is None:
        return None
    host, colon, port = value.rpartition(":")
    # An empty host means every address, of both families. The gateway's host is needed for the agents' URL.
    if not colon or (not host and parameter.name == "gateway_address") or not port.isdecimal() or int(port) > 65535:
        raise click.BadParameter("write it as HOST:PORT, such as 127.0.0.1:8750")
    return host.strip("[]"), int(port)


@click.command()
@click.option(
    "--runner",
    type=click.Choice(["pods", "local"]),
    default="pods",
    show_default=True,
    help="pods: servers and gateways are pods. local: they run in this process, and commands run as you.",
)
@click.option("-n", "--namespace", "namespaces", multiple=True, metavar="NS", help="A name or a glob. Repeatable.")
@click.option("--pod-settings", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="pods: a YAML file.")
@click.option(
    "--gateway-address",
    default="127.0.0.1:8750",
    show_default=True,
    callback=_address,
    metavar="HOST:PORT",
    help="local: where agents connect.",
)
@click.option("--files", multiple=True, metavar="[NS/]PROFILE=DIR", help="local: also write the files into a folder.")
@click.option("--hand-written", multiple=True, metavar="[NS/]PROFILE=FILE", help="local: a hand-written layer on disk.")
@click.option("--leader-elect", is_flag=True, help="Reconcile only while holding the Lease mcp-operator.")
@click.option(
    "--health-address",
    callback=_address,
    metavar="[HOST]:PORT",
    help="Serve /healthz, /readyz and /metrics. With no HOST, on every IPv4 and IPv6 address.",
)
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info")
@login_options
def run(
    runner: str,
    namespaces: tuple[str, ...],
    pod_settings: Path | None,
    gateway_address: Address,
    files: tuple[str, ...],
    hand_written: tuple[str, ...],
    leader_elect: bool,
    health_address: Address | None,
    log_level: str,
) -> None:
    """Run the operator."""
    if before_the_command := target().namespace:
        namespaces = tuple(dict.fromkeys((before_the_command, *namespaces)))
    if runner == "local" and not namespaces:
        raise click.UsageError("The local runner runs every command that it finds, so name where: --namespace NS.")
    if runner == "pods" and (files or hand_written):
        raise click.UsageError("--files and --hand-written need --runner local.")

    from mcp_operator.controller.files.disk import DiskPaths
    from mcp_operator.controller.process import OperatorOptions
    from mcp_operator.kube.scope import NamespaceScope
    from mcp_operator.logs import configure_logging

    configure_logging(log_level)
    disk = DiskPaths(_paths("--files", files, namespaces), _paths("--hand-written", hand_written, namespaces))
    if len(set(disk.folders.values())) < len(disk.folders):
        raise click.BadParameter("two profiles can't share a folder", param_hint="--files")
    make_runner = _local_runner(gateway_address) if runner == "local" else _pods_runner(pod_settings)
    _run(OperatorOptions(NamespaceScope(namespaces or ("*",)), make_runner, disk, leader_elect, health_address))


def _run(settings: OperatorOptions) -> None:
    from mcp_operator.controller.manager import NotInstalled
    from mcp_operator.controller.process import run_operator
    from mcp_operator.kube.config import ClusterConfigError, load_cluster_config
    from mcp_operator.kube.lease import LeaseLost
    from mcp_operator.loop import run_program

    async def main() -> None:
        await run_operator(await load_cluster_config(target().kubeconfig, target().context), settings)

    try:
        run_program(main())
    except* (ClusterConfigError, NotInstalled, LeaseLost, OSError) as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise click.ClickException(str(error)) from None


def _local_runner(address: Address) -> Callable[[ControllerContext], Runner]:
    from mcp_operator.controller.runtime.local import LocalRunner

    return lambda context: LocalRunner(context, *address)


def _pods_runner(settings_file: Path | None) -> Callable[[ControllerContext], Runner]:
    import yaml
    from pydantic import ValidationError

    from mcp_operator.api.base import explain
    from mcp_operator.controller.runtime.pods.runner import PodsRunner
    from mcp_operator.workloads.settings import PodSettings

    try:
        settings = PodSettings.model_validate((settings_file and yaml.safe_load(settings_file.read_bytes())) or {})
    except (ValidationError, yaml.YAMLError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else str(error)
        hint = "The chart provides them. Outside a cluster, use --runner local."
        raise click.UsageError(f"--runner pods needs valid --pod-settings ({cause}). {hint}") from None
    return lambda context: PodsRunner(context, settings)


def _paths(flag: str, values: tuple[str, ...], namespaces: tuple[str, ...]) -> dict[tuple[str, str], Path]:
    from mcp_operator.kube.scope import ALL, NamespaceScope

    scope, paths = NamespaceScope(namespaces), {}
    for value in values:
        profile, _, path = value.partition("=")
        namespace, _, profile = profile.rpartition("/")
        if not profile or not path:
            raise click.BadParameter("write it as PROFILE=PATH", param_hint=flag)
        if not namespace and (len(scope.watched) > 1 or ALL in scope.watched):
            raise click.BadParameter("with several namespaces, write it as NS/PROFILE=PATH", param_hint=flag)
        if namespace and namespace not in scope:
            raise click.BadParameter(f"add --namespace {namespace}", param_hint=flag)
        paths[namespace or namespaces[0], profile] = Path(path).expanduser().absolute()
    return paths
