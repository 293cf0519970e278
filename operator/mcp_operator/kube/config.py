"""Chooses the API server, the namespace and the identity that kubectl would use."""

import base64
import json
import os
import ssl
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from urllib.parse import quote

from yarl import URL

from mcp_operator.kube.credentials import ClusterCredential, CredentialCache, CredentialError, bearer, read_credential
from mcp_operator.kube.exec_plugin import run_exec_plugin
from mcp_operator.kube.kubeconfig import ClusterConfigError as ClusterConfigError
from mcp_operator.kube.kubeconfig import ClusterEntry, UserEntry, find_entry, read_kubeconfig, unusable
from mcp_operator.relay.transports.http_pool import HttpPool

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
SOCKS_SCHEMES = ("socks5", "socks5h")


@dataclass(frozen=True)
class ClusterConfig:
    cluster: ClusterEntry
    namespace: str  # the context's, or the pod's
    credentials: CredentialCache
    impersonation: tuple[tuple[str, str], ...] = ()  # headers
    ca: bytes = field(default=b"", repr=False)  # empty for the system's CAs

    @property
    def server(self) -> str:
        return self.cluster.server.rstrip("/")

    @cached_property
    def proxy(self) -> URL | None:
        """Chosen once: aiohttp would read the environment for each request, and miss the ranges in NO_PROXY."""
        proxy = self.cluster.proxy_url or HttpPool().proxy_for(URL(self.server))
        return URL(proxy) if proxy else None

    def tls(self, credential: ClusterCredential) -> ssl.SSLContext:
        try:
            return _tls_context(self.ca, self.cluster.insecure_skip_tls_verify, credential.certificate)
        except (ssl.SSLError, ValueError):
            message = "The certificate-authority, client-certificate or client-key is not valid, unencrypted PEM."
            raise CredentialError(message) from None

    def as_bearer(self, token: str) -> "ClusterConfig":
        """The same API server, with `token` in place of these credentials and their impersonation."""
        credentials = CredentialCache(lambda: ClusterCredential(f"Bearer {token}"))
        return replace(self, credentials=credentials, impersonation=())


async def load_cluster_config(kubeconfig: str | None = None, context: str | None = None) -> ClusterConfig:
    """Uses the kubeconfig, or in a pod that has none, the service account. Signs in, so that a failure shows now."""
    merged = read_kubeconfig(kubeconfig)
    if name := context or merged.current_context:
        chosen = find_entry(merged.contexts, "context", name)
        cluster, namespace = find_entry(merged.clusters, "cluster", chosen.cluster), chosen.namespace
        user = find_entry(merged.users, "user", chosen.user) if chosen.user else UserEntry()
        fetch = _credential_source(cluster, user, lambda: read_kubeconfig(kubeconfig).users.get(chosen.user, user))
    elif _in_pod() and not kubeconfig:
        cluster, user = _service_account()
        namespace, fetch = "", partial(read_credential, user)
    else:
        raise unusable("it has no current-context" if merged.contexts else "none was found, or it is empty")
    try:
        config = ClusterConfig(
            cluster, namespace or _default_namespace(), CredentialCache(fetch), _impersonation(user), cluster.read_ca()
        )
        _check_cluster(config)
    except OSError as error:
        raise unusable(f"{error.filename}: {error.strerror}") from None
    except ValueError:
        raise unusable("server or proxy-url is not a valid URL") from None
    config.tls(await config.credentials.get())
    return config


def _in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and (SERVICE_ACCOUNT / "token").exists()


def _default_namespace() -> str:
    if not _in_pod():
        return "default"
    return os.environ.get("POD_NAMESPACE") or (SERVICE_ACCOUNT / "namespace").read_text().strip()


