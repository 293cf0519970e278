"""An McpServer as YAML for Git. Like every reply it is masked, so it says which values are left to fill in."""

from collections.abc import Iterator

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.server import McpServer
from mcp_operator.manage.credentials import secret_name
from mcp_operator.manage.editing.masks import shown_args, shown_text, shown_url, shown_value
from mcp_operator.manage.editing.snapshot import Stored
from mcp_operator.render.cordis import dump


def manifest_text(stored: Stored) -> str:
    server, known = stored.server, stored.settings.masked().in_full()
    order = [field.alias for field in type(server.spec).model_fields.values()]
    present = [field for field in order if field and stored.spec.get(field) not in (None, "", [], {})]
    spec = {field: known[field] if field in known else _masked(field, stored.spec[field]) for field in present}
    metadata = {"name": server.name, "namespace": server.namespace}
    manifest: Body = {"apiVersion": names.API_VERSION, "kind": McpServer.kind, "metadata": metadata, "spec": spec}
    notes = "".join(f"# {note}\n" for note in _notes(stored, spec))
    return notes + dump(manifest)


def _notes(stored: Stored, spec: Body) -> Iterator[str]:
    server = stored.server
    if hidden := [field for field in spec if spec[field] != stored.spec[field]]:
        yield f"Fill in what is masked in: {', '.join(hidden)}. For the whole resource:"
        yield f"  kubectl get mcpsrv {server.name} -n {server.namespace} -o yaml"
    if secret_name(server.name) in str(spec):
        yield f"It needs the Secret {secret_name(server.name)}, which is in the cluster and not in this file."


def _masked(key: str, value: object) -> object:
    """For the fields beyond the panel's own, such as `oauth` and the containers of a `podTemplate`."""
    match value:
        case dict() if key == "annotations":
            return {name: shown_value(str(each)) for name, each in value.items()}
        case dict():
            return {name: _masked(name, each) for name, each in value.items()}
        case list() if key in ("args", "command"):
            return shown_args([str(each) for each in value])
        case list():
            return [_masked(key, each) for each in value]
        case str() if key == "tokenUrl":
            return shown_url(value)
        case str():
            return shown_value(value) if key in ("clientSecret", "value") else shown_text(value)
    return value
