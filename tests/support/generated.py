"""The files that are generated from the models and the chart. `make generate` writes them; a test sees them stale."""

import re
from pathlib import Path

import yaml

from mcp_operator.api.agent import McpAgentSpec
from mcp_operator.api.base import Model
from mcp_operator.api.crds import crds
from mcp_operator.api.profile import McpProfileSpec
from mcp_operator.api.server import McpServerSpec
from tests.deploy.chart import CHART, kustomize_files

ROOT = Path(__file__).parents[2]
HEADER = "# Generated from operator/mcp_operator/api by `make generate`.\n"
SPECS = {"McpServer": McpServerSpec, "McpProfile": McpProfileSpec, "McpAgent": McpAgentSpec}


def from_models():
    files = {}
    for crd in crds():
        names, schema = crd["spec"]["names"], crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        definition = HEADER + yaml.dump(crd, sort_keys=False, allow_unicode=True, width=120)
        for folder in (ROOT / "crds", CHART / "definitions"):  # a copy, because Flux drops symbolic links
            files[folder / f"{names['plural']}.yaml"] = definition
        page = ROOT / "docs" / f"{names['singular']}.md"
        text = _fill(page.read_text(), "spec", _spec_table(schema["spec"], SPECS[names["kind"]]))
        files[page] = _fill(text, "status", _status_table(schema["status"]))
    return files


def _fill(text, name, table):
    pattern = rf"(<!-- generated: {name} -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda found: found[1] + table + found[2], text, flags=re.DOTALL)


def _spec_table(schema, model):
    defaults = dict(_defaults(model))
    rows = [
        f"| `{path}` | {_type(part)} | {defaults.get(path, '')} | {part['description']} |"
        for path, part in _walk(schema)
    ]
    return "\n".join(["| Field | Type | Default | Meaning |", "|---|---|---|---|", *rows, ""])


def _status_table(schema):
    rows = [
        f"| `{path}` | {part['description']} |" for path, part in _walk(schema) if not path.startswith("conditions[")
    ]
    return "\n".join(["| Field | Meaning |", "|---|---|", *rows, ""])


def _walk(schema, prefix=""):
    """Every field, but not the parts of one that are spelled as everywhere in Kubernetes."""
    for name, part in schema.get("properties", {}).items():
        yield prefix + name, part
        if not name.endswith(("Ref", "Template")):
            yield from _walk(part, f"{prefix}{name}.")
            yield from _walk(part.get("items", {}), f"{prefix}{name}[].")


def _type(schema):
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"] if value)
    if schema["type"] == "array":
        return f"list of {_type(schema['items'])}" + ("" if "enum" in schema["items"] else "s")
    if "properties" in schema and set(schema["properties"]) <= {"name", "key", "optional"}:
        return ", ".join(f"`{name}`" for name in schema["properties"]).join("{}")
    return "map" if "additionalProperties" in schema else schema["type"]


def _defaults(model, prefix=""):
    for field in model.model_fields.values():
        if field.is_required():
            continue
        default = field.get_default(call_default_factory=True)
        if isinstance(default, Model):
            yield from _defaults(type(default), f"{prefix}{field.alias}.")
        elif default or default is False:
            shown = list(default) if isinstance(default, tuple) else default
            yield prefix + field.alias, f"`{yaml.dump([shown], default_flow_style=True).strip()[1:-1]}`"


if __name__ == "__main__":
    for generate in (from_models, kustomize_files):  # in this order: the chart reads the CRDs
        for path, text in generate().items():
            path.write_text(text)
