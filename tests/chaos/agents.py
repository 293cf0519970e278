"""The McpAgents of the fault test, and a caller that keeps trying the tokens of those that were cut off."""

import threading
from contextlib import AbstractContextManager, suppress

import httpx2

from tests.support.conditions import condition
from tests.support.gateway import Gateway

CLIENT = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "former agent", "version": "1"}}
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": CLIENT}


class CutOffAgents(AbstractContextManager):
    """Once a gateway has refused one of these tokens, no gateway may accept it again."""

    def __init__(self):
        self.gateways = {}  # by the McpAgent's name, with its token
        self.refused, self.readmitted = set(), set()
        self._http = httpx2.Client(timeout=5, trust_env=False)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_trying)
        self._thread.start()

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._http.close()

    def status_for(self, gateway):
        """The HTTP status of a handshake, or None while no operator listens."""
        headers = {"Authorization": f"Bearer {gateway.token}", "Accept": "application/json, text/event-stream"}
        with suppress(httpx2.TransportError):
            return self._http.post(gateway.route(), json=INITIALIZE, headers=headers).status_code

    def _keep_trying(self):
        while not self._stop.wait(0.05):
            for name, gateway in list(self.gateways.items()):
                status = self.status_for(gateway)
                if status in (401, 403):
                    self.refused.add(name)
                elif status == 200 and name in self.refused:
                    self.readmitted.add(name)


def check_agent_statuses(kube):
    for agent in kube.list("McpAgent"):
        status, expected = agent["status"], "Ready" if agent["spec"]["enabled"] else "Disabled"
        assert status["observedGeneration"] == agent["metadata"]["generation"], agent
        assert condition(agent, "Ready")["reason"] == expected, agent
        assert status.get("lastHandledHeal") == agent["metadata"].get("annotations", {}).get("mcp-operator.dev/heal")


def check_agents(world, plan):
    """Each enabled agent gets the tools of its last rule, and every agent that was cut off is refused."""
    for agent in world.kube.list("McpAgent"):
        spec, gateway = agent["spec"], Gateway.of_agent(world.kube, agent["metadata"]["name"])
        if spec["enabled"]:
            running = [server for server in plan.profiles[spec["profile"]].members if server.spec.enabled]
            [tool] = spec["access"][0]["tools"]
            assert gateway.tool_names() == sorted(f"{each.server_name}__{tool}" for each in running)
        else:
            assert world.cut_off.status_for(gateway) in (401, 403)
    assert world.cut_off.refused == world.cut_off.gateways.keys()
    return True
