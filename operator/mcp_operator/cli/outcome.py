"""What a command that changed something says afterwards."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mcp_operator.cli.output import say, say_labelled, warn

if TYPE_CHECKING:
    from mcp_operator.kube.client import KubeClient
    from mcp_operator.manage.resources import Managed

# A server may take minutes to start, but an operator that is there writes a first status in seconds.
FIRST_STATUS_SECONDS = 30


def warn_of_gitops(resource: "Managed") -> None:
    from mcp_operator.manage.resources import gitops_manager

    if manager := gitops_manager(resource.metadata):
        warn(f"{manager} manages {resource.name} and will undo this. Make the change in Git too.")


def say_state(resource: "Managed", *, err: bool = False) -> None:
    from mcp_operator.api.server import McpServer
    from mcp_operator.manage.resources import headline, is_ready

    reason, message = headline(resource)
    if isinstance(resource, McpServer) and resource.status.failure not in message:
        message += f"\n{resource.status.failure}"
    colour = "green" if is_ready(resource) else "red"
    say_labelled(f"{resource.kind.lower()}/{resource.name} {reason}{':' * bool(message)}", colour, message, err=err)


async def await_ready(kube: "KubeClient", resources: Sequence["Managed"], seconds: float, *, err: bool = False) -> bool:
    """Shows how each one fares, and returns whether all are ready."""
    from mcp_operator.manage.resources import is_current, is_ready, is_settled, wait_until

    start = time.monotonic()
    all_ready = True
    for resource in resources:
        now = await wait_until(
            kube, resource, is_current, start + min(seconds, FIRST_STATUS_SECONDS) - time.monotonic()
        )
        if is_current(now):
            now = await wait_until(kube, now, is_settled, start + seconds - time.monotonic())
        say_state(now, err=err)
        if not is_settled(now):
            say("The change is stored, and the wait is over. To follow it, run: kubectl mcp list", err=True)
        all_ready &= is_ready(now)
    return all_ready
