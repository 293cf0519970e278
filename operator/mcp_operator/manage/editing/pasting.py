"""Importing a pasted config file into a profile. The text comes from a browser, so no file that it names is read."""

from collections.abc import Iterable
from dataclasses import dataclass

from mcp_operator.api import names
from mcp_operator.api.conditions import ReasonedError
from mcp_operator.api.server import McpServer
from mcp_operator.importing.sources import Imported, ImportedServer, Options, Source, import_sources
from mcp_operator.manage.credentials import secret_body, secret_name
from mcp_operator.manage.editing import servers
from mcp_operator.manage.editing.errors import Code, EditError
from mcp_operator.manage.editing.plan import EditPlan
from mcp_operator.manage.editing.snapshot import Snapshot

MAX_NOTES = 4096  # characters, in one annotation


@dataclass(frozen=True)
class PastedEntry:
    imported: ImportedServer
    repeats: str  # the serverName of the row that the profile has for this entry already, if any

    @property
    def server(self) -> McpServer:
        """A disabled one keeps the import's notes, which say what to settle before enabling it."""
        server, notes = self.imported.server, "\n".join(self.imported.notes)
        if server.spec.enabled or not notes:
            return server
        annotations = server.metadata.annotations | {names.IMPORT_NOTES: notes[:MAX_NOTES]}
        return server.model_copy(update={"metadata": server.metadata.model_copy(update={"annotations": annotations})})


def read_pasted(text: str, snapshot: Snapshot) -> tuple[list[PastedEntry], list[str]]:
    """The entries, each with a name that is free, and the warnings that belong to no entry."""
    in_profile = snapshot.holders.keys() | {row.server_name for row in snapshot.external}
    resources = {each.server.name for each in snapshot.neighbours}
    renamed = _import(text, snapshot, resources | in_profile)
    if not renamed.servers:
        raise EditError(Code.INVALID_INPUT, " ".join(map(str, renamed.warnings)))
    # The names that an earlier import of the same text would have got.
    earlier = _import(text, snapshot, resources - {each.server.name for each in snapshot.members} - in_profile)
    wanted = (each.server.server_name for each in earlier.servers)
    entries = [
        PastedEntry(each, name if name in in_profile else "")
        for each, name in zip(renamed.servers, wanted, strict=True)
    ]
    of_entries = {note for each in renamed.servers for note in each.notes}
    return entries, [str(warning) for warning in renamed.warnings if warning.message not in of_entries]


def add_pasted(plan: EditPlan, snapshot: Snapshot, entries: Iterable[PastedEntry]) -> None:
    others = [each.server for each in snapshot.neighbours]
    for entry in entries:
        server = entry.server
        servers.check_name_is_free(snapshot, server.server_name, server.spec.profiles)
        secrets = [
            secret_body(server.namespace, server.name, secret["stringData"])  # labelled, so that removal deletes it
            if secret["metadata"]["name"] == secret_name(server.name)
            else secret
            for secret in entry.imported.secrets
        ]
        servers.add(plan, others, server, secrets)


def _import(text: str, snapshot: Snapshot, taken: set[str]) -> Imported:
    options = Options(snapshot.profile.namespace, (snapshot.profile.name,), taken_names=frozenset(taken))
    try:
        return import_sources([Source(text.encode())], options)
    except ReasonedError as error:
        raise EditError(Code.INVALID_INPUT, f"This can't be imported: {error}") from None