def _service_account() -> tuple[ClusterEntry, UserEntry]:
    from kubernetes.aio.client import Configuration
    from kubernetes.aio.config import ConfigException
    from kubernetes.aio.config.incluster_config import InClusterConfigLoader

    token, ca, found = SERVICE_ACCOUNT / "token", SERVICE_ACCOUNT / "ca.crt", Configuration()
    try:
        InClusterConfigLoader(str(token), str(ca)).load_and_set(found)
    except ConfigException as error:
        raise ClusterConfigError(f"Can't use the pod's service account: {error}") from None
    cluster = ClusterEntry.model_validate({"server": found.host, "certificate-authority": ca})
    return cluster, UserEntry.model_validate({"tokenFile": token})


def _check_cluster(config: ClusterConfig) -> None:
    cluster, server = config.cluster, URL(config.server)
    if server.scheme not in ("https", "http") or not server.host:
        raise unusable("the cluster's server must start with https:// or http://")
    if server.user or server.password:
        raise unusable("a user name or password in the cluster's server is not supported")
    if cluster.certificate_authority and cluster.certificate_authority_data:
        raise unusable("certificate-authority and certificate-authority-data are both set")
    if config.ca and cluster.insecure_skip_tls_verify:
        raise unusable("insecure-skip-tls-verify can't be combined with a certificate-authority")
    if config.proxy and config.proxy.scheme not in ("http", "https", *SOCKS_SCHEMES):
        raise unusable("proxy-url must start with http://, https:// or socks5://")
    if config.proxy and config.proxy.scheme in SOCKS_SCHEMES and cluster.tls_server_name:
        raise unusable("tls-server-name is not supported together with a socks5 proxy-url")


def _credential_source(
    cluster: ClusterEntry, user: UserEntry, reread_user: Callable[[], UserEntry]
) -> Callable[[], ClusterCredential]:
    if cluster.server.lower().startswith("http://"):  # kubectl sends no credentials without TLS
        return ClusterCredential
    if user.token and user.username:
        raise unusable("the user has both a token and a username")
    if (user.client_certificate and user.client_certificate_data) or (user.client_key and user.client_key_data):
        raise unusable("client-certificate or client-key is set together with its -data field")
    if user.auth_provider and user.auth_provider.name != "oidc":
        raise unusable(f"the auth-provider {user.auth_provider.name} is not supported; use an exec plugin")
    if user.auth_provider and user.exec:
        raise unusable("the user has both an auth-provider and an exec plugin")
    has_token = user.token or user.token_file or user.username
    if user.auth_provider and not has_token:
        return lambda: _oidc_credential(reread_user())
    if user.exec and not (has_token or user.client_certificate or user.client_certificate_data):
        return partial(run_exec_plugin, user.exec, cluster)
    return partial(read_credential, user)


def _oidc_credential(user: UserEntry) -> ClusterCredential:
    """The id-token that kubectl has stored. Refreshing it here could use up the refresh token that kubectl holds."""
    token = user.auth_provider.config.get("id-token", "") if user.auth_provider else ""
    try:
        expires = float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError):
        expires = 0
    if expires <= time.time():
        raise CredentialError(
            "The auth-provider oidc has no valid id-token, and only kubectl can renew it. Run: kubectl auth whoami"
        )
    return replace(read_credential(user), authorization=bearer(token, "the auth-provider oidc"), expires=expires)


def _impersonation(user: UserEntry) -> tuple[tuple[str, str], ...]:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    headers = [(name, value) for name, value in headers if value]
    if headers and not user.as_user:
        raise unusable("as-uid, as-groups and as-user-extra need a user name in `as`")
    if not all(value.isprintable() for _, value in headers):
        raise unusable("`as` or one of the as- fields has a control character")
    return tuple(headers)


@lru_cache(maxsize=8)
def _tls_context(ca: bytes, insecure: bool, client_certificate: bytes) -> ssl.SSLContext:
    # Since Python 3.13, create_default_context() refuses the CAs of older EKS and MicroK8s clusters. Go accepts them.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif ca:
        context.load_verify_locations(cadata=ca.decode("ascii", "ignore"))
    else:
        context.load_default_certs()
    if client_certificate:
        with tempfile.NamedTemporaryFile() as file:  # ssl loads a key only from a file
            file.write(client_certificate)
            file.flush()
            context.load_cert_chain(file.name, password="")
    return context
