"""Turns other tools' config files into manifests and warnings. Nothing here touches a disk or a cluster."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mcp_operator.api.base import Body
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.names import DEFAULT_CREDENTIALS
from mcp_operator.api.references import Credential
from mcp_operator.importing import documents, naming
from mcp_operator.importing.conversion import FileReader, ImportedServer, Options, convert, unwrap
from mcp_operator.importing.draft import Draft, Found, shown
from mcp_operator.importing.readers import clients, continue_dev, dsh, goose, opencode, registry, zed
from mcp_operator.render import cordis

__all__ = ["Imported", "ImportedServer", "Notice", "Options", "Source", "import_sources"]

MAX_SERVERS = 2000  # in one file

# The first that recognises a file reads it. The last accepts the most shapes.
_READERS = (registry.read, dsh.read_manager_list, zed.read, goose.read, continue_dev.read, opencode.read, clients.read)


@dataclass(frozen=True)
class Source:
    """One file to import."""

    content: bytes
    name: str = ""  # for messages, and a hint at the format
    read_file: FileReader | None = None  # without it, a CA file that the source names draws a warning


@dataclass(frozen=True)
class Notice:
    """A warning about a file or one of its entries."""

    source: str
    entry: str  # as the file names it; "" for the file as a whole
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.source, shown(self.entry), self.message]))


@dataclass(frozen=True)
class Imported:
    """The result of an import."""

    servers: tuple[ImportedServer, ...]
    warnings: tuple[Notice, ...]

    def manifests(self) -> list[Body]:
        """Each server follows the objects that it needs, so applying them in order shows no unresolved reference."""
        return [body for each in self.servers for body in (*each.secrets, *each.config_maps, each.server.manifest())]

    def yaml(self) -> str:
        """Quoted wherever kubectl's YAML would find a number or a boolean, such as in `1e3` and `y`."""
        return "---\n".join(map(cordis.dump, self.manifests()))


def import_sources(sources: Sequence[Source], options: Options | None = None) -> Imported:
    """Raises ReasonedError for the first source that can't be read, with its line and column."""
    options = options or Options()
    warnings: list[Notice] = []
    found: list[tuple[Source, Draft]] = []
    by_name: defaultdict[str, list[Draft]] = defaultdict(list)
    for source in sources:
        in_file = _read(source)
        warnings += [Notice(source.name, "", warning) for warning in in_file.warnings]
        for draft in in_file.drafts:
            unwrap(draft, options)
            if draft in by_name[draft.name] and not draft.blocked:
                warnings.append(Notice(source.name, draft.name, "It repeats an earlier entry, and is imported once."))
            else:
                by_name[draft.name].append(draft)
                found.append((source, draft))

    server_names = naming.server_names([draft.name for _, draft in found], options.taken_names)
    object_names = naming.object_names(server_names, options.taken_names)
    servers = []
    first_users: dict[str, Source] = {}
    for (source, draft), name, server_name in zip(found, object_names, server_names, strict=True):
        converted = convert(draft, name, server_name, options, source.read_file)
        for key in _common_keys(converted):
            if first_users.setdefault(key, source) is not source:
                draft.note(f"An earlier file uses the key {key} too. If it means another value there, rename this one.")
        if draft.blocked:
            draft.note(f"McpServer {name} is disabled. When that is settled, set spec.enabled to true.")
        servers.append(replace(converted, notes=tuple(draft.notes)))
        warnings += [Notice(source.name, draft.name, note) for note in draft.notes]
    return Imported(tuple(servers), tuple(warnings))


def _common_keys(imported: ImportedServer) -> list[str]:
    """The keys that it reads from the Secret that all servers share. In VS Code, each file has its own inputs."""
    parts = (part for _, template in imported.server.spec.templates() for part in template)
    return [part.key for part in parts if isinstance(part, Credential) and part.secret == DEFAULT_CREDENTIALS]


def _read(source: Source) -> Found:
    try:
        found = _recognised(documents.parse(source.name, source.content), source.name)
        if len(found.drafts) > MAX_SERVERS:
            raise ReasonedError(Reason.INVALID_INPUT, f"it lists more than {MAX_SERVERS} servers; split it")
    except ReasonedError as error:
        raise ReasonedError(error.reason, f"{source.name}: {error}" if source.name else str(error)) from None
    return found if found.drafts else Found([], [*found.warnings, "It lists no MCP servers."])


def _recognised(data: object, file_name: str) -> Found:
    if isinstance(data, list) and all(isinstance(patch, cordis.Map) for patch in data):
        return dsh.read_patches(data)
    for read in _READERS:
        if found := read(data, file_name):
            return found
    raise ReasonedError(
        Reason.INVALID_INPUT,
        "found no list of MCP servers. Give a file with mcpServers, servers, mcp, mcp_servers, context_servers, "
        "extensions, packages or remotes at its top, or a cordis.patch.yml",
    )
