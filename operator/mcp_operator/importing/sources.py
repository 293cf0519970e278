"""Other tools' config files in, manifests and warnings out. Nothing here touches a disk or a cluster."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from mcp_operator.api.base import Body
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.importing import documents, naming
from mcp_operator.importing.conversion import FileReader, ImportedServer, Options, convert, unwrap
from mcp_operator.importing.draft import Draft, shown
from mcp_operator.importing.readers import clients, dsh, registry
from mcp_operator.render import cordis

__all__ = ["Imported", "ImportedServer", "Notice", "Options", "Source", "import_sources"]

MAX_SERVERS = 2000  # in one file


@dataclass(frozen=True)
class Source:
    content: bytes
    name: str = ""  # for messages, and a hint at the format
    read_file: FileReader | None = None  # without it, a CA file that the source names draws a warning


@dataclass(frozen=True)
class Notice:
    source: str
    entry: str  # as the file names it; "" for the file as a whole
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.source, shown(self.entry), self.message]))


@dataclass(frozen=True)
class Imported:
    servers: tuple[ImportedServer, ...]
    warnings: tuple[Notice, ...]

    def manifests(self) -> list[Body]:
        """Each server behind what it needs, so that applying them in order never shows an unresolved reference."""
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
        drafts, remarks = _read(source)
        warnings += [Notice(source.name, "", remark) for remark in remarks]
        for draft in drafts:
            unwrap(draft, options)
            if draft in by_name[draft.name] and not draft.blocked:
                warnings.append(Notice(source.name, draft.name, "It repeats an earlier entry, and is imported once."))
            else:
                by_name[draft.name].append(draft)
                found.append((source, draft))

    server_names = naming.server_names([draft.name for _, draft in found], options.taken_names)
    object_names = naming.object_names(server_names, options.taken_names)
    servers = []
    for (source, draft), name, server_name in zip(found, object_names, server_names, strict=True):
        servers.append(convert(draft, name, server_name, options, source.read_file))
        if draft.blocked:
            draft.note(f"McpServer {name} is disabled. When that is settled, set spec.enabled to true.")
        warnings += [Notice(source.name, draft.name, note) for note in draft.notes]
    return Imported(tuple(servers), tuple(warnings))


def _read(source: Source) -> tuple[list[Draft], list[str]]:
    try:
        drafts, remarks = _recognised(documents.parse(source.name, source.content), source.name)
        if len(drafts) > MAX_SERVERS:
            raise ReasonedError(Reason.INVALID_INPUT, f"it lists more than {MAX_SERVERS} servers; split it")
    except ReasonedError as error:
        raise ReasonedError(error.reason, f"{source.name}: {error}" if source.name else str(error)) from None
    return drafts, remarks if drafts else [*remarks, "It lists no MCP servers."]


def _recognised(data: object, file_name: str) -> tuple[list[Draft], list[str]]:
    if isinstance(data, list) and all(isinstance(patch, cordis.Map) for patch in data):
        return dsh.read_patches(data)
    for drafts in (registry.read(data), dsh.read_manager_list(data), clients.read(data, file_name)):
        if drafts is not None:
            return drafts, []
    raise ReasonedError(
        Reason.INVALID_INPUT,
        "found no list of MCP servers. Give a file with mcpServers, servers, mcp, mcp_servers, packages or remotes "
        "at its top, or a cordis.patch.yml",
    )
