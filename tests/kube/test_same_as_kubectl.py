"""Each kubeconfig is given to kubectl and to our client, and a real API server says who each of them is."""

import asyncio
import base64
import json
import os
import socket
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import trustme
import uvloop
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from mcp_operator.demo.cluster import Cluster
from mcp_operator.kube import config as config_module
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.config import ClusterConfigError, load_cluster_config
from mcp_operator.kube.kinds import SERVERS
from tests.support.proxy import Link, TcpProxy

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
CLIENT_CA = trustme.CA()
NO_CA = {"certificate-authority": None}


def write_old_certificates(folder):
    """A CA and a certificate without key identifiers, as older EKS clusters have."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    for name, extension in (
        ("old-ca", x509.BasicConstraints(ca=True, path_length=None)),
        ("old", x509.SubjectAlternativeName([x509.DNSName("old.test")])),
    ):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("old-ca", name))
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), len(name), now - timedelta(1), now + timedelta(1)
        )
        certificate = builder.add_extension(extension, critical=False).sign(key, hashes.SHA256())
        (folder / f"{name}.crt").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "old.key").write_bytes(pem)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    CLIENT_CA.cert_pem.write_to_path(folder / "clients.crt")
    write_old_certificates(folder)
    with Cluster(folder, flags=["--client-ca-file=clients.crt", "--tls-sni-cert-key=old.crt,old.key"]) as cluster:
        yield cluster


@pytest.fixture
def run_kubectl(cluster):
    def run(*args, stdin=""):
        return subprocess.run([cluster.kubectl.program, *args], input=stdin, capture_output=True, text=True, timeout=60)

    return run


@pytest.fixture
def whoami(run_kubectl, monkeypatch):
    """whoami(*files): the user that both clients are with these files in KUBECONFIG, or None if both fail."""

    def ask(*files):
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
        review = json.dumps({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"})
        done = run_kubectl("create", f"--raw={REVIEWS}", "--filename=-", stdin=review)
        theirs = None if done.returncode else json.loads(done.stdout)["status"]["userInfo"]
        try:
            ours, ask.error = asyncio.run(our_user()), ""
        except (ClusterConfigError, ApiError) as error:
            ours, ask.error = None, str(error)
        assert ours == theirs, (ask.error, done.stderr)
        return ours and ours["username"]

    return ask


async def our_user():
    async with KubeClient(await load_cluster_config()) as kube:
        return await user_of(kube)


async def user_of(kube):
    return (await kube.request("POST", REVIEWS, {}))["status"]["userInfo"]


def certificate_of(name):
    issued = CLIENT_CA.issue_cert("client.test", common_name=name)
    return issued.cert_chain_pems[0].bytes().decode(), issued.private_key_pem.bytes().decode()


def test_the_first_file_wins(whoami, run_kubectl, write_config, cluster, tmp_path):
    def file(user, **options):
        return write_config({"token": cluster.token, "as": user}, file=user, namespace=user, **options)

    dev, prod = file("dev"), file("prod", name="prod")
    no_context = file("other", name="other", **{"current-context": ""})
    (tmp_path / "empty").touch()
    for files, expected in (
        ([dev, prod], "dev"),
        ([prod, dev], "prod"),
        ([dev, no_context], "dev"),
        ([no_context, prod], "prod"),
        ([file("same-names"), dev], "same-names"),
        ([tmp_path / "missing", "", tmp_path / "empty", dev], "dev"),
    ):
        assert whoami(*files) == expected
        namespace = run_kubectl("config", "view", "--minify", "--output=jsonpath={..namespace}").stdout
        assert asyncio.run(load_cluster_config()).namespace == namespace == expected


async def test_an_impersonated_user_has_only_their_own_rights(write_config, cluster, run_kubectl):
    path = write_config({"token": cluster.token, "as": "nobody"})
    assert "Forbidden" in run_kubectl("delete", f"--raw={SERVERS.path('default', 'a')}", f"--kubeconfig={path}").stderr
    config = await load_cluster_config(str(path))
    async with KubeClient(config) as kube, KubeClient(config.as_bearer(cluster.token)) as caller:
        with pytest.raises(ApiError, match='User "nobody" cannot delete'):
            await kube.delete(SERVERS, "default", "a")
        assert (await user_of(caller))["username"] == "admin"


def test_each_kind_of_user(whoami, write_config, cluster, plugin, tmp_path):
    certificate, key = certificate_of("carol")
    for name, text in (("token", f"{cluster.token}\r\n"), ("crt", certificate), ("key", key)):
        (tmp_path / name).write_text(text)
    inline = {"client-certificate-data": certificate, "client-key-data": key}
    extra = {"as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"acme.test/team": ["red", "blue"]}}
    plugin.returns(clientCertificateData=certificate, clientKeyData=key)
    for user, expected in (
        ({"tokenFile": "token"}, "admin"),
        ({"tokenFile": "token", "token": "outdated"}, "admin"),
        ({"client-certificate": "crt", "client-key": "key"}, "carol"),
        ({name: base64.b64encode(text.encode()).decode() for name, text in inline.items()}, "carol"),
        ({"token": cluster.token, "as": "zoë"} | extra, "zoë"),
        (plugin.user(), "carol"),
        (plugin.user() | {"token": cluster.token}, "admin"),
    ):
        assert whoami(write_config(user)) == expected


def test_a_stored_oidc_token(whoami, write_config, cluster):
    cluster.kubectl("create", "serviceaccount", "oidc")
    jwt = cluster.kubectl("create", "token", "oidc").strip()
    provider = {"name": "oidc", "config": {"idp-issuer-url": cluster.url, "client-id": "a", "id-token": jwt}}
    assert whoami(write_config({"auth-provider": provider})) == "system:serviceaccount:default:oidc"


def test_files_as_editors_save_them(whoami, write_config, cluster):
    path = write_config({"token": cluster.token})
    text = "# mine\r\n" + path.read_text().replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_bytes(text.encode(encoding))
        assert whoami(path) == "admin"


def test_what_kubectl_refuses_is_refused_by_name(whoami, write_config, cluster, plugin):
    token = {"token": cluster.token}
    plugin.returns()
    for user, cluster_fields, named in (
        (token | {"as-groups": ["a"]}, {}, "as-groups"),
        ({"token": f"{cluster.token}\nmore"}, {}, "HTTP can't send"),
        ({"tokenFile": "missing"}, {}, "missing"),
        ({"auth-provider": {"name": "gcp"}}, {}, "auth-provider gcp"),
        ({"auth-provider": {"name": "oidc"}}, {}, "auth-provider oidc"),
        (plugin.user(command="false"), {}, "exit code 1"),
        (plugin.user(command="not-installed", installHint="Install it"), {}, "Install it"),
        (plugin.user(command="echo", args=[cluster.token]), {}, "ExecCredential"),
        (plugin.user(), {}, "must return a token"),
        (plugin.user(interactiveMode="Always"), {}, "not a terminal"),
        (plugin.user(apiVersion="client.authentication.k8s.io/v1alpha1"), {}, "exec.apiVersion"),
        (token, {"insecure-skip-tls-verify": True}, "insecure-skip-tls-verify"),
        (token, {"proxy-url": "ftp://127.0.0.1"}, "proxy-url"),
        (token, NO_CA, "certificate verify failed"),
        (token, {"tls-server-name": "wrong.test"}, "certificate verify failed"),
    ):
        assert whoami(write_config(user, cluster_fields)) is None
        assert named in whoami.error
        assert cluster.token not in whoami.error
    assert whoami(write_config(token, users=[{"name": "dev", "user": token}] * 2)) is None
    assert "duplicate name" in whoami.error


def test_a_plugin_gets_the_same_request_and_its_prompt_is_shown(whoami, write_config, cluster, plugin, capfd):
    plugin.returns(token=cluster.token)
    user = plugin.user(provideClusterInfo=True, env=[{"name": "PROMPT", "value": "Enter the code 1234"}])
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    assert whoami(write_config(user, {"extensions": extensions, "tls-server-name": "kubernetes.default"})) == "admin"
    theirs, ours = plugin.requests()
    assert ours == theirs
    assert "Enter the code 1234" in capfd.readouterr().err


async def test_an_expired_certificate_is_replaced_on_open_connections_too(write_config, plugin):
    def returns(name):
        certificate, key = certificate_of(name)
        plugin.returns(clientCertificateData=certificate, clientKeyData=key, expirationTimestamp="2000-01-01T00:00:00Z")

    returns("first")
    async with KubeClient(await load_cluster_config(str(write_config(plugin.user())))) as kube:
        assert (await user_of(kube))["username"] == "first"
        returns("second")
        assert (await user_of(kube))["username"] == "second"


def test_an_old_ca_and_an_unverified_server(whoami, write_config, cluster):
    old_ca = str(cluster.folder / "old-ca.crt")
    strict = ssl.create_default_context(cafile=old_ca)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT  # the default since Python 3.13
    with socket.create_connection(("127.0.0.1", cluster.port)) as raw, pytest.raises(ssl.SSLCertVerificationError):
        strict.wrap_socket(raw, server_hostname="old.test")
    for fields in (
        {"certificate-authority": old_ca, "tls-server-name": "old.test"},
        NO_CA | {"insecure-skip-tls-verify": True},
    ):
        assert whoami(write_config({"token": cluster.token}, fields)) == "admin"


class ProxyHandshake(Link):
    """Answers a SOCKS5 or an HTTP CONNECT handshake, and then leads to the API server whatever was asked for."""

    def handle(self):
        if self.request.recv(4096).startswith(b"CONNECT"):
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            self.request.sendall(b"\x05\x00")
            self.request.recv(4096)
            self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
        self.server.handshakes += 1
        super().handle()


@pytest.mark.parametrize("scheme", ["socks5", "http"])
def test_a_proxy_url(whoami, write_config, cluster, scheme):
    with TcpProxy(cluster.port) as proxy:
        proxy.RequestHandlerClass, proxy.handshakes = ProxyHandshake, 0
        path = write_config({"token": cluster.token}, {"proxy-url": f"{scheme}://127.0.0.1:{proxy.port}"})
        assert whoami(path) == "admin"
        assert uvloop.run(our_user())["username"] == "admin"  # the operator's loop
        assert proxy.handshakes == 3
    assert whoami(path) is None
    assert "No answer" in whoami.error


async def test_a_pod_uses_its_service_account_unless_it_has_a_kubeconfig(write_config, cluster, tmp_path, monkeypatch):
    for name, text in (("token", cluster.token), ("ca.crt", cluster.ca_file.read_text()), ("namespace", "pods-own")):
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(config_module, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    monkeypatch.setenv("HOME", str(tmp_path))
    for variable in ("KUBECONFIG", "POD_NAMESPACE"):
        monkeypatch.delenv(variable, raising=False)
    assert (await our_user())["username"] == "admin"
    assert (await load_cluster_config()).namespace == "pods-own"
    (tmp_path / ".kube").mkdir()
    write_config({"token": cluster.token, "as": "dev"}, file=".kube/config")
    assert (await our_user())["username"] == "dev"
