"""`remove` deletes a server's Secret only when nothing else uses it."""

import pytest

SECRET = "a-mcp-credentials"
KEY = {"name": SECRET, "key": "TOKEN"}
REMOTE = {"url": "https://127.0.0.1:1/mcp"}


def pod(**spec):
    return {"podTemplate": {"spec": spec}}


def container(**fields):
    return pod(containers=[{"name": "server", **fields}])


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("server", {"command": "x", "args": [f"--token=${{cred:{SECRET}/TOKEN}}"]}),
        ("server", {"command": "x", "env": {"GOOD": f"cred:{SECRET}/TOKEN"}, "args": ["${cred:Not Valid}"]}),
        ("server", {"command": "x", "envFrom": [{"secretRef": {"name": SECRET}}]}),
        ("server", REMOTE | {"tlsCa": {"secretKeyRef": KEY}}),
        ("server", {"command": "x"} | container(env=[{"name": "T", "valueFrom": {"secretKeyRef": KEY}}])),
        ("server", {"command": "x"} | pod(volumes=[{"name": "v", "secret": {"secretName": SECRET}}])),
        ("server", {"command": "x"} | pod(imagePullSecrets=[{"name": SECRET}])),
        ("profile", {"overrides": [{"id": "row", "config": {"env": {"T": f"cred:{SECRET}/TOKEN"}}}]}),
        (
            "profile",
            {"gateway": pod(volumes=[{"name": "v", "projected": {"sources": [{"secret": {"name": SECRET}}]}}])},
        ),
    ],
)
def test_a_secret_that_is_still_used_stays(cli, kube, kind, spec):
    cli("add", "a", "-e", "TOKEN=the-only-copy", "--no-wait", "--", "x")
    getattr(kube, kind)("other", **spec)
    assert f"used by mcp{kind}/other" in cli("remove", "a").output
    assert kube.secret_values(SECRET) == {"TOKEN": "the-only-copy"}


def test_a_config_map_of_the_same_name_does_not_keep_it(cli, kube):
    cli("add", "a", "-e", "TOKEN=the-only-copy", "--no-wait", "--", "x")
    kube.server("other", command="x", envFrom=[{"configMapRef": {"name": SECRET}}])
    cli("remove", "a")
    assert not kube.find("Secret", SECRET)
