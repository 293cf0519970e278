"""Changing the install while servers run, for the tests and the benchmark."""

from mcp_operator.api import names
from tests.deploy.chart import CHART, helm
from tests.e2e import images
from tests.e2e.installation import NAMESPACE, OPERATOR_PODS, VALUES, operator_log
from tests.support.conditions import condition
from tests.support.release import release_source
from tests.support.waiting import eventually

UNSCHEDULABLE = {"podTemplate": {"spec": {"nodeSelector": {"pool": "mistyped"}}}}


def upgrade(node, chart=CHART, **values):
    """With one replica and no panel, which only saves time."""
    flags = [f"--kubeconfig={node.kubeconfig}", f"--namespace={NAMESPACE}", "--wait"]
    chosen = {"image": VALUES["image"], "pods": VALUES["pods"], "replicas": 1, **values}
    done = helm("upgrade", "mcp-operator", chart, *flags, values=chosen)
    assert done.returncode == 0, done.stderr + operator_log(node)


def install_release(node):
    """The chart and the image of the last release, in place of the current ones."""
    node.load(images.release())
    image = dict(zip(("repository", "tag"), images.RELEASE.split(":"), strict=True))
    upgrade(node, release_source() / "deploy" / "chart", image=image)
    wait_for_one_operator(node)


def wait_for_one_operator(node):
    selection = [f"--namespace={NAMESPACE}", f"--selector={OPERATOR_PODS}", "--output=name"]
    eventually(lambda: len(node.kubectl("get", "pods", *selection).split()) == 1, interval=0.5)


def wait_until_updated(kube, is_updated, timeout=240):
    """Until each server and the gateway has one Deployment and one pod, which `is_updated`, and all serve."""

    def updated():
        servers, pods = kube.list("McpServer"), kube.list("Pod", labelSelector=f"{names.MANAGED_BY}={names.MANAGER}")
        found = [pod["metadata"]["name"] for pod in pods]
        assert len(pods) == len(kube.list("Deployment")) == len(servers) + 1, found
        assert all(is_updated(pod) for pod in pods), found
        for server in servers:
            assert condition(server, "Serving").get("reason") == "Current", server["status"]
        return True

    eventually(updated, timeout, interval=0.5)


def is_current_image(pod):
    """A hosted server has its own image, so there the sign is a label that the last release didn't set."""
    labels = pod["metadata"]["labels"]
    labelled = labels[names.COMPONENT] == "gateway" or names.SLOT in labels
    return labelled and pod["spec"]["containers"][0]["image"] == images.OPERATOR


def has_variable(name):
    return lambda pod: any(each["name"] == name for each in pod["spec"]["containers"][0]["env"])


def with_variable(name):
    """The chart's `pods`, with one more variable."""
    return {"env": VALUES["pods"]["env"] | {name: "1"}}
