"""Arguments that several commands take, spelled as kubectl spells them."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from mcp_operator.api.durations import seconds_of
from mcp_operator.cli.completion import complete_names
from mcp_operator.manage.errors import NotFoundError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from mcp_operator.kube.client import KubeClient
    from mcp_operator.manage.resources import Managed

_KINDS = {
    "server": re.compile(r"(mcp)?servers?|mcpsrv"),
    "profile": re.compile(r"(mcp)?profiles?|mcpprof"),
    "agent": re.compile(r"(mcp)?agents?"),
}
_WITH_ARTICLE = {"server": "a server", "profile": "a profile", "agent": "an agent"}


@dataclass(frozen=True)
class Named:
    """A server, a profile or an agent that was named on the command line."""

    kind: str
    name: str
    other_kind: str = ""  # that a bare name may have meant

    async def read(self, kube: "KubeClient", namespace: str) -> "Managed":
        from mcp_operator.manage.resources import read_agent, read_profile, read_server

        try:
            if self.kind == "agent":
                return await read_agent(kube, namespace, self.name)
            return await (read_server if self.kind == "server" else read_profile)(kube, namespace, self.name)
        except NotFoundError as error:
            hint = (
                f" For {_WITH_ARTICLE[self.other_kind]}, write {self.other_kind}/{self.name}."
                if self.other_kind
                else ""
            )
            raise NotFoundError(f"{error}{hint}") from None


class ResourceArgument(click.ParamType[Named]):
    """`NAME` of the first of these kinds, or `KIND/NAME`, so that `kubectl get -o name` can be passed on."""

    name = "name"

    def __init__(self, *kinds: str) -> None:
        self.kinds = kinds

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Named:
        prefix, _, name = value.rpartition("/")
        word = prefix.lower().partition(".")[0] or self.kinds[0]
        kind = next((kind for kind in self.kinds if _KINDS[kind].fullmatch(word)), None)
        if kind is None or not re.fullmatch(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?", name):
            forms = " or ".join(["NAME", *(f"{kind}/NAME" for kind in self.kinds)])
            self.fail(f"write {forms}, with a name of lower-case letters, digits, - and .", param, ctx)
        return Named(kind, name, "" if prefix else "".join(self.kinds[1:2]))

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> "list[CompletionItem]":
        return complete_names(ctx, self.kinds, incomplete)


class AgentName(ResourceArgument):
    """The value of `--as`, which in kubectl is a user to impersonate."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Named:
        if re.search("[:@]", value):
            self.fail("here it names an McpAgent. To impersonate a user, set `as` in the kubeconfig.", param, ctx)
        return super().convert(value, param, ctx)


class Duration(click.ParamType[float]):
    """A duration such as `3m`, converted to seconds."""

    name = "duration"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = f"{value}s" if str(value).isdigit() else str(value)
        if not re.fullmatch(r"([0-9]{1,6}[hms])+", text):
            self.fail("write a time such as 30s or 2m", param, ctx)
        return seconds_of(text)


SERVER = ResourceArgument("server")
PROFILE = ResourceArgument("profile")
SERVER_OR_PROFILE = ResourceArgument("server", "profile")
AGENT = AgentName("agent")

all_namespaces_option = click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
wait_option = click.option("--wait/--no-wait", default=True, help="Wait for the result, which is the default.")
timeout_option = click.option("--timeout", type=Duration(), default="3m", show_default=True, help="How long to wait.")
