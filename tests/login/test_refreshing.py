"""One login across gateway replicas and profiles, while every process is restarted."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import pytest

from mcp_operator.demo.processes import free_port, listening
from mcp_operator.workloads.workload import RELAY_PORT
from tests.login.person import LOGIN, assert_no_token_in, refreshes, stored
from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.replicas import Replica
from tests.support.waiting import consistently, eventually

LIFETIME = 2


class Pods:
    """The gateways' pods. Calls go to each one that serves, as from a Service."""

    def __init__(self, kube, folder, stack):
        self.kube, self.folder, self.stack = kube, folder, stack
        self.all, self.serving = {}, {}
        self.calling = threading.Lock()

    def start(self, name, profile="default"):
        replica = self.all[name] = Replica(self.kube, self.folder / name, profile)
        self.stack.enter_context(replica.child)
        replica.child.wait_until(lambda: listening(RELAY_PORT, replica.address), "the gateway to listen")
        origin = f"http://{replica.address}:{RELAY_PORT}"
        gateway = Gateway(origin, self.kube.secret_values(f"{profile}-mcp-env")["MCP_GATEWAY_TOKEN"])
        eventually(lambda: (replica.refresh_volume(), gateway.answers("a", "whoami"))[1])
        self.serving[name] = gateway

    def stop(self, name):
        with self.calling:
            del self.serving[name]
        assert self.all[name].child.stop() == 0
        self.kube.delete("Pod", name)

    def call_until(self, done):
        calls = 0
        while not done.wait(0.2):
            with self.calling:
                for gateway in list(self.serving.values()):
                    assert gateway.text("a", "whoami") == "ada"
                    calls += 1
        return calls


@pytest.fixture
def pods(kube, tmp_path):
    with ExitStack() as stack:
        yield Pods(kube, tmp_path, stack)


@pytest.fixture
def start_pods_operator(start_operator, tmp_path):
    (settings := tmp_path / "pods.yaml").write_text("image: ours")
    return lambda *flags: start_operator(f"--pod-settings={settings}", *flags, runner="pods")


def await_refreshes(provider, count):
    before = len(refreshes(provider))
    eventually(lambda: len(refreshes(provider)) >= before + count, timeout=180)


def unanswered_refresh(kube, provider):
    """Returns the refresher, once the provider has used up the stored refresh token and holds back the next."""
    provider.set(delay=2)
    await_refreshes(provider, 1)
    provider.set(delay=0)
    login = stored(kube, "a")
    assert refreshes(provider)[-1]["refresh_token"] == login["refresh_token"]
    return login["refresher"]


@pytest.mark.timeout(600)
def test_calls_outlive_twenty_tokens_and_every_restart(kube, url, person, provider, pods, start_pods_operator):
    operator = start_pods_operator(f"--health-address={(health := f'127.0.0.1:{free_port()}')}")
    provider.set(lifetime=LIFETIME)
    kube.profile("other")
    kube.server("a", url=url, oauth=LOGIN, profiles=["default", "other"])
    person.login("a", "--no-wait")
    for name, profile in (("one", "default"), ("two", "default"), ("three", "other")):
        pods.start(name, profile)
    wait_for(kube, "a")
    began, done = stored(kube, "a")["access_token"]["issued_at"], threading.Event()

    with ThreadPoolExecutor(1) as pool:
        calls = pool.submit(pods.call_until, done)
        try:
            operator.restart()
            await_refreshes(provider, 2)

            unanswered_refresh(kube, provider)
            operator.kill()
            assert stored(kube, "a")["refresher"]
            operator.start()
            await_refreshes(provider, 2)

            # The first is stopped in the middle of its refresh.
            first = unanswered_refresh(kube, provider)
            for name in sorted(pods.serving, key=lambda name: name != first):
                pods.stop(name)
                pods.start(f"new-{name}", "other" if name == "three" else "default")
            eventually(lambda: stored(kube, "a")["access_token"]["issued_at"] > began + 20 * LIFETIME, timeout=120)
        finally:
            done.set()
        assert calls.result() > 20

    used = [each["refresh_token"] for each in refreshes(provider)]
    assert len(set(used)) == len(used) >= 20
    assert {each["error"] for each in refreshes(provider)} == {None}
    origins = [f"http://{health}", *(each.url for each in pods.serving.values())]
    metrics = [httpx2.get(f"{origin}/metrics", trust_env=False).raise_for_status().text for origin in origins]
    logs = [operator.log(), *(each.child.output() for each in pods.all.values())]
    assert_no_token_in(provider, metrics, logs, kube.events(), kube.list("McpServer"), kube.list("Pod"))
    assert [sum('"Connected"' in line for line in log.splitlines()) for log in logs[1:]] == [1] * 6  # none reconnected

    gateway = pods.serving["new-one"]
    as_agent = {"Authorization": f"Bearer {gateway.token}"}
    assert httpx2.post(f"{gateway.url}/login", headers=as_agent, trust_env=False).status_code == 401

    # The one case in which the login is lost.
    lost = unanswered_refresh(kube, provider)
    pods.all[lost].child.kill()
    kube.delete("Pod", lost)
    wait_for(kube, "a", reason="LoginRequired")


def test_the_local_runner_stores_a_refresh_before_it_stops(kube, url, person, provider, start_operator):
    operator = start_operator()
    provider.set(lifetime=LIFETIME)
    kube.server("a", url=url, oauth=LOGIN)
    person.login("a")
    unanswered_refresh(kube, provider)
    operator.stop()
    consistently(lambda: "refresher" not in stored(kube, "a"), LIFETIME)
    operator.start()
    assert eventually(lambda: Gateway.of(kube).answers("a", "whoami")) == "ada"
    assert {each["error"] for each in refreshes(provider)} == {None}


def test_a_login_is_refreshed_while_the_agents_secret_cannot_be_written(
    kube, url, person, provider, pods, start_pods_operator
):
    start_pods_operator()
    provider.set(lifetime=LIFETIME)
    kube.server("a", url=url, oauth=LOGIN)
    person.login("a", "--no-wait")
    pods.start("one")
    wait_for(kube, "a")

    kube.patch("Secret", "default-mcp-env", {"immutable": True})
    kube.secret("key", value="hush")
    kube.server("b", command="x", runIn="Agent", env={"KEY": "cred:key/value"})
    wait_for(kube, "default", "GatewayReady", False, "WriteFailed", kind="McpProfile")

    before = len(refreshes(provider))
    eventually(lambda: len(refreshes(provider)) >= before + 3, timeout=30)
    assert pods.serving["one"].text("a", "whoami") == "ada"
