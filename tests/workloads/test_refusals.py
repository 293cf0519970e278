"""What a server's status says when the API server refuses one of its objects, and what happens next."""

import pytest

from mcp_operator.controller.runtime.pods.diagnosis import deployment_problem, pod_problem, refusal
from tests.support.admission import denying_policy
from tests.support.conditions import wait_for
from tests.support.replicas import Replica, run_pod
from tests.support.waiting import eventually

NAME = "a-mcp-server"
TIMED_OUT = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
NO_ACCOUNT = {"type": "ReplicaFailure", "status": "True", "message": 'serviceaccount "mistyped" not found'}


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        ("unable to create new content in namespace quota-team because it is being terminated", "is being deleted"),
        ('User "system:serviceaccount:a:b" cannot create resource "services" in API group ""', "operator's role"),
        ("exceeded quota: full, requested: services=1, used: services=1, limited: services=1", "quota. Raise it."),
        ('admission webhook "quota.example.com" denied the request: no team label', "the policy"),
    ],
)
def test_the_advice_for_a_refused_service_follows_the_cause_and_never_blames_the_pod_template(message, advice):
    problem = refusal("The Service a", f'services "a" is forbidden: {message}', has_template=False)
    assert advice in problem.message and "podTemplate" not in problem.message
    assert problem.detail == message


def test_a_policy_that_denies_an_object_leaves_the_server_routed_and_is_retried(kube):
    kube.profile("red")
    kube.server("a", command="x")
    run_pod(kube, NAME, "first")
    wait_for(kube, "a", reason="Connecting")
    routed = eventually(lambda: Replica.config(kube).upstreams.get("a"))

    with denying_policy(kube, "networkpolicies", lambda: kube.annotate("NetworkPolicy", NAME, "probe", "1")):
        kube.server("a", command="x", profiles=["default", "red"])
        message = wait_for(kube, "a", reason="PodNotReady")["status"]["message"]
        assert "ValidatingAdmissionPolicy" in message and "podTemplate" not in message
        assert Replica.config(kube).upstreams == {"a": routed}
    eventually(lambda: len(kube.get("NetworkPolicy", NAME)["spec"]["ingress"][0]["from"]) == 2)
    wait_for(kube, "a", reason="Connecting")


@pytest.mark.parametrize(
    ("cause", "advice"),
    [("1 Too many pods", "is full"), ("1 node(s) didn't have free ports for the requested pod ports", "hostPort")],
)
def test_a_full_node_is_not_blamed_on_the_node_selector(cause, advice):
    condition = {"reason": "Unschedulable", "message": f"0/1 nodes are available: {cause}."}
    assert advice in pod_problem({"status": {"conditions": [condition]}}).message


@pytest.mark.parametrize("failure", [TIMED_OUT, NO_ACCOUNT])
def test_a_corrected_spec_is_not_blamed_for_the_failure_of_the_one_before(kube, failure):
    kube.server("a", command="x", image="mistyped")
    wait_for(kube, "a", reason="Connecting")
    generation = kube.get("Deployment", NAME)["metadata"]["generation"]
    status = {"observedGeneration": generation, "conditions": [failure]}
    kube.patch("Deployment", NAME, {"status": status}, subresource="status")
    wait_for(kube, "a", reason="PodNotReady")
    kube.server("a", command="x", image="right")
    wait_for(kube, "a", reason="Connecting")


@pytest.mark.parametrize(
    ("subject", "updated", "counts"), [("ReplicaSet", 1, True), ("ReplicaSet", 0, False), ("Deployment", 0, True)]
)
def test_an_earlier_replica_sets_deadline_does_not_count_while_its_pod_stops(subject, updated, counts):
    condition = TIMED_OUT | {"message": f'{subject} "a" has timed out progressing.'}
    status = {"observedGeneration": 2, "updatedReplicas": updated, "conditions": [condition]}
    assert bool(deployment_problem({"metadata": {"generation": 2}, "status": status})) == counts
