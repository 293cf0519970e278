"""An McpServer as YAML for Git. It applies as it is, unless the spec has literal credentials, which are masked."""

from collections.abc import Iterator

from aiohttp import web

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.server import McpServer
from mcp_operator.manage.credentials import secret_name
from mcp_operator.manage.editing.fields import DEFAULTS, MAPS
from mcp_operator.manage.editing.snapshot import StoredServer
from mcp_operator.manage.servers import read_stored
from mcp_operator.panel.exchange import editor_for, reply
from mcp_operator.panel.page.concealing import Concealer
from mcp_operator.render.cordis import dump

routes = web.RouteTableDef()


@routes.get("/api/panel/manifest")
async def manifest(request: web.Request) -> web.Response:
    editor = editor_for(request)
    stored = await read_stored(editor.kube, editor.namespace, request.query.get("server", ""))
    server, concealer = stored.server, Concealer(stored.server.metadata.uid)
    present = [field for field in DEFAULTS | stored.spec if stored.spec.get(field) not in (None, "", [], {})]
    spec = {field: _masked(concealer, field, stored.spec[field]) for field in present}
    metadata = {"name": server.name, "namespace": server.namespace}
    body: Body = {"apiVersion": names.API_VERSION, "kind": McpServer.kind, "metadata": metadata, "spec": spec}
    return reply({"yaml": "".join(f"# {note}\n" for note in _notes(stored, spec)) + dump(body)})


def _notes(stored: StoredServer, spec: Body) -> Iterator[str]:
    server = stored.server
    if hidden := [field for field in spec if spec[field] != stored.spec[field]]:
        yield f"Fill in what is masked in: {', '.join(hidden)}. For the whole resource:"
        yield f"  kubectl get mcpsrv {server.name} -n {server.namespace} -o yaml"
    if secret_name(server.name) in str(spec):
        yield f"It needs the Secret {secret_name(server.name)}, which is in the cluster and not in this file."


def _masked(concealer: Concealer, key: str, value: object) -> object:
    """Also for the fields that the form doesn't have, such as `oauth` and the containers of a `podTemplate`."""
    match value:
        case dict() if key in (*MAPS, "annotations"):
            return {name: concealer.value(name, str(each)) for name, each in value.items()}
        case {"name": str(name), "value": str(text), **others} if not others:
            return {"name": name, "value": concealer.value(name, text)}
        case dict():
            return {name: _masked(concealer, name, each) for name, each in value.items()}
        case list() if key in ("args", "command"):
            return concealer.arguments([str(each) for each in value])
        case list():
            return [_masked(concealer, "", each) for each in value]
        case str() if key == "command":
            return " ".join(concealer.arguments(value.split(" ")))
        case str():
            return concealer.value(key if key == "clientSecret" else "", value)
    return value
