"""Reading an image's entrypoint from a real registry, with each way that registries have to log in."""

import base64
import hashlib
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import httpx2
import pytest
import trustme

from mcp_operator.contract.config import Entrypoint, StdioTarget
from mcp_operator.registry.client import RegistryError, locate, read_entrypoint
from mcp_operator.registry.pull_secrets import read_pull_secrets
from tests.support.registry import PASSWORD, USER, docker_config, password_login, running_registry

OCI = "application/vnd.oci.image"
BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
DIGEST = "sha256:" + "0" * 64


class TokenService(BaseHTTPRequestHandler):
    """As Docker Hub's: anyone gets a token for a public repository, and only a user for another."""

    def do_GET(self):
        allowed = "repository:public/tool:pull" in unquote(self.path) or self.headers["Authorization"] == BASIC
        self.send_response(200 if allowed else 401)
        self.end_headers()
        self.wfile.write(b'{"token": "granted"}')


@contextmanager
def token_login(authority):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenService) as service:
        service.socket = tls.wrap_socket(service.socket, server_side=True)
        threading.Thread(target=service.serve_forever, daemon=True).start()
        # This mode sends the usual challenge, and then accepts any token.
        yield {"silly": {"realm": f"https://127.0.0.1:{service.server_port}/token", "service": "registry"}}
        service.shutdown()


def push(http, repository):
    """An index of two architectures, whose Cmd is the architecture's name."""

    def store(media_type, document, tag=None):
        data = json.dumps(document).encode()
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        if media_type == "config":
            url = httpx2.URL(http.post(f"/v2/{repository}/blobs/uploads/").headers["Location"])
            url = url.copy_add_param("digest", digest)
        else:
            url = f"/v2/{repository}/manifests/{tag or digest}"
        media_type = f"{OCI}.{media_type}.v1+json"
        http.put(url, content=data, headers={"Content-Type": media_type}).raise_for_status()
        return {"mediaType": media_type, "digest": digest, "size": len(data)}

    def image(architecture):
        config = store("config", {"config": {"Entrypoint": ["tool", "serve"], "Cmd": [architecture]}})
        manifest = store("manifest", {"schemaVersion": 2, "config": config, "layers": []}, architecture)
        return manifest | {"platform": {"os": "linux", "architecture": architecture}}

    return store("index", {"schemaVersion": 2, "manifests": [image("arm64"), image("amd64")]}, "latest")["digest"]


