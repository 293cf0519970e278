"""Running a command's work against the cluster, and turning its failures into a message and an exit code."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import click

from mcp_operator.cli.options import ClusterFlags, target
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.text import harmless

if TYPE_CHECKING:
    from mcp_operator.kube.client import ApiError, KubeClient

T = TypeVar("T")
Work = Callable[["KubeClient", str], Awaitable[T]]

FIELD_MANAGER = "kubectl-mcp"

_ADVICE = {
    0: "Check the kubeconfig and --context.",
    401: "Check your credentials, and log in again.",
    403: "For the rights that each command needs, run: kubectl mcp doctor",
    409: "Someone else changed it just now: try again.",
}


class Failure(click.ClickException):
    """An error for the user, with its control characters escaped."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(harmless(message))
        self.exit_code = exit_code  # type: ignore[misc]


def in_cluster(work: Work[T], *, chosen: ClusterFlags | None = None, exit_code: int = 1) -> T:
    """Connects to the chosen cluster, and returns the result of `await work(kube, namespace)`."""
    import asyncio

    from mcp_operator.kube.client import ApiError, KubeClient
    from mcp_operator.kube.config import ClusterConfigError, load_cluster_config

    async def connect_and_run(where: ClusterFlags) -> T:
        cluster_config = await load_cluster_config(where.kubeconfig, where.context)
        async with KubeClient(cluster_config, manager=FIELD_MANAGER) as kube:
            return await work(kube, where.namespace or cluster_config.namespace)

    try:
        return asyncio.run(connect_and_run(chosen or target()))
    except (ManageError, ClusterConfigError) as error:
        raise Failure(str(error), exit_code) from error
    except ApiError as error:
        raise Failure(_with_advice(error), exit_code) from error


def _with_advice(error: "ApiError") -> str:
    return f"{error.message.rstrip('.')}. {_ADVICE.get(error.status, '')}".rstrip()
