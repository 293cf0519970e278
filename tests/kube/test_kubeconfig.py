"""Reading a kubeconfig, where no cluster is needed."""

import pytest

from mcp_operator.kube.config import ClusterConfig, ClusterConfigError, load_cluster_config
from mcp_operator.kube.kubeconfig import ClusterEntry


@pytest.mark.parametrize(
    ("server", "in_kubeconfig", "proxy"),
    [
        ("https://api.example.com", None, "http://proxy.example.com:3128"),
        ("https://10.96.0.1:443", None, None),
        ("https://127.0.0.1:6443", None, None),
        ("https://10.96.0.1:443", "http://own.example.com", "http://own.example.com"),
    ],
)
def test_the_proxy_is_the_one_that_kubectl_would_choose(monkeypatch, server, in_kubeconfig, proxy):
    monkeypatch.setenv("https_proxy", "http://proxy.example.com:3128")
    monkeypatch.setenv("no_proxy", ".svc,10.96.0.0/12")
    cluster = ClusterEntry.model_validate({"server": server, "proxy-url": in_kubeconfig})
    assert str(ClusterConfig(cluster, "default", None).proxy) == str(proxy)


@pytest.mark.parametrize("content", [b"", b"a word", b"- a list", b"{", b"clusters: 1", b"contexts: [{}]", b"\xff\xff"])
async def test_a_broken_kubeconfig_gets_a_sentence(tmp_path, content):
    (tmp_path / "config").write_bytes(content)
    with pytest.raises(ClusterConfigError, match="Set KUBECONFIG, or pass --kubeconfig"):
        await load_cluster_config(str(tmp_path / "config"))


@pytest.mark.parametrize("user", ["{token: s3cret", "{token: [s3cret]}", "s3cret", "{client-key-data: s3cret}"])
async def test_an_error_does_not_quote_the_file(tmp_path, user):
    (tmp_path / "config").write_text(f"users:\n- name: a\n  user: {user}\n")
    with pytest.raises(ClusterConfigError, match=r"line \d|users\.0\.user") as raised:
        await load_cluster_config(str(tmp_path / "config"))
    assert "s3cret" not in str(raised.value)
