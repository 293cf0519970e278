"""From a spec with references to the values that a relay needs. No message here ever quotes a value."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from mcp_operator.api.credentials import literal_credentials
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import (
    AccessToken,
    BridgeTarget,
    HttpTarget,
    LoginConfig,
    OAuthConfig,
    StdioTarget,
    ToolPolicy,
    Upstream,
)
from mcp_operator.contract.login import LoginSpec
from mcp_operator.controller.login.binding import usable_login
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.kube.spec_values import SpecValues, read_certificates, unresolved


@dataclass(frozen=True, repr=False)
class ResolvedServer:
    """An McpServer with its references replaced by their values, which include secrets."""

    server: McpServer
    args: tuple[str, ...]
    env: dict[str, str]  # with envFrom under it
    url: str
    headers: dict[str, str]
    oauth: OAuthConfig | None
    tls_ca: str
    secrets: tuple[str, ...]
    tools: ToolPolicy = field(default_factory=ToolPolicy)
    restart: str = ""
    login: LoginConfig | None = None
    access_token: AccessToken | None = None
    share: HttpTarget | None = None  # what its serverRef leads to
    running: bool | None = True  # false while it is idle. None leaves its pod as it is, there or not

    def stdio_target(self) -> StdioTarget:
        spec = self.server.spec
        return StdioTarget(kind="stdio", command=spec.command, args=self.args, env=self.env, cwd=spec.cwd)

    def http_target(self, hosted_at: str = "") -> HttpTarget:
        spec = self.server.spec
        return self.share or HttpTarget(
            kind="sse" if spec.transport == "sse" else "streamable-http",
            url=hosted_at or self.url,
            headers=self.headers,
            oauth=self.oauth,
            login=self.login,
            tls_insecure=spec.tls_insecure,
            tls_ca=self.tls_ca,
            tls_ca_file=spec.tls_ca_file,
            direct=bool(hosted_at),
        )

    def upstream(self, target: StdioTarget | HttpTarget | BridgeTarget) -> Upstream:
        spec = self.server.spec
        return Upstream(
            target=target,
            tool_call_timeout_ms=spec.tool_call_timeout_ms,
            startup_timeout_ms=spec.effective_startup_timeout_ms,
            fail_on_startup_error=spec.fail_on_startup_error,
            reconnect_enabled=spec.reconnect_enabled,
            reconnect_max_attempts=spec.reconnect_max_attempts,
            sessions=spec.declared_sessions,
            max_sessions=spec.max_sessions,
            protocol_version=spec.protocol_version or "",
            tools=self.tools,
            watch_tools=spec.tools.policy != "Accept",
            access_token=self.access_token,
            secrets=self.secrets,
            restart=self.restart,
        )


async def resolve(server: McpServer, objects: NamespacedObjects, environment: Mapping[str, str]) -> ResolvedServer:
    spec = server.spec
    values = SpecValues(objects, environment)
    await values.add_sources(spec)
    texts = {where: await values.fill(template, where) for where, template in spec.templates()}
    _check_usable(texts)
    oauth = login = None
    if spec.oauth and spec.uses_login:
        login = await usable_login(server, LoginSpec.of(spec.oauth, texts), objects)
    elif spec.oauth:
        oauth = OAuthConfig(
            token_url=texts["oauth.tokenUrl"],
            client_id=texts["oauth.clientId"],
            client_secret=texts["oauth.clientSecret"],
            scopes=spec.oauth.scopes,
            resource=spec.oauth.resource,
            audience=spec.oauth.audience,
        )
    return ResolvedServer(
        server=server,
        args=tuple(texts[f"args[{position}]"] for position in range(len(spec.args))),
        env=values.variables | {name: texts[f"env.{name}"] for name in spec.env},
        url=texts["url"],
        headers={name: texts[f"headers.{name}"].strip() for name in spec.headers},
        oauth=oauth,
        login=LoginConfig(id=login.id, client_secret=texts["oauth.clientSecret"]) if login else None,
        access_token=login.access_token if login else None,
        tls_ca=await read_certificates(spec.tls_ca, objects) if spec.tls_ca else "",
        secrets=tuple(sorted({*values.secrets, *literal_credentials(spec).values()} - {""})),
    )


def _check_usable(texts: dict[str, str]) -> None:
    for where, text in texts.items():
        if where.startswith("headers.") and re.search(r"[\r\n]", text.strip()):
            raise unresolved(where, "its value has several lines, which a header can't hold", "Store it as one line")
        if where in ("url", "oauth.tokenUrl") and text and not re.match(r"(?i)https?://[^/\s]", text):
            raise unresolved(where, "its value doesn't start with http:// or https://", "Store a whole URL")
