import pytest

from mcp_operator.api.crds import crds
from tests.support.conditions import condition
from tests.support.generated import from_models


def test_the_generated_files_are_current():
    stale = [path.name for path, text in from_models().items() if path.read_text() != text]
    assert stale == [], "run `make generate`"


@pytest.mark.parametrize("crd", crds(), ids=lambda crd: crd["spec"]["names"]["kind"])
def test_the_api_server_accepts_the_names_and_stores_the_schema_as_written(cluster_admin, crd):
    """A GitOps tool takes any difference for drift."""
    stored = cluster_admin.get("CustomResourceDefinition", crd["metadata"]["name"])
    assert condition(stored, "NamesAccepted")["status"] == "True"
    assert stored["spec"]["versions"] == crd["spec"]["versions"]


def test_every_field_has_a_description():
    def undescribed(schema, path):
        for name, part in (schema.get("properties") or schema.get("items", {}).get("properties", {})).items():
            yield from [] if part.get("description") else [f"{path}.{name}"]
            yield from undescribed(part, f"{path}.{name}")

    for crd in crds():
        schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        assert list(undescribed(schema, "")) == [".apiVersion", ".kind", ".metadata"]


def test_a_resource_that_no_operator_has_seen_does_not_look_current(kube):
    assert kube.server("a", command="npx") and kube.get("McpServer", "a")["status"] == {"observedGeneration": -1}
