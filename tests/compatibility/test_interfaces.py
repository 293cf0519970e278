"""What people wrote against the release still works: Python code, command lines, manifests and Helm values."""

import json
import subprocess
from inspect import Parameter, Signature

import pytest
import yaml

from mcp_operator.api.crds import crds
from tests.compatibility import interfaces
from tests.deploy.chart import one, rendered
from tests.support.release import release_programs, release_source


@pytest.fixture(scope="module")
def released():
    return json.loads(subprocess.check_output([release_programs() / "python", "-I", interfaces.__file__]))


def accepts_the_same_calls(old, new):
    """Tries the shortest and the longest call that `old` allows, both by position and by keyword."""
    signature = Signature([Parameter(name, kind, default=None if has else Parameter.empty) for name, kind, has in new])
    named = [each for each in old if each[1] not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)]
    for given in (named, [each for each in named if not each[2]]):
        for last_positional in (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD):
            args = [name for name, kind, _ in given if kind <= last_positional]
            try:
                bound = signature.bind(*args, **{name: name for name, _, _ in given if name not in args})
            except TypeError:
                return False
            if any(bound.arguments.get(name) != name for name in args):
                return False
    return {kind for _, kind, _ in old if kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)} <= {
        kind for _, kind, _ in new
    }


@pytest.mark.parametrize(
    ("changed", "compatible"),
    [
        (lambda a, b=1, c=2, *, d=3: None, True),
        (lambda a, b: None, False),
        (lambda a: None, False),
        (lambda a, renamed=1: None, False),
        (lambda a, c=2, b=1: None, False),
        (lambda a, *, b=1: None, False),
        (lambda a, b=1, *, c: None, False),
    ],
)
def test_the_comparison_of_signatures_notices_each_kind_of_break(changed, compatible):
    old, new = (interfaces.describe(each)["parameters"] for each in (lambda a, b=1: None, changed))
    assert accepts_the_same_calls(old, new) == compatible


def test_everything_in_the_api_package_is_still_there_with_the_same_arguments_and_values(released):
    current = interfaces.python_api(with_imported=True)
    assert "mcp_operator.api.server.McpServerSpec.command" in released["api"]
    assert sorted(released["api"].keys() - current.keys()) == []
    changed = {
        name: (old, current[name])
        for name, old in released["api"].items()
        if old.get("value") not in (None, current[name].get("value"))
        or ("parameters" in old and not accepts_the_same_calls(old["parameters"], current[name].get("parameters", [])))
    }
    assert changed == {}


def test_every_command_still_has_its_options(released):
    def spellings(commands):
        return {f"{name} {flag}" for name, flags in commands.items() for flag in ("", *flags)}

    assert "run --runner" in spellings(released["cli"])
    assert spellings(released["cli"]) - spellings(interfaces.command_line()) == set()


def schema_facts(schema, path):
    """Yields (path, kind of fact, value) for each field's type, enum values and required children."""
    yield path, "type", schema.get("type")
    yield from ((path, fact, value) for fact in ("enum", "required") for value in schema.get(fact, ()))
    children = schema.get("properties", {}) | {key: schema.get(key) for key in ("items", "additionalProperties")}
    for name, child in children.items():
        if isinstance(child, dict):
            yield from schema_facts(child, f"{path}.{name}")


def crd_facts(definitions):
    return {
        fact
        for crd in definitions
        for version in crd["spec"]["versions"]
        for fact in schema_facts(version["schema"]["openAPIV3Schema"], f"{crd['metadata']['name']}/{version['name']}")
    }


def test_the_crds_keep_every_field_and_enum_value_and_require_nothing_new():
    old = crd_facts(yaml.safe_load(path.read_text()) for path in (release_source() / "crds").glob("*.yaml"))
    new, old_paths = crd_facts(crds()), {path for path, _, _ in old}
    assert ("mcpservers.mcp-operator.dev/v1alpha1.spec.runIn", "enum", "Agent") in old
    assert {fact for fact in old - new if fact[1] != "required"} == set()
    assert {fact for fact in new - old if fact[1] == "required" and fact[0] in old_paths} == set()


def test_the_chart_takes_the_releases_values():
    values = yaml.safe_load((release_source() / "deploy/chart/values.yaml").read_text())
    assert one(rendered(**values | {"replicas": 3}), "Deployment")["spec"]["replicas"] == 3
