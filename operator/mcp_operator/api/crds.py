"""The CustomResourceDefinitions, generated from the models so that the two can't disagree."""

import types
from collections.abc import Iterable
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from mcp_operator.api import names
from mcp_operator.api.access import Grant
from mcp_operator.api.agent import McpAgent, Oidc
from mcp_operator.api.base import Body, Rule, Spec, given
from mcp_operator.api.profile import Gateway, McpProfile
from mcp_operator.api.server import McpServer

_STATUS = {
    # Until the operator has seen it, kstatus readers such as Flux must not take the resource for current.
    "default": {"observedGeneration": -1},
    # It has one writer, so the API server need not track an owner for each field.
    "x-kubernetes-map-type": "atomic",
}


def crds() -> list[Body]:
    ready = _column("Ready", _condition("Ready", "status"))
    reason = _column("Reason", _condition("Ready", "reason"))
    drifted = _column("Drifted", _condition("Drifted", "status"))
    age = _column("Age", ".metadata.creationTimestamp", "date")
    server_columns = [
        ready,
        reason,
        _column("Tools", ".status.toolCount", "integer"),
        drifted,
        age,
        _column("Profiles", ".status.profiles", wide=True),
        _column("Protocol", ".status.protocolVersion", wide=True),
        _column("Message", ".status.message", wide=True),
    ]
    profile_columns = [
        ready,
        reason,
        _column("Servers", ".status.counts.servers", "integer"),
        _column("Healthy", ".status.counts.ready", "integer"),
        _column("Tools", ".status.counts.tools", "integer"),
        drifted,
        age,
        _column("Gateway", ".status.gateway.url", wide=True),
        _column("Message", _condition("Ready", "message"), wide=True),
    ]
    agent_columns = [
        ready,
        reason,
        _column("Profile", ".status.profile"),
        _column("Authentication", ".status.authentication"),
        age,
        _column("Secret", ".status.secretName", wide=True),
        _column("Audience", ".status.audience", wide=True),
        _column("Message", _condition("Ready", "message"), wide=True),
    ]
    return [
        _crd(McpServer, "mcpsrv", server_columns),
        _with_scale(_crd(McpProfile, "mcpprof", profile_columns)),
        _crd(McpAgent, "mcpagent", agent_columns),
    ]


def _crd(model: type[McpServer | McpProfile | McpAgent], short_name: str, columns: list[Body]) -> Body:
    singular = model.kind.lower()
    fields = model.model_fields
    schema: Body = {
        "description": model.__doc__,
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": _field(fields["spec"], may_be_empty=False),
            "status": _field(fields["status"], may_be_empty=False) | _STATUS,
        },
    }
    if model.rules:  # the API server drops an empty list, and Argo CD would then see the CRD as out of sync for ever
        schema["x-kubernetes-validations"] = [{"rule": rule.cel, "message": rule.message} for rule in model.rules]
    if fields["spec"].is_required():
        schema["required"] = ["spec"]
    version = {
        "name": names.VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{singular}s.{names.GROUP}"},
        "spec": {
            "group": names.GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": model.kind,
                "listKind": f"{model.kind}List",
                "singular": singular,
                "plural": f"{singular}s",
                "shortNames": [short_name],
            },
            "versions": [version],
        },
    }


def _with_scale(profiles: Body) -> Body:
    """The API server can't show the scale of a resource that lacks the field, so it fills the default in."""
    [version] = profiles["spec"]["versions"]
    version["subresources"]["scale"] = {
        "specReplicasPath": ".spec.gateway.replicas",
        "statusReplicasPath": ".status.gateway.replicas",
        "labelSelectorPath": ".status.gateway.selector",
    }
    schema = version["schema"]["openAPIV3Schema"]
    for field, default in {"spec": {}, "gateway": {}, "replicas": Gateway().replicas}.items():
        schema = schema["properties"][field]
        schema["default"] = default
    return profiles


def _column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Body:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


def _condition(kind: str, part: str) -> str:
    return f'.status.conditions[?(@.type=="{kind}")].{part}'