@pytest.fixture(scope="module")
def registries(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("registry"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.crt")
    with (
        pytest.MonkeyPatch.context() as patch,
        token_login(authority) as tokens,
        running_registry(folder, authority=authority) as public,
        running_registry(folder, auth=password_login(folder), authority=authority) as password,
        running_registry(folder, auth=tokens, authority=authority) as token,
    ):
        patch.setenv("SSL_CERT_FILE", str(folder / "ca.crt"))
        patch.setenv("no_proxy", "127.0.0.1")
        trusting = ssl.create_default_context(cadata=public.ca)
        with httpx2.Client(base_url=f"https://{public.address}", verify=trusting, trust_env=False) as http:
            push(http, "team/tool")
            digest = push(http, "public/tool")
        yield {"open": public.address, "password": password.address, "token": token.address, "digest": digest}


def mounted(folder, *texts, key=".dockerconfigjson"):
    for number, text in enumerate(texts):
        (folder / str(number)).mkdir(parents=True)
        (folder / str(number) / key).write_text(text)
    return read_pull_secrets(folder)


@pytest.mark.parametrize(
    ("image", "machine", "cmd"),
    [
        ("{open}/public/tool", "x86_64", "amd64"),
        ("{open}/public/tool", "aarch64", "arm64"),
        ("{open}/public/tool:amd64", "x86_64", "amd64"),
        ("{open}/public/tool:arm64@{digest}", "x86_64", "amd64"),
        ("{token}/public/tool", "x86_64", "amd64"),
    ],
)
def test_a_public_image_needs_no_pull_secret(registries, image, machine, cmd):
    assert read_entrypoint(image.format(**registries), [], machine) == Entrypoint(
        entrypoint=["tool", "serve"], cmd=[cmd]
    )


@pytest.mark.parametrize("login", ["password", "token"])
def test_each_pull_secret_of_the_registry_is_tried_and_no_other(registries, tmp_path, login):
    address = registries[login]
    image = f"{address}/team/tool"
    wrong, right = mounted(tmp_path / "own", docker_config(address, "wrong"), docker_config(address))
    others = [docker_config(registries["open"]), docker_config(f"{address}/other"), "not JSON"]
    unrelated = mounted(tmp_path / "others", *others)
    assert read_entrypoint(image, [wrong, right], "x86_64").cmd == ("amd64",)
    with pytest.raises(RegistryError, match="refused the credentials"):
        read_entrypoint(image, [wrong], "x86_64")
    with pytest.raises(RegistryError, match="no pull Secret has one"):
        read_entrypoint(image, unrelated, "x86_64")


@pytest.mark.parametrize(
    ("image", "machine", "message"),
    [
        ("{open}/public/tool:2", "x86_64", "has no 2 of public/tool"),
        ("{open}/public/tool", "s390x", "no configuration for linux/s390x"),
        ("{open}/Public", "x86_64", "isn't an image's name"),
    ],
)
def test_a_failure_names_its_cause(registries, image, machine, message):
    with pytest.raises(RegistryError, match=message):
        read_entrypoint(image.format(**registries), [], machine)


def test_an_unknown_ca_and_a_registry_that_is_down_are_told_apart(tmp_path, registries):
    with running_registry(tmp_path) as stranger, pytest.raises(RegistryError, match="SSL_CERT_FILE"):
        read_entrypoint(f"{stranger.address}/tool", [], "x86_64")
    with pytest.raises(RegistryError, match="can't be reached"):
        read_entrypoint(f"{stranger.address}/tool", [], "x86_64")


@pytest.mark.parametrize(
    ("image", "located"),
    [
        ("mcp/time", ("docker.io", "mcp/time", "latest")),
        ("alpine:3", ("docker.io", "library/alpine", "3")),
        (f"registry.test:5000/a/b:1@{DIGEST}", ("registry.test:5000", "a/b", DIGEST)),
    ],
)
def test_a_name_means_what_it_means_to_docker(image, located):
    assert locate(image) == located


@pytest.mark.parametrize(
    ("key", "image", "applies"),
    [
        ("https://index.docker.io/v1/", "mcp/time", True),
        ("docker.io", "mcp/time", True),
        ("https://index.docker.io/v1/", "registry.test/mcp/time", False),
        ("*.registry.test", "eu.registry.test/a", True),
        ("*.test", "eu.registry.test/a", False),
        ("registry.test", "registry.test:5000/a", False),
        ("registry.test", "registry.test.example/a", False),
        ("https://registry.test/team", "registry.test/team/a", True),
    ],
)
def test_a_credential_goes_only_to_the_registry_that_it_names(tmp_path, key, image, applies):
    old_format = "\ufeff" + json.dumps({key: {"username": USER, "password": PASSWORD}}) + "\r\n"
    [credential] = mounted(tmp_path, old_format, key=".dockercfg")
    assert (credential.authorization, credential.applies_to(*locate(image)[:2])) == (BASIC, applies)


@pytest.mark.parametrize(
    ("entrypoint", "command", "args", "argv"),
    [("e", "", "", "ec"), ("e", "", "ab", "eab"), ("", "", "", "c"), ("", "", "ab", "ab"), ("e", "x", "", "x")],
)
def test_args_take_the_place_of_cmd_and_a_command_of_both(entrypoint, command, args, argv):
    image = Entrypoint(entrypoint=list(entrypoint), cmd=["c"])
    target = image.complete(StdioTarget(kind="stdio", command=command, args=list(args)))
    assert [target.command, *target.args] == list(argv)
