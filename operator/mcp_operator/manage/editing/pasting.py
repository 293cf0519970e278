"""Importing a pasted config file into a profile. The text comes from a browser, so no file that it names is read."""

from dataclasses import dataclass

from mcp_operator.api.conditions import ReasonedError
from mcp_operator.api.server import McpServer
from mcp_operator.importing.sources import Imported, Options, Source, import_sources
from mcp_operator.kube.kinds import SECRETS, SERVERS
from mcp_operator.manage.credentials import secret_name
from mcp_operator.manage.editing.errors import Code, EditError
from mcp_operator.manage.editing.managed import check_name_is_free
from mcp_operator.manage.editing.plan import EditPlan
from mcp_operator.manage.editing.snapshot import Snapshot
from mcp_operator.manage.editing.writes import Write


@dataclass(frozen=True)
class Pasted:
    imported: Imported
    warnings: list[str]

    @classmethod
    def read(cls, text: str, snapshot: Snapshot) -> "Pasted":
        """An import never changes a server that is there: a newcomer with its name gets another."""
        taken = {each.server.name for each in snapshot.neighbours} | snapshot.holders.keys()
        given = _import(text, snapshot, taken | {row.server_name for row in snapshot.external})
        if not given.servers:
            raise EditError(Code.INVALID_INPUT, " ".join(map(str, given.warnings)))
        return cls(given, [str(warning) for warning in given.warnings])

    @property
    def servers(self) -> list[McpServer]:
        return [each.server for each in self.imported.servers]

    def plan(self, plan: EditPlan, snapshot: Snapshot) -> None:
        for each in self.imported.servers:
            name = each.server.name
            check_name_is_free(snapshot, each.server.server_name, [snapshot.profile.name])
            for secret in each.secrets:
                if secret["metadata"]["name"] == secret_name(name):
                    plan.credentials[name] = secret["stringData"]
                else:
                    plan.writes.append(Write(SECRETS, None, secret))
            plan.writes.append(Write(SERVERS, None, each.server.manifest()))


def _import(text: str, snapshot: Snapshot, taken: set[str]) -> Imported:
    options = Options(snapshot.profile.namespace, (snapshot.profile.name,), taken_names=frozenset(taken))
    try:
        return import_sources([Source(text.encode())], options)
    except ReasonedError as error:
        raise EditError(Code.INVALID_INPUT, f"This can't be imported: {error}") from None
