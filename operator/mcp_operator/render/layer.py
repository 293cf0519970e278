"""A `cordis.patch.yml` that people wrote, with its patches applied in order as DSH applies them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from mcp_operator.api import names
from mcp_operator.render import cordis
from mcp_operator.render.cordis import JsExpression, Map, Value, fault
from mcp_operator.render.formats.dsh import PLUGIN

MAX_BYTES = 1 << 20


@dataclass(frozen=True)
class HandWrittenRow:
    """One MCP server in the hand-written file."""

    id: str  # "" where the file gives none, so that no override can reach the row
    config: Mapping[str, Value] | JsExpression
    disabled: bool | JsExpression = False
    in_disabled_group: bool = False

    def text(self, key: str) -> str:
        """A setting that is plain text, else ""."""
        value = None if isinstance(self.config, JsExpression) else self.config.get(key)
        return value if isinstance(value, str) else ""

    @property
    def server_name(self) -> str:
        return self.text("serverName")

    @property
    def enabled(self) -> bool:
        """Whether DSH may load it. An expression counts as enabled, as only DSH evaluates it."""
        return self.disabled is not True and not self.in_disabled_group


@dataclass(frozen=True)
class Layer:
    """The hand-written file's MCP rows, and the ids and names that rendered rows must not reuse."""

    rows: tuple[HandWrittenRow, ...] = ()  # the MCP rows, in the file's order
    ids: frozenset[str] = frozenset()  # of every plugin's rows
    # Includes disabled rows: a duplicate name would stop DSH from booting once the row is enabled again.
    server_names: frozenset[str] = frozenset()

    def row(self, row_id: str) -> HandWrittenRow | None:
        return next((row for row in self.rows if row_id and row.id == row_id), None)


def read_layer(content: bytes) -> Layer:
    if len(content) > MAX_BYTES:
        raise fault((1, 1), f"the file passes {MAX_BYTES >> 20} MiB; move rows into McpServers")
    return layer_of(cordis.load(cordis.decode(content)))


def layer_of(patches: Value) -> Layer:
    if not isinstance(patches, list):
        raise fault((1, 1), "DSH needs a list of patches here; for none, write []")
    entries: list[Value] = []
    by_id: dict[str, Map] = {}
    bundle_names = set()
    for patch in _maps(patches, (1, 1)):
        target = by_id.get(_id(patch))
        if patch.get("insert"):
            _insert(patch, target, entries, by_id)
        elif target is None:
            bundle_names.add(_name_for_bundle_row(patch))
        elif patch.get("name") in (None, "", target.get("name")):
            target.update({key: value for key, value in patch.items() if key not in ("name", "insert")})

    found = list(_walk(entries))
    rows = tuple(_row(entry, off) for entry, off in found if entry.get("name") == PLUGIN)
    return Layer(
        rows=rows,
        ids=frozenset(by_id.keys() | {_id(entry) for entry, _ in found}) - {""},
        server_names=frozenset(bundle_names | {row.server_name for row in rows}) - {""},
    )


def _insert(patch: Map, group: Map | None, entries: list[Value], by_id: dict[str, Map]) -> None:
    """Rows for a group that the file doesn't define count as well: a bundle may define it."""
    inserted = [_copy(entry) for entry in _maps(patch["insert"], patch.position)]
    if group is None:
        entries += inserted
    elif group.get("group"):
        members = group.get("config")
        group["config"] = [*(members if isinstance(members, list) else []), *inserted]
    else:
        return
    for entry, _ in _walk(inserted):
        if _id(entry) in by_id:
            raise fault(entry.position, "an earlier row has this row's id, which stops DSH; give it another")
        if _id(entry):
            by_id[_id(entry)] = entry


def _name_for_bundle_row(patch: Map) -> str:
    """A patch may give a bundle's row a serverName. One aimed at a row of ours does nothing, as ours come later."""
    config = patch.get("config")
    name = config.get("serverName") if isinstance(config, Map) else None
    return name if isinstance(name, str) and not _id(patch).startswith(names.row_id("")) else ""


def _walk(entries: Value, off: bool = False) -> Iterator[tuple[Map, bool]]:
    """Each row, with whether a group around it is disabled."""
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, Map):
            yield entry, off
            if entry.get("group"):
                yield from _walk(entry.get("config"), off or _switch(entry) is True)


def _row(entry: Map, in_disabled_group: bool) -> HandWrittenRow:
    config = entry.get("config")
    usable = config if isinstance(config, Map | JsExpression) else Map()
    return HandWrittenRow(_id(entry), usable, _switch(entry), in_disabled_group)


def _switch(entry: Map) -> bool | JsExpression:
    disabled = entry.get("disabled")
    return disabled if isinstance(disabled, JsExpression) else bool(disabled)


def _id(entry: Map) -> str:
    row_id = entry.get("id")
    return row_id if isinstance(row_id, str) else ""


def _maps(items: Value, position: cordis.Position) -> list[Map]:
    if not isinstance(items, list):
        raise fault(position, "insert takes a list of rows; start each with a dash")
    for number, item in enumerate(items, 1):
        if not isinstance(item, Map):
            raise fault(position, f"item {number} of this list isn't a mapping; correct or remove it")
    return items


def _copy(entry: Map) -> Map:
    """Patches change rows in place, and an alias may stand for the same row elsewhere."""
    copy = Map(entry)
    copy.position = entry.position
    return copy