def _field(field: FieldInfo, *, may_be_empty: bool) -> Body:
    annotation = Annotated[field.annotation, field.metadata[0], *field.metadata[1:]] if field.metadata else None
    schema = _schema(annotation or field.annotation)
    if may_be_empty:
        _allow_empty(schema)
    return {"description": " ".join((field.description or "").split())} | schema


def _schema(annotation: Any) -> Body:
    """Kubernetes wants a structural schema: no references, no unions and no titles."""
    bare = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    origin, arguments = get_origin(bare), get_args(bare)
    if origin in (Union, types.UnionType):  # always `X | None`
        return _schema(arguments[0])
    if isinstance(bare, type) and issubclass(bare, BaseModel):
        return _object(bare)
    if bare == Body:
        return {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {key: value for key, value in TypeAdapter(annotation).json_schema().items() if key != "$defs"}
    if origin is tuple:
        schema["items"] = _schema(arguments[0])
    elif origin is dict:
        schema["additionalProperties"] = _schema(arguments[1])
    return schema


def _object(model: type[BaseModel]) -> Body:
    is_spec = issubclass(model, Spec)
    fields = {field.alias: field for field in model.model_fields.values()}
    schema: Body = {
        "type": "object",
        "properties": {
            alias: _field(field, may_be_empty=is_spec and not field.is_required()) for alias, field in fields.items()
        },
    }
    if required := [alias for alias, field in fields.items() if field.is_required()]:
        schema["required"] = required
    if issubclass(model, Spec) and model.rules:
        schema["x-kubernetes-validations"] = _validations(model.rules)
    if issubclass(model, Grant):
        _refuse_dropped_fields(schema, "A rule")
    elif model is Oidc:
        _refuse_dropped_fields(schema, "oidc")
        _refuse_null_values(schema["properties"]["claims"])
    return schema


def _refuse_dropped_fields(schema: Body, subject: str) -> None:
    """The API server drops null and unknown fields, and an access rule or `oidc` without a field grants more.

    So both are kept, and then refused: CEL's `has` overlooks them, but the size of the object counts them.
    """
    for name, part in schema["properties"].items():
        if name not in schema.get("required", ()):
            part["nullable"] = True
    known = " + ".join(f"(has(self.{name}) ? 1 : 0)" for name in schema["properties"])
    fields = ", ".join(schema["properties"])
    message = f"a field is null or unknown: give it a value, or remove it. {subject} has {fields}"
    schema["x-kubernetes-preserve-unknown-fields"] = True
    schema.setdefault("x-kubernetes-validations", []).append(
        {"rule": f"size(dyn(self)) == {known}", "message": message}
    )


def _refuse_null_values(schema: Body) -> None:
    """The API server also drops a map's key whose value is null."""
    schema["additionalProperties"]["nullable"] = True
    rule = "self.all(key, type(dyn(self)[key]) == string)"
    schema["x-kubernetes-validations"] = [{"rule": rule, "message": "a value is null: give it one, or remove its key"}]


def _validations(rules: Iterable[Rule]) -> list[Body]:
    return [
        {"rule": rule.cel, "message": rule.message} | ({"fieldPath": f".{rule.field}"} if rule.field else {})
        for rule in rules
    ]


def _allow_empty(schema: Body) -> None:
    """Templating tools emit `""` and `{}` for what they don't set."""
    if "enum" in schema:
        schema["enum"].append("")
    elif "pattern" in schema:
        schema["pattern"] = f"^$|{schema['pattern']}"
    elif required := schema.pop("required", None):
        for name in required:
            _allow_empty(schema["properties"][name])
        unset = " && ".join(
            f"!{given(name)}" for name, part in schema["properties"].items() if part["type"] != "boolean"
        )
        rule = {
            "rule": f"{unset} || {' && '.join(map(given, required))}",
            "message": f"set {' and '.join(required)}",
        }
        schema["x-kubernetes-validations"] = [rule, *schema.get("x-kubernetes-validations", [])]
