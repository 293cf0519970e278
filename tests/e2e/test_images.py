"""Images that run their own entrypoint, from a real registry, and the chart's panel in a real browser."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import trustme
from playwright.sync_api import expect

from tests.e2e import images
from tests.e2e.installation import NAMESPACE, cli_command, gateway_of, pods_of, scale_operator, with_programs
from tests.e2e.node import ADDRESS
from tests.e2e.outside import chart_panel
from tests.panel.browsing import finish, press, row, sign_in
from tests.support.accounts import service_account
from tests.support.browser import running_browser
from tests.support.conditions import wait_for
from tests.support.installs import run
from tests.support.kube import manifest
from tests.support.registry import PASSWORD, docker_config, password_login, running_registry
from tests.support.waiting import eventually

TRUSTING = with_programs("registry-ca", env=[{"name": "SSL_CERT_FILE", "value": "/programs/ca.crt"}])
SCRIPT = ["-f", "/server.awk"]


@pytest.fixture(scope="module", autouse=True)
def image(cluster, kube, tmp_path_factory):
    """Its name in a public registry. A private one has it too, and the servers of both are applied at once."""
    folder, authority = tmp_path_factory.mktemp("registry"), trustme.CA()
    with (
        running_registry(folder, ADDRESS, authority=authority) as public,
        running_registry(folder, ADDRESS, password_login(folder), authority) as private,
    ):
        for registry in (public, private):
            cluster.trust(registry.address, registry.ca)
        image, private_image = (f"{registry.address}/mcp/bare:1" for registry in (public, private))
        images.buildah("push", "--quiet", "--tls-verify=false", images.BARE, f"docker://{image}")
        kube.apply(manifest("ConfigMap", "registry-ca", data={"ca.crt": public.ca}))
        login = {".dockerconfigjson": docker_config(private.address)}
        kube.apply(manifest("Secret", "login", type="kubernetes.io/dockerconfigjson", stringData=login))
        pulling = {"spec": TRUSTING["spec"] | {"imagePullSecrets": [{"name": "absent"}, {"name": "login"}]}}
        kube.server("public", image=image, podTemplate=TRUSTING)
        kube.server("private", image=private_image, args=["-v", "suffix=!", *SCRIPT], podTemplate=pulling)
        kube.server("no-login", image=private_image, podTemplate=TRUSTING)
        yield image


def answer(kube, server):
    """On another thread, because a browser's event loop may occupy this one."""
    wait_for(kube, server, timeout=180)
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(gateway_of(kube).text, server, "env").result()


def test_an_image_runs_its_own_entrypoint_and_cmd(kube):
    assert answer(kube, "public") == "/nowhere"


def test_a_pull_secret_opens_a_private_registry_and_args_replace_the_cmd(kube):
    assert answer(kube, "private") == "/nowhere!"
    assert PASSWORD not in json.dumps(pods_of(kube, "private"))


def test_without_the_pull_secret_the_condition_says_to_set_a_command(cluster, kube):
    eventually(lambda: "no pull Secret has one" in kube.get("McpServer", "no-login")["status"]["failure"], 120)
    assert "Set spec.command" in wait_for(kube, "no-login", "Connected", reason="PodNotReady")["status"]["message"]
    eventually(lambda: "no pull Secret has one" in run(*cli_command(cluster, kube, "logs", "no-login")))
    kube.delete("McpServer", "no-login")


@pytest.fixture(scope="module")
def page_as(cluster, kube):
    """Opens the chart's panel as a user with one of Kubernetes' built-in roles."""

    @contextmanager
    def page_as(role):
        account = service_account(cluster, kube, role)
        binding = [f"--namespace={kube.namespace}", "create", "rolebinding", role, f"--clusterrole={role}"]
        if not kube.find("RoleBinding", role):
            cluster.kubectl(*binding, f"--user={account.user}")
        asking = [f"--namespace={kube.namespace}", f"--as={account.user}", "auth", "can-i", "list", "mcpservers"]
        eventually(lambda: cluster.kubectl.run(*asking).returncode == 0)
        with browser.new_context() as context:
            page = context.new_page()
            page.set_default_timeout(60_000)
            sign_in(page, panel, account.token)
            yield page

    with chart_panel(cluster, kube) as panel, running_browser() as browser:
        yield page_as


def test_the_panel_adds_edits_and_imports_an_image_server(kube, image, page_as):
    pasted = {"command": "docker", "args": ["run", "-i", "--rm", "-e", "PYTHONHOME=/imported", image]}
    with page_as("edit") as page:
        press(page, "Add server")
        page.get_by_label("Name", exact=True).fill("added")
        page.get_by_label("Image", exact=True).fill(image)
        finish(page, "Save")
        press(page, "Import")
        page.get_by_label("Config file").fill(json.dumps({"mcpServers": {"imported": pasted}}))
        press(page, "Preview")
        finish(page, "Import 1 server")
        for name in ("added", "imported"):  # the form has no field for the registry's private CA
            kube.patch("McpServer", name, {"spec": {"podTemplate": TRUSTING}})
        assert [answer(kube, "added"), answer(kube, "imported")] == ["/nowhere", "/imported"]

        expect(row(page, "added").locator(".state")).to_have_text(re.compile("connected", re.IGNORECASE))
        press(row(page, "added"), "Edit")
        page.get_by_label("Arguments").fill("\n".join(["-v", "suffix=-edited", *SCRIPT]))
        finish(page, "Save")
        assert answer(kube, "added") == "/nowhere-edited"


def test_with_the_operator_scaled_to_zero_the_panel_claims_no_connection(cluster_admin, kube, page_as):
    wait_for(kube, "public", timeout=180)
    replicas = cluster_admin.within(NAMESPACE).get("Deployment", "mcp-operator")["spec"]["replicas"]
    scale_operator(cluster_admin, 0)
    try:
        with page_as("view") as page:
            expect(row(page, "public").locator(".state")).to_have_text("Was connected")
            expect(page.get_by_text("Statuses may be out of date")).to_be_visible()
            expect(row(page, "public").get_by_role("switch")).to_be_disabled()
        with page_as("edit") as page:
            expect(page.get_by_text("Statuses may be out of date")).to_be_visible()
            expect(row(page, "public").locator(".state")).to_have_text("Was connected")
            row(page, "public").get_by_role("switch").click()
            finish(page, "Disable")
            assert kube.get("McpServer", "public")["spec"]["enabled"] is False
            expect(row(page, "public").locator(".state")).to_have_text("Unknown")
    finally:
        scale_operator(cluster_admin, replicas)
    eventually(lambda: not pods_of(kube, "public"), 120)
