"""Identities other than the administrator's: for limited callers, and for telling whose write was whose."""

import json
from dataclasses import dataclass
from pathlib import Path

from tests.support.kube import Kube, manifest
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io"
EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


@dataclass(frozen=True)
class Account:
    user: str
    token: str
    kubeconfig: Path


@dataclass(frozen=True)
class Write:
    verb: str
    resource: str  # such as "configmaps" or "mcpservers/status"
    namespace: str
    name: str
    code: int
    user: str
    time: str  # when the API server received it


def admin(cluster, namespace="default"):
    return Kube(cluster.url, cluster.ca_file, cluster.token, namespace)


def service_account(cluster, kube, name, rules=(), *, cluster_wide=False):
    """An account in `kube`'s namespace that may do what the RBAC `rules` allow, there or everywhere."""
    namespace = kube.namespace
    user = f"system:serviceaccount:{namespace}:{name}"
    kube.apply(manifest("ServiceAccount", name))
    if rules:
        role = "ClusterRole" if cluster_wide else "Role"
        head = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": f"{namespace}-{name}"}}
        reference = {"apiGroup": RBAC, "kind": role, "name": f"{namespace}-{name}"}
        subject = {"kind": "ServiceAccount", "name": name, "namespace": namespace}
        kube.apply(head | {"kind": role, "rules": list(rules)})
        kube.apply(head | {"kind": f"{role}Binding", "roleRef": reference, "subjects": [subject]})
        eventually(lambda: _allowed(kube, user, rules[0]))
    request = {"spec": {"expirationSeconds": 24 * 3600}}
    token = kube.request("POST", kube.path("ServiceAccount", f"{name}/token"), request)["status"]["token"]
    kubeconfig = cluster.write_kubeconfig(cluster.folder / f"{namespace}-{name}.kubeconfig", token, namespace)
    return Account(user, token, kubeconfig)


def writes(cluster, user, namespace=None):
    """Every write that `user` has attempted, oldest first, from the API server's audit log."""
    found = []
    with cluster.audit_log.open() as lines:
        for line in lines:
            # An API server that is killed may leave half an entry, and the next one writes on in that line.
            entry = line[line.rfind('{"kind":"Event","apiVersion":"audit.k8s.io/') :]
            if f'"username":"{user}"' in entry and entry.endswith("}\n"):
                found.append(_write(json.loads(entry), user))
    return [write for write in found if namespace in (None, write.namespace)]


def _write(entry, user):
    target = entry.get("objectRef", {})
    return Write(
        verb=entry["verb"],
        resource="/".join(filter(None, [target.get("resource"), target.get("subresource")])),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        code=entry.get("responseStatus", {}).get("code", 0),
        user=user,
        time=entry["requestReceivedTimestamp"],
    )


def _allowed(kube, user, rule):
    """The authorizer learns of a new binding a moment after it is stored."""
    resource, _, subresource = rule["resources"][0].partition("/")
    attributes = {
        "namespace": kube.namespace,
        "group": rule["apiGroups"][0],
        "resource": resource,
        "subresource": subresource,
        "verb": rule["verbs"][0],
        "name": rule.get("resourceNames", [""])[0],
    }
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    return kube.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]
