"""`call`: one tool call, on the path that agents use."""

import json
from typing import IO, TYPE_CHECKING, Any

import click

from mcp_operator.cli.arguments import PROFILE, SERVER, Named
from mcp_operator.cli.completion import complete_tools
from mcp_operator.cli.options import cluster_options, repeated_flags
from mcp_operator.cli.output import output_option, say, say_data
from mcp_operator.cli.session import Failure, in_cluster

if TYPE_CHECKING:
    from mcp_operator.kube.client import KubeClient
    from mcp_operator.manage.review import Review, Tool


@click.command()
@click.argument("server", type=SERVER, metavar="NAME")
@click.argument("tool", shell_complete=complete_tools)
@click.argument("words", nargs=-1, metavar="[KEY=VALUE | JSON]...")
@click.option("-f", "--filename", type=click.File("rb"), help="Read the arguments from a JSON file, or - for stdin.")
@click.option("-p", "--profile", type=PROFILE, help="The profile whose gateway to use, if not the server's first.")
@output_option
@cluster_options
def call(
    server: Named,
    tool: str,
    words: tuple[str, ...],
    filename: IO[bytes] | None,
    profile: Named | None,
    output: str | None,
) -> None:
    """Call a tool through the gateway, as an agent does.

    A VALUE is text where the tool's schema takes text, and else JSON. Exits 1 if the tool reports an error.

    \b
      kubectl mcp call time get_current_time timezone=Europe/Oslo
      kubectl mcp call time get_current_time '{"timezone": "Europe/Oslo"}'
    """
    from mcp_operator.manage.calling import call_tool, callable_profile
    from mcp_operator.manage.resources import read_server
    from mcp_operator.manage.review import review_tools

    given = _json_object(filename.read()) if filename else {}

    async def through_gateway(kube: "KubeClient", namespace: str) -> dict[str, Any]:
        found = await read_server(kube, namespace, server.name)
        via = callable_profile(found, profile.name if profile else "")
        arguments = given | _arguments(words, _find(await review_tools(kube, namespace, server.name), tool))
        result = await call_tool(kube, found, via, tool, arguments)
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    result = in_cluster(through_gateway)
    if output:
        say_data(result, output)
    elif not result["content"] and "structuredContent" in result:
        say_data(result["structuredContent"], "json")
    else:
        for part in result["content"]:
            say(_text(part).removesuffix("\n"), err=bool(result.get("isError")))
    if result.get("isError"):
        raise SystemExit(1)


def _find(review: "Review", name: str) -> "Tool":
    tool = review.find(name)
    command = f"kubectl mcp tools {review.server.name}{repeated_flags()}"
    if tool is None:
        raise Failure(f"{review.server.name} has no tool {name}. To see those that it has, run: {command}")
    if tool.state == "denied":
        raise Failure(f"{name} is kept from agents by the server's tools.allow or tools.deny.")
    if tool.state == "withheld":
        raise Failure(f"{name} is withheld until it is approved. To review it, run: {command} --diff")
    return tool


def _arguments(words: tuple[str, ...], tool: "Tool") -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if word.lstrip().startswith("{"):
            arguments |= _json_object(word)
        elif key and equals:
            arguments[key] = _value(key, text, _types(tool.parameters.get(key)))
        else:
            raise click.UsageError("Write each argument as KEY=VALUE, or all of them as one JSON object.")
    return arguments


def _value(key: str, text: str, types: set[str]) -> object:
    if "string" in types:
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if types:
            raise click.UsageError(f"{key} takes {' or '.join(sorted(types))}: write it as JSON.") from None
        return text


def _types(schema: object) -> set[str]:
    if isinstance(schema, list):
        return {name for each in schema for name in _types(each)}
    if isinstance(schema, dict):
        return _types([schema.get(keyword) for keyword in ("type", "anyOf", "oneOf")])
    return {schema} if isinstance(schema, str) else set()


def _json_object(text: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"The arguments aren't valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise click.UsageError('The arguments must be a JSON object, such as {"key": "value"}.')
    return value


def _text(part: dict[str, Any]) -> str:
    inner = part.get("resource", part)
    if "text" in inner:
        return str(inner["text"])
    about = ", ".join(filter(None, [part["type"], inner.get("mimeType"), inner.get("uri")]))
    return f"[{about}: use -o json for its data]"
