"""kubectl's flags for choosing a cluster and a namespace, the same on every command."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


@dataclass(frozen=True)
class Target:
    """None leaves the choice to the kubeconfig."""

    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None


def target(ctx: click.Context | None = None) -> Target:
    """What the flags chose, whether they stood before the command's name or after it."""
    chosen: Target = (ctx or click.get_current_context()).meta.get(__name__, Target())
    return chosen


def login_options(command: Command) -> Command:
    """`--kubeconfig` and `--context`. The command reads them with `target()`."""
    command = _option("--context", metavar="NAME", help="The kubeconfig's context to use.")(command)
    return _option("--kubeconfig", type=click.Path(), help="The kubeconfig to use, in place of $KUBECONFIG.")(command)


def cluster_options(command: Command) -> Command:
    """Those, and `--namespace`."""
    namespace = _option("-n", "--namespace", metavar="NAME", help="The namespace, in place of the context's.")
    return namespace(login_options(command))


def _option(*flags: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option(*flags, expose_value=False, callback=_remember, **settings)


def _remember(ctx: click.Context, option: click.Parameter, value: str | None) -> None:
    if value and option.name:
        # kubectl reads `-n=team` as `-n team`.
        ctx.meta[__name__] = replace(target(ctx), **{option.name: value.removeprefix("=")})
