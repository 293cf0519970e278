"""kubectl's flags for choosing a cluster and a namespace, the same on every command."""

import re
import shlex
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

_SYNONYMS = {"--wait=true": "--wait", "--wait=false": "--no-wait", "--dry-run=client": "--dry-run"}


@dataclass(frozen=True)
class ClusterFlags:
    """The values of --kubeconfig, --context and --namespace. None means that the flag was not given."""

    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None


def target(ctx: click.Context | None = None) -> ClusterFlags:
    """What the flags chose, whether they stood before the command's name or after it."""
    chosen: ClusterFlags = (ctx or click.get_current_context()).meta.get(__name__, ClusterFlags())
    return chosen


def normalize_args(args: list[str]) -> list[str]:
    """Rewrites kubectl's spellings that click doesn't know, such as `-o=json`. Arguments after `--` are kept."""
    end = args.index("--") if "--" in args else len(args)
    return [_SYNONYMS.get(word) or re.sub(r"^(-[A-Za-z])=(?=.)", r"\1", word) for word in args[:end]] + args[end:]


def repeated_flags(*, namespace: bool = True) -> str:
    """The user's cluster flags, to append to a suggested command so that it reaches the same cluster."""
    chosen = target() if namespace else replace(target(), namespace=None)
    return "".join(f" --{flag} {shlex.quote(value)}" for flag, value in asdict(chosen).items() if value)


def login_options(command: Command) -> Command:
    """`--kubeconfig` and `--context`. The command reads them with `target()`."""
    command = _option("--context", metavar="NAME", help="The kubeconfig's context to use.")(command)
    return _option("--kubeconfig", type=click.Path(), help="The kubeconfig to use, in place of $KUBECONFIG.")(command)


def namespace_option(command: Command) -> Command:
    return _option("-n", "--namespace", metavar="NAME", help="The namespace to use.")(command)


def cluster_options(command: Command) -> Command:
    return namespace_option(login_options(command))


def _option(*flags: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option(*flags, expose_value=False, callback=_remember, **settings)


def _remember(ctx: click.Context, option: click.Parameter, value: str | None) -> None:
    if value and option.name == "namespace" and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", value):
        raise click.BadParameter("write up to 63 lower-case letters, digits or -")
    if value and option.name:
        ctx.meta[__name__] = replace(target(ctx), **{option.name: value})
