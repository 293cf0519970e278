"""Finding the API server and the caller's credentials, as kubectl does. The Kubernetes client does the work."""

import os
import ssl
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import yaml
from kubernetes.aio import config
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from yarl import URL

from mcp_operator.relay.transports.dialer import Dialer

POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
# The client doesn't check a file's shape. These errors may quote it, credentials and all.
_MALFORMED = (yaml.YAMLError, TypeError, AttributeError, LookupError, ValueError)


class ClusterConfigError(Exception):
    pass


@dataclass(frozen=True)
class ClusterConfig:
    configuration: Configuration
    namespace: str  # the context's, or the pod's

    @property
    def server(self) -> str:
        return self.configuration.host.rstrip("/")

    @cached_property
    def proxy(self) -> str | None:
        """Chosen once: aiohttp would read the environment for each request, and miss the ranges in NO_PROXY."""
        return self.configuration.proxy or Dialer().proxy_for(URL(self.server))

    async def authorization(self) -> dict[str, str]:
        """Asked for each request, because service account tokens and exec plugins' tokens expire."""
        bearer = (await self.configuration.auth_settings()).get("BearerToken")
        return {"Authorization": bearer["value"]} if bearer and bearer["value"] else {}

    def tls(self) -> ssl.SSLContext:
        return RESTClientObject(self.configuration).ssl_context

    def as_bearer(self, token: str) -> "ClusterConfig":
        """The same API server, with none of these credentials: only `token`."""
        ours = self.configuration
        theirs = Configuration(host=ours.host, api_key={"BearerToken": f"Bearer {token}"})
        for setting in ("ssl_ca_cert", "ca_cert_data", "verify_ssl", "tls_server_name", "proxy"):
            setattr(theirs, setting, getattr(ours, setting))
        return ClusterConfig(theirs, self.namespace)


async def load_cluster_config(kubeconfig: str | None = None, context: str | None = None) -> ClusterConfig:
    """With the kubeconfig; in a pod that was given none, with its service account."""
    configuration = Configuration()
    path = kubeconfig or os.environ.get("KUBECONFIG")
    try:
        if not path and "KUBERNETES_SERVICE_HOST" in os.environ and POD_NAMESPACE.exists():
            config.load_incluster_config(client_configuration=configuration)
            return ClusterConfig(configuration, POD_NAMESPACE.read_text().strip())
        loader = await config.load_kube_config(path, context, configuration, persist_config=False)
    except (config.ConfigException, OSError, *_MALFORMED) as error:
        cause = "it is empty or malformed" if isinstance(error, _MALFORMED) else error
        raise ClusterConfigError(f"Can't use the kubeconfig ({cause}). Set KUBECONFIG, or pass --kubeconfig.") from None
    return ClusterConfig(configuration, loader.current_context["context"].get("namespace") or "default")
