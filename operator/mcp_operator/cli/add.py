"""`add`: an McpServer from a command line, as the clients' own `mcp add` commands take one."""

import re
from typing import TYPE_CHECKING, Any

import click

from mcp_operator.cli.arguments import timeout_option, wait_option
from mcp_operator.cli.login import offer_login
from mcp_operator.cli.options import cluster_options, target
from mcp_operator.cli.outcome import await_ready
from mcp_operator.cli.output import output_option, say, say_objects
from mcp_operator.cli.session import Failure, in_cluster

if TYPE_CHECKING:
    from mcp_operator.kube.client import KubeClient
    from mcp_operator.manage.servers import Addition

_URL = re.compile(r"(?i:https?)://|(\$\{)?(cred|env):")


def _variables(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    return _pairs(given, r"([^=]+)=(.*)", "NAME=VALUE")


def _headers(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    return _pairs(given, r"([^:=\s]+)\s*[:=]\s*(.*)", "'Name: value'")


def _pairs(given: tuple[str, ...], pattern: str, form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given:
        if not (match := re.fullmatch(pattern, text, re.DOTALL)):
            raise click.BadParameter(f"write each as {form}")  # never quoted, as it may be a credential
        if match[1] in pairs:
            raise click.BadParameter(f"{match[1]} is given twice")
        pairs[match[1]] = match[2]
    return pairs


def _server_ref(_: click.Context, __: click.Parameter, given: str | None) -> dict[str, str] | None:
    if given is None:
        return None
    if not (match := re.fullmatch(r"([^/]+)/([^/]+)", given)):
        raise click.BadParameter("write it as NAMESPACE/NAME. To see what is offered, run: kubectl mcp list --shared")
    return {"namespace": match[1], "name": match[2]}


class _CommandAfterDashes(click.Command):
    """Without `--`, the `-e` of `docker run -e NAME=VALUE` would be taken for ours, without a word."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        after = tuple(args[args.index("--") + 1 :]) if "--" in args else ()
        advice = "Put -- before the server's command, as in: add NAME -- npx -y PACKAGE"
        try:
            rest = super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            raise click.UsageError(f"{error.format_message()} {advice}", ctx) from None
        words = ctx.params.get("words")
        if words and not _URL.match(words[0]) and words != after and not ctx.resilient_parsing:
            raise click.UsageError(f"{advice}. A URL starts with http:// or https://.", ctx)
        return rest


@click.command(cls=_CommandAfterDashes)
@click.argument("name")
@click.argument("words", nargs=-1, metavar="[URL | -- COMMAND [ARG]...]")
@click.option("--from", "server_ref", callback=_server_ref, metavar="NAMESPACE/NAME", help="A server that is shared.")
@click.option("-e", "--env", multiple=True, callback=_variables, metavar="NAME=VALUE", help="A variable. Repeatable.")
@click.option("-H", "--header", "headers", multiple=True, callback=_headers, help="'Name: value'. Repeatable.")
@click.option("-p", "--profile", "profiles", multiple=True, metavar="NAME", help="A profile to join. Repeatable.")
@click.option("--server-name", metavar="NAME", help="The name that agents see, if not NAME.")
@click.option("--transport", type=click.Choice(["stdio", "streamable-http", "sse"]), help="Needed only for sse.")
@click.option("--image", metavar="IMAGE", help="The image of a stdio server, or with --port, of an HTTP server.")
@click.option("--arg", "args", multiple=True, metavar="ARG", help="For the entrypoint of --image. Repeatable.")
@click.option("--port", type=int, help="The port of the HTTP server in --image.")
@click.option("--cwd", metavar="PATH", help="The command's working directory.")
@click.option("--run-in", type=click.Choice(["Cluster", "Agent"], case_sensitive=False), help="Who opens the server.")
@click.option("--allow", multiple=True, metavar="GLOB", help="Tools that agents may use. Repeatable.")
@click.option("--deny", multiple=True, metavar="GLOB", help="Tools that they may not. Repeatable.")
@click.option(
    "--on-change", type=click.Choice(["Accept", "Report", "Withhold"], case_sensitive=False), help="Tool drift."
)
@click.option("--disabled", is_flag=True, help="Add it without starting it.")
@click.option("--dry-run", is_flag=True, help="Only print the manifests, the Secret too. Needs no cluster.")
@output_option
@wait_option
@timeout_option
@cluster_options
def add(name: str, dry_run: bool, output: str | None, wait: bool, timeout: float, **fields: Any) -> None:
    """Add a server, and wait until it connects.

    A literal credential goes into a Secret, and the spec gets a reference to it.

    \b
      kubectl mcp add time -- uvx mcp-server-time
      kubectl mcp add docs https://mcp.example.com/mcp -H "Authorization: Bearer $TOKEN"
      kubectl mcp add github --from platform/github
    """
    from mcp_operator.manage.servers import add_server

    spec = _spec(**fields)
    if dry_run:
        addition = _addition(name, target().namespace or "", spec)
        say_objects([*filter(None, [addition.secret]), addition.server.manifest()], output or "yaml")
        return
    _addition(name, "", spec)  # a mistake is told before the cluster is asked

    async def create(kube: "KubeClient", namespace: str) -> bool:
        addition = _addition(name, namespace, spec)
        server = await add_server(kube, addition)
        if output:
            say_objects([addition.server.manifest()], output)
        else:
            if addition.secret:
                say(f"secret/{addition.secret['metadata']['name']} created, with {', '.join(addition.secret['data'])}")
            say(f"mcpserver/{name} created")
        return (
            not wait
            or await await_ready(kube, [server], timeout, err=bool(output))
            or (not output and await offer_login(kube, server, timeout))
        )

    if not in_cluster(create):
        raise SystemExit(1)


def _spec(words: tuple[str, ...], disabled: bool, **fields: Any) -> dict[str, Any]:
    from mcp_operator.api.credentials import credentials_in_args

    tools = {key: value for key in ("allow", "deny", "on_change") if (value := fields.pop(key))}
    spec = {key: value for key, value in fields.items() if value not in (None, ())}
    if words and fields["args"]:
        raise click.UsageError("--arg is for an image's own entrypoint. A command's arguments follow it.")
    if words and _URL.match(words[0]):
        if words[1:]:
            raise click.UsageError("Nothing may follow a URL. For a header, use -H 'Name: value'.")
        spec["url"] = words[0]
    elif words:
        if " " in words[0] and credentials_in_args(words[0].split()):  # only an argument can become a reference
            raise click.UsageError("The command holds a credential. Give it and its arguments as separate words.")
        if fields["image"] and (words[0].startswith("-") or "://" in words[0]):
            raise click.UsageError("The first word after -- is the command. For the image's own entrypoint, use --arg.")
        spec |= {"command": words[0], "args": words[1:]}
    elif not fields["image"] and not fields["server_ref"]:
        raise click.UsageError("Give the server's URL, or its command after --, or --image, or --from.")
    return spec | {"enabled": not disabled, "tools": tools}


def _addition(name: str, namespace: str, spec: dict[str, Any]) -> "Addition":
    from pydantic import ValidationError

    from mcp_operator.api.base import explain
    from mcp_operator.api.server import McpServer
    from mcp_operator.manage.servers import Addition

    try:
        return Addition.of(McpServer.model_validate({"metadata": {"name": name, "namespace": namespace}, "spec": spec}))
    except ValidationError as error:
        if any(fault["loc"][:2] == ("metadata", "name") for fault in error.errors()):
            raise Failure(
                "NAME takes lower-case letters, digits, - and . only. For others, add --server-name."
            ) from None
        raise Failure(f"The server is invalid. {explain(error)}") from None
