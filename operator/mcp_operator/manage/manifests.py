"""Reading manifests with no cluster, as strictly as `kubectl apply` would."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml
from pydantic import ValidationError

from mcp_operator.api import names
from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Body, field_errors
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.kubectl_yaml import Loader
from mcp_operator.manage.resources import Managed
from mcp_operator.render.cordis import likely_cause

MAX_BYTES = 16 << 20
MAX_DEPTH = 100
MAX_VALUES = 1_000_000  # with aliases written out

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_METADATA = (
    *("name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences", "managedFields"),
    *("uid", "resourceVersion", "generation", "selfLink"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
)
_KINDS: dict[str, type[Managed]] = {"McpServer": McpServer, "McpProfile": McpProfile, "McpAgent": McpAgent}


@dataclass
class Manifests:
    servers: list[McpServer] = field(default_factory=list)
    profiles: list[McpProfile] = field(default_factory=list)
    agents: list[McpAgent] = field(default_factory=list)
    config_maps: dict[tuple[str, str], Body] = field(default_factory=dict)  # by namespace and name
    places: dict[tuple[str, str, str], str] = field(default_factory=dict)  # `file:line` by kind, namespace and name
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def read(self, file: str, content: bytes, namespace: str, *, only_manifests: bool = True) -> None:
        """Other kinds are passed over, so that a whole overlay or chart can be piped in."""
        try:
            for line, document in _documents(content):
                for body in _objects(document):
                    if only_manifests or _may_be_manifest(body):
                        self._add(f"{file}:{line}", body, namespace)
        except ManageError as error:
            self.faults.append(f"{file}:{error}")

    def place(self, resource: Managed) -> str:
        where = self.places[resource.kind, resource.namespace, resource.name]
        return f"{where}: {resource.kind} {resource.name}"

    def _add(self, place: str, body: object, namespace: str) -> None:
        if not isinstance(body, dict) or not (body.get("kind") and body.get("apiVersion")):
            self.faults.append(
                f"{place}: this has no apiVersion and kind. For a client's file, use: mcp-operator import"
            )
            return
        given = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
        metadata = {"name": given.get("name"), "namespace": given.get("namespace") or namespace}
        if body["kind"] == "ConfigMap":
            self.config_maps[str(metadata["namespace"]), str(metadata["name"])] = body
        if not str(body["apiVersion"]).lower().startswith(names.GROUP):
            if body["kind"] in tuple(_KINDS):  # another operator's, or a mistyped one of ours
                self.warnings.append(f"{place}: this {body['kind']} is passed over, as it isn't {names.API_VERSION}.")
            return
        resource, problems = _resource(body, metadata)
        self.faults += [f"{place}: {body['kind']} {metadata['name'] or '(no name)'}: {problem}" for problem in problems]
        if resource is None or problems:
            return
        key = (resource.kind, resource.namespace, resource.name)
        if key in self.places:
            self.faults.append(f"{place}: {resource.kind} {resource.name} is also at {self.places[key]}. Rename one.")
            return
        self.places[key] = place
        if isinstance(resource, McpServer):
            self.servers.append(resource)
        elif isinstance(resource, McpAgent):
            self.agents.append(resource)
        else:
            self.profiles.append(resource)


def _resource(body: Body, metadata: Body) -> tuple[Managed | None, list[str]]:
    model = _KINDS.get(str(body["kind"]))
    if model is None or body["apiVersion"] != names.API_VERSION:
        return None, [f"write apiVersion: {names.API_VERSION}, with the kind McpServer, McpProfile or McpAgent"]
    for key, value in metadata.items():
        if not (isinstance(value, str) and _NAME.fullmatch(value)):
            return None, [f"metadata.{key}: write a name of lower-case ASCII letters, digits and -"]
    known = ("apiVersion", "kind", "metadata", "spec", "status")
    problems = [f"{key}: there is no such field" for key in body if key not in known]
    problems += _metadata_problems(body["metadata"])
    spec = body.get("spec") or {}
    try:
        resource = model.model_validate({"metadata": metadata, "spec": spec}, by_name=False)
    except ValidationError as error:
        return None, problems + [f"{path}: {message}" for path, message in field_errors(error)]
    problems += [f"{rule.field}: {rule.message}" for rule in resource.rules if not rule.holds(resource)]
    return resource, [*problems, *_coerced("spec", spec, resource.spec.model_dump(mode="json"))]


def _metadata_problems(metadata: Body) -> Iterator[str]:
    for key, given in metadata.items():
        if key not in _METADATA:
            yield f"metadata.{key}: there is no such field"
        elif key in ("labels", "annotations") and given:
            values = given.values() if isinstance(given, dict) else [0]
            if not all(isinstance(value, str | None) for value in values):
                yield f"metadata.{key}: write a map of text, with quotes around numbers, true and false"


def _coerced(path: str, given: object, read: object) -> Iterator[str]:
    """The models take "true" for true and "80" for 80. The API server doesn't."""
    if isinstance(given, dict) and isinstance(read, dict):
        for key in given:
            yield from _coerced(f"{path}.{key}", given[key], read.get(key))
    elif isinstance(given, list) and isinstance(read, list):
        for position, pair in enumerate(zip(given, read, strict=False)):
            yield from _coerced(f"{path}.{position}", *pair)
    elif isinstance(read, int) and isinstance(given, str | int) and type(given) is not type(read):
        yield f"{path}: write {'true or false' if isinstance(read, bool) else 'a number'}, without quotes"


def _may_be_manifest(body: object) -> bool:
    return isinstance(body, dict) and ("apiVersion" in body or body.get("kind") in tuple(_KINDS))


def _objects(document: object) -> list[object]:
    if isinstance(document, dict) and str(document.get("kind")).endswith("List"):
        items = document.get("items")
        return items if isinstance(items, list) else []
    return [] if document is None else [document]


def _documents(content: bytes) -> Iterator[tuple[int, object]]:
    """Each with the line on which it starts. A fault never quotes the text, which may be a credential."""
    if len(content) > MAX_BYTES:
        raise ManageError(f"1: the file passes {MAX_BYTES >> 20} MiB. Split it.")
    line = 1
    try:
        _check_size(content)
        loader = Loader(content)
        while loader.check_node() and (node := loader.get_node()):
            line = node.start_mark.line + 1
            yield line, loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        place = f"{error.problem_mark.line + 1}:{error.problem_mark.column + 1}" if error.problem_mark else line
        cause = likely_cause(content.decode(errors="replace"), error.problem_mark.line + 1 if error.problem_mark else 1)
        raise ManageError(f"{place}: this isn't valid YAML: {error.problem}{cause}.") from None
    except yaml.reader.ReaderError as error:
        line += content.count(b"\n", 0, error.position)
        raise ManageError(f"{line}: this isn't UTF-8 text ({error.reason}). Save the file as UTF-8.") from None
    except (ValueError, LookupError, AttributeError):  # what PyYAML's constructors let through
        raise ManageError(f"{line}: a value here isn't the number or the type that it seems. Quote it.") from None


def _check_size(content: bytes) -> None:
    """From the parser's events, before nesting can overflow the C loader's stack, or aliases can multiply."""
    values = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # until it ends: an alias inside it never would
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if values > MAX_VALUES or len(opened) > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise ManageError(f"{line}: the file passes {limits}. Split it, or use fewer aliases.")
