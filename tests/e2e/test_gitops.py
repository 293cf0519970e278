"""Argo CD's real controller, with the Applications of examples/gitops/argocd.yaml."""

import shutil

import pytest
import yaml

from tests.deploy.chart import CHART
from tests.e2e.argocd import Repository, argo_cd
from tests.e2e.images import ROOT
from tests.e2e.installation import VALUES, gateway_of, stdio
from tests.support.conditions import wait_for
from tests.support.healing import HEAL, drifted, edit
from tests.support.kube import manifest
from tests.support.waiting import eventually

OPERATOR, TEAM = yaml.safe_load_all((ROOT / "examples/gitops/argocd.yaml").read_text())


@pytest.fixture(scope="module")
def argo(cluster, cluster_admin, tmp_path_factory):
    with argo_cd(cluster, cluster_admin, tmp_path_factory.mktemp("argo")) as client:
        yield client


def create(argo, application, repository, source=None, destination=None):
    spec = application["spec"]
    changes = {
        "source": spec["source"] | {"repoURL": repository.url} | (source or {}),
        "destination": spec["destination"] | (destination or {}),
    }
    eventually(lambda: argo.apply(application | {"spec": spec | changes}))


def reaches(argo, application, commit, health):
    """The Application's status, once it is in sync with that commit and has that health."""

    def reached():
        status = argo.get("Application", application["metadata"]["name"])["status"]
        found = (status["sync"]["status"], status["sync"]["revision"], status["health"]["status"])
        assert found == ("Synced", commit, health), status
        assert status["operationState"]["phase"] == "Succeeded", status
        return status

    return eventually(reached, 180)


@pytest.fixture(scope="module")
def push(argo, kube, tmp_path_factory):
    """push(spec, heal=None): commits a profile and the server `tool`, and returns the commit."""
    repository = Repository(tmp_path_factory.mktemp("team"))
    folder = repository.folder / TEAM["spec"]["source"]["path"]
    folder.mkdir()

    def commit(spec, heal=None):
        profile = manifest("McpProfile", "default", spec={"formats": ["dsh"]})
        profile["metadata"] |= {"annotations": {HEAL: heal}} if heal else {}
        (folder / "tools.yaml").write_text(yaml.safe_dump_all([profile, manifest("McpServer", "tool", spec=spec)]))
        made = repository.commit()
        create(argo, TEAM, repository, destination={"namespace": kube.namespace})
        argo.annotate("Application", TEAM["metadata"]["name"], "argocd.argoproj.io/refresh", "normal")  # as a webhook
        return made

    return commit


def test_the_chart_syncs_from_git_with_its_crds(argo, tmp_path):
    """With the values that Helm installed it with, so Argo CD adopts the operator that the other tests use."""
    repository = Repository(tmp_path)
    shutil.copytree(CHART, tmp_path / OPERATOR["spec"]["source"]["path"], symlinks=True)
    commit = repository.commit()
    create(argo, OPERATOR, repository, source={"helm": {"valuesObject": VALUES}})
    # Nothing differs from Git, so it syncs only when told to, as `argocd app sync` tells it.
    sync = {"revision": commit, "syncOptions": OPERATOR["spec"]["syncPolicy"]["syncOptions"]}
    argo.patch("Application", OPERATOR["metadata"]["name"], {"operation": {"sync": sync}})
    applied = reaches(argo, OPERATOR, commit, "Healthy")["operationState"]["syncResult"]["resources"]
    definitions = {f"{kind}.mcp-operator.dev" for kind in ("mcpservers", "mcpprofiles", "mcpagents")}
    assert {"mcp-operator", *definitions} <= {each["name"] for each in applied}


def test_health_follows_a_late_secret_a_crash_and_its_repair(argo, kube, push):
    commit = push(stdio() | {"env": {"KEY": "cred:late/key"}})
    wait_for(kube, "tool", reason="UnresolvedReference")
    wait_for(kube, "default", kind="McpProfile")
    reaches(argo, TEAM, commit, "Progressing")
    kube.secret("late", key="value")
    reaches(argo, TEAM, commit, "Healthy")
    assert gateway_of(kube).text("tool", "echo", {"text": "from Git"}) == "from Git"
    changes = [event["message"] for event in argo.events(TEAM["metadata"]["name"]) if "health" in event["message"]]
    assert changes and not [each for each in changes if "Degraded" in each]  # it would have failed a sync wave

    reaches(argo, TEAM, push(stdio() | {"command": "false"}), "Degraded")
    reaches(argo, TEAM, push(stdio()), "Healthy")


def test_a_heal_token_in_git_acts_once_however_often_it_is_synced(argo, kube, push):
    reaches(argo, TEAM, commit := push(stdio()), "Healthy")
    edit(kube, "[] # the first edit\n")
    reaches(argo, TEAM, commit, "Degraded")
    reaches(argo, TEAM, push(stdio(), heal="overwrite@1"), "Healthy")
    assert "mcpx-tool" in kube.rendered()

    second = edit(kube, "[] # the second edit\n")
    drifted(kube)
    kube.annotate("McpProfile", "default", HEAL, None)  # Argo CD's selfHeal puts the token back
    eventually(lambda: kube.get("McpProfile", "default")["metadata"]["annotations"][HEAL], 120)
    kube.patch("McpProfile", "default", {"spec": {"gateway": {"tokenGracePeriod": "2h"}}})
    drifted(kube)  # for that generation, so the operator has seen the token again
    reaches(argo, TEAM, push(stdio(), heal="overwrite@1"), "Degraded")
    assert kube.rendered() == second
    assert [event.get("count", 1) for event in kube.events("default", "Healed")] == [1]
