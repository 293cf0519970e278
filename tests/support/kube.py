"""A small synchronous Kubernetes client on plain dictionaries: milliseconds a call, where kubectl takes hundreds."""

import base64
import copy
import json
import re
import ssl

import httpx2
import yaml

GROUP_VERSION = "mcp-operator.dev/v1alpha1"
# kind: (apiVersion, plural, namespaced). Any other kind is looked up in the API server's discovery document.
KINDS = {
    "McpServer": (GROUP_VERSION, "mcpservers", True),
    "McpProfile": (GROUP_VERSION, "mcpprofiles", True),
    "McpAgent": (GROUP_VERSION, "mcpagents", True),
    "Event": ("v1", "events", True),
}
DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class KubeError(Exception):
    def __init__(self, response):
        body = response.json() if "json" in response.headers.get("content-type", "") else {}
        self.status = response.status_code
        self.reason = body.get("reason", "")
        self.message = body.get("message", response.text)
        super().__init__(f"{self.status} {self.message}")


class Kube:
    """Works in one namespace; `within` gives a client for another. Kinds are spelled as in manifests."""

    def __init__(self, url, ca_file, token, namespace="default"):
        self.namespace = namespace
        self.http = httpx2.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=ca_file),
            timeout=60,
            trust_env=False,
        )

    def within(self, namespace):
        other = copy.copy(self)
        other.namespace = namespace
        return other

    def request(self, method, path, body=None, content_type="application/json", accept="application/json", **params):
        content = None if body is None else _encode(body)
        headers = {"Content-Type": content_type, "Accept": accept}
        response = self.http.request(method, path, content=content, headers=headers, params=params)
        if response.is_error:
            raise KubeError(response)
        return response.json()

    def path(self, kind, name="", namespace=None):
        if kind not in KINDS:
            self._discover()
        version, plural, namespaced = KINDS[kind]
        namespace = namespace or self.namespace
        scope = f"/namespaces/{namespace}" if namespaced and namespace else ""
        return f"{'/api' if version == 'v1' else '/apis'}/{version}{scope}/{plural}/{name}".rstrip("/")

    def apply(self, manifest):
        """Server-side apply of a dict, or of YAML text with any number of documents. Returns the last object."""
        documents = [manifest] if isinstance(manifest, dict) else filter(None, yaml.safe_load_all(manifest))
        options = {"fieldManager": "test", "force": "true", "fieldValidation": "Strict"}
        style = "application/apply-patch+yaml"
        applied = [self.request("PATCH", self._path_of(each), each, style, **options) for each in documents]
        return applied[-1]

    def create(self, body):
        path = self.path(body["kind"], namespace=body["metadata"].get("namespace"))
        return self.request("POST", path, body, fieldValidation="Strict")

    def get(self, kind, name):
        return self.request("GET", self.path(kind, name))

    def find(self, kind, name):
        """Like `get`, but None when there is no such object."""
        try:
            return self.get(kind, name)
        except KubeError as error:
            if error.status != 404:
                raise
            return None

    def list(self, kind, **params):
        return self.request("GET", self.path(kind), **params)["items"]

    def patch(self, kind, name, patch, subresource=""):
        """A merge patch for a dict (None removes a key), a JSON patch for a list."""
        style = "merge" if isinstance(patch, dict) else "json"
        return self.request("PATCH", self.path(kind, f"{name}/{subresource}"), patch, f"application/{style}-patch+json")

    def replace(self, body):
        return self.request("PUT", self._path_of(body), body)

    def delete(self, kind, name=""):
        """With no name, every object of that kind in the namespace."""
        return self.request("DELETE", self.path(kind, name))

    def events(self, name=None, reason=None):
        wanted = {"involvedObject.name": name, "reason": reason}
        return self.list("Event", fieldSelector=",".join(f"{key}={value}" for key, value in wanted.items() if value))

    def annotate(self, kind, name, key, value):
        return self.patch(kind, name, {"metadata": {"annotations": {key: value}}})

    def server(self, name, /, **spec):
        return self.apply(manifest("McpServer", name, spec=spec))

    def profile(self, name="default", /, **spec):
        return self.apply(manifest("McpProfile", name, spec=spec))

    def agent(self, name, /, **spec):
        """With access to everything, unless `access` is given."""
        return self.apply(manifest("McpAgent", name, spec={"access": [{"servers": ["*"]}]} | spec))

    def secret(self, name, /, **values):
        data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
        return self.apply(manifest("Secret", name, data=data))

    def secret_values(self, name):
        return {
            key: base64.b64decode(value).decode() for key, value in self.get("Secret", name).get("data", {}).items()
        }

    def rendered(self, profile="default", file="cordis.patch.yml"):
        return self.get("ConfigMap", f"{profile}-mcp")["data"][file]

    def _path_of(self, body):
        return self.path(body["kind"], body["metadata"]["name"], body["metadata"].get("namespace"))

    def _discover(self):
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, accept=DISCOVERY)["items"]:
                preferred = group["versions"][0]
                version = f"{group['metadata'].get('name', '')}/{preferred['version']}".lstrip("/")
                for each in preferred.get("resources", []):
                    entry = (version, each["resource"], each["scope"] == "Namespaced")
                    KINDS.setdefault(each["responseKind"]["kind"], entry)


def manifest(kind, name, /, **fields):
    version = GROUP_VERSION if kind.startswith("Mcp") else "v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def _encode(body):
    """JSON that the server's YAML parser takes too: it refuses both raw control characters and surrogate pairs."""
    return re.sub(r"[\x7f-\uffff]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(body, ensure_ascii=False))
