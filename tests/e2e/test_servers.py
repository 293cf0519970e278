"""Each way to run a server in a pod, and each way for that to go wrong. All are applied at once, to save time."""

import base64
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.e2e import images
from tests.e2e.installation import gateway_of, hosted, pods_of, stdio, with_programs
from tests.servers import simple
from tests.support.conditions import condition, wait_for
from tests.support.kube import manifest
from tests.support.waiting import eventually

SECRET = "a-value-from-a-secret"
SOURCE = Path(simple.__file__).read_text()


def npm_package():
    launcher = (
        "#!/usr/bin/env node\nrequire('child_process').spawn('python3', [__dirname + '/s.py'], {stdio: 'inherit'})"
    )
    files = {"package.json": '{"name": "s", "version": "1.0.0", "bin": "s.js"}', "s.js": launcher, "s.py": SOURCE}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def wheel():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("s.py", SOURCE)
        archive.writestr("s-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: s\nVersion: 1\n")
        archive.writestr("s-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("s-1.dist-info/entry_points.txt", "[console_scripts]\ns = s:main\n")
        archive.writestr("s-1.dist-info/RECORD", "")
    return packed.getvalue()


def limited(**resources):
    return {"podTemplate": with_programs(resources=resources)}


def with_volume(**source):
    template = with_programs()
    template["spec"]["volumes"] = [{"name": "programs", **source}]
    return stdio() | {"podTemplate": template}


PACKAGES = {"podTemplate": with_programs("packages")}
FROM_GIT = """
git init -q package && tar -xzf /programs/s.tgz && git -C package add . &&
git -C package -c user.name=t -c user.email=t@example.com commit -qm first && exec npx -y git+file://$PWD/package
"""
HOG = {"args": ["-c", "bytearray(b'x') * 2**29"]}
SPECS = {
    "npx": PACKAGES | {"command": "npx", "args": ["-y", "file:/programs/s.tgz"]},
    "uvx": PACKAGES | {"command": "uvx", "args": ["--from", "/programs/s-1-py3-none-any.whl", "s"]},
    "git": PACKAGES | {"command": "sh", "args": ["-c", FROM_GIT]},
    "bare": {"image": images.BARE, "command": "/awk", "args": ["-f", "/server.awk"]},
    "hosted": hosted("--token=${cred:hosted/token}")
    | {
        "headers": {"Authorization": "Bearer ${cred:hosted/token}"},
        "env": {"LITERAL": "$(HOME) $$"},
        "envFrom": [{"secretRef": {"name": "hosted"}, "prefix": "FROM_"}],
    },
    "no-command": {"image": images.BARE, "command": "npx"},
    "exits": stdio("--stderr=the key ${cred:upstream/key} is wrong", "--exit=3"),
    "no-image": {"image": "localhost/missing:1", "command": "server"},
    "crashes": hosted("--stderr=the key ${cred:upstream/key} is wrong", "--exit=3"),
    "hungry": hosted() | HOG | limited(limits={"memory": "32Mi"}),
    "too-big": stdio() | limited(requests={"cpu": "1000"}),
    "no-secret": with_volume(secret={"secretName": "absent"}),
    "no-claim": with_volume(persistentVolumeClaim={"claimName": "absent"}),
    "privileged": stdio() | {"podTemplate": {"spec": {"hostPID": True}}},
    "loopback": hosted(host="127.0.0.1") | {"startupTimeoutMs": 3000},
}


@pytest.fixture(scope="module", autouse=True)
def servers(kube):
    packages = {"s.tgz": npm_package(), "s-1-py3-none-any.whl": wheel()}
    encoded = {name: base64.b64encode(data).decode() for name, data in packages.items()}
    kube.apply(manifest("ConfigMap", "packages", binaryData=encoded))
    kube.secret("upstream", key=SECRET)
    kube.secret("hosted", token="first-token")
    for name, spec in SPECS.items():
        kube.server(name, **spec)


@pytest.mark.parametrize("runner", ["npx", "uvx", "git"])
def test_npx_and_uvx_install_and_run_a_package_with_no_image_named(kube, runner):
    wait_for(kube, runner, timeout=180)
    assert gateway_of(kube).text(runner, "echo", {"text": "installed"}) == "installed"


def test_npm_does_not_stay_in_the_pod_of_an_npx_server(kube, kubectl):
    wait_for(kube, "npx", timeout=180)
    running = kubectl("exec", "deploy/npx-mcp-server", "--", "sh", "-c", "cat /proc/[0-9]*/comm").stdout
    assert "python3" in running and "npm" not in running


def test_the_image_leaves_out_what_only_the_demo_needs(cluster, kube):
    wait_for(kube, "uvx", timeout=180)
    listing = ["sh", "-c", "ls /opt/mcp-operator/lib/*/site-packages"]
    packages = cluster.kubectl("exec", f"--namespace={kube.namespace}", "deploy/uvx-mcp-server", "--", *listing).split()
    assert "kopf" in packages and not {"rattler", "rich", "pygments"} & set(packages)


def test_a_command_runs_in_an_image_with_no_python_libc_or_shell_and_keeps_that_images_environment(kube):
    wait_for(kube, "bare")
    assert gateway_of(kube).text("bare", "env") == "/nowhere"


@pytest.mark.parametrize(
    ("name", "reason", "message", "failure"),
    [
        ("no-command", "PreflightFailed", "npx", ""),
        ("exits", "ProcessExited", "3", "the key [redacted] is wrong"),
        ("no-image", "PodNotReady", "The image localhost/missing:1 can't be pulled", "connection refused"),
        ("crashes", "PodNotReady", "keeps exiting, with code 3", "the key [redacted] is wrong"),
        ("hungry", "PodNotReady", "ran out of memory", ""),
        ("too-big", "PodNotReady", "No node can run the pod", "Insufficient cpu"),
        ("no-secret", "PodNotReady", "can't be mounted", 'secret "absent" not found'),
        ("no-claim", "PodNotReady", "PersistentVolumeClaim", '"absent" not found'),
        ("privileged", "PodNotReady", "Pod Security", "hostPID=true"),
        ("loopback", "Timeout", "listens on 0.0.0.0", ""),
    ],
)
def test_trouble_in_a_pod_reaches_the_status_in_plain_words(kube, name, reason, message, failure):
    def explained():
        server = kube.get("McpServer", name)
        status = server["status"]
        assert condition(server, "Connected")["reason"] in (reason, "GaveUp"), status
        assert message in status["message"] and failure in status.get("failure", ""), status
        return server

    assert SECRET not in json.dumps([eventually(explained, 120), pods_of(kube, name)])
    kube.delete("McpServer", name)
    eventually(lambda: not pods_of(kube, name))


def test_a_hosted_http_server_gets_its_secrets_from_the_kubelet_and_is_restarted_for_new_ones(kube):
    wait_for(kube, "hosted")
    gateway = gateway_of(kube)
    assert gateway.text("hosted", "env", {"name": "LITERAL"}) == "$(HOME) $$"
    assert gateway.text("hosted", "env", {"name": "FROM_token"}) == "first-token"
    [old] = pods_of(kube, "hosted")
    assert "first-token" not in json.dumps(old)

    kube.secret("hosted", token="second-token")
    eventually(lambda: pods_of(kube, "hosted")[0]["metadata"]["uid"] != old["metadata"]["uid"])
    wait_for(kube, "hosted")
    assert gateway.text("hosted", "env", {"name": "FROM_token"}) == "second-token"


def test_a_quota_is_named_and_the_server_starts_once_it_is_lifted(kube):
    kube.apply(manifest("ResourceQuota", "full", spec={"hard": {"pods": "0"}}))
    eventually(lambda: kube.get("ResourceQuota", "full")["status"]["used"])
    kube.server("over-quota", **stdio())
    status = wait_for(kube, "over-quota", "Connected", reason="PodNotReady")["status"]
    assert "quota" in status["message"] and "exceeded quota: full" in status["failure"]
    kube.delete("ResourceQuota", "full")
    wait_for(kube, "over-quota")
