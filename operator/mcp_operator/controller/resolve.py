"""From a spec with references to the values that a relay needs. No message here ever quotes a value."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.credentials import literal_credentials
from mcp_operator.api.references import Credential, Template, Variable
from mcp_operator.api.server import EnvSource, McpServer, TlsCa
from mcp_operator.contract.config import BridgeTarget, HttpTarget, OAuthConfig, StdioTarget, ToolPolicy, Upstream
from mcp_operator.controller.ownership import is_own
from mcp_operator.kube.data import config_map_data, secret_data
from mcp_operator.kube.kinds import CONFIG_MAPS, SECRETS, Kind
from mcp_operator.kube.reference_cache import NamespacedObjects


@dataclass(frozen=True, repr=False)
class ResolvedServer:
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

    def stdio_target(self) -> StdioTarget:
        spec = self.server.spec
        return StdioTarget(kind="stdio", command=spec.command, args=self.args, env=self.env, cwd=spec.cwd)

    def http_target(self, hosted_at: str = "") -> HttpTarget:
        spec = self.server.spec
        return HttpTarget(
            kind="sse" if spec.transport == "sse" else "streamable-http",
            url=hosted_at or self.url,
            headers=self.headers,
            oauth=self.oauth,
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
            secrets=self.secrets,
            restart=self.restart,
        )


async def resolve(server: McpServer, objects: NamespacedObjects, environment: Mapping[str, str]) -> ResolvedServer:
    spec = server.spec
    values = _Values(objects, environment)
    for position, source in enumerate(spec.env_from):
        await values.add_source(source, f"envFrom[{position}]", passed_on=not spec.url)
    texts = {where: await values.fill(template, where) for where, template in spec.templates()}
    _check_usable(texts)
    oauth = None
    if spec.oauth:
        oauth = OAuthConfig(
            token_url=texts["oauth.tokenUrl"],
            client_id=texts["oauth.clientId"],
            client_secret=texts["oauth.clientSecret"],
            scopes=spec.oauth.scopes,
        )
    return ResolvedServer(
        server=server,
        args=tuple(texts[f"args[{position}]"] for position in range(len(spec.args))),
        env=values.variables | {name: texts[f"env.{name}"] for name in spec.env},
        url=texts["url"],
        headers={name: texts[f"headers.{name}"].strip() for name in spec.headers},
        oauth=oauth,
        tls_ca=await _certificates(spec.tls_ca, objects) if spec.tls_ca else "",
        secrets=tuple(sorted({*values.secrets, *literal_credentials(spec).values()} - {""})),
    )


async def read_credential(credential: Credential, objects: NamespacedObjects, where: str) -> str:
    text = await _read_key(objects, SECRETS, credential.secret, credential.key, f"{where} ({credential})")
    line = text.rstrip("\r\n")  # `echo` put it there; text of several lines, such as a PEM key, needs its last one
    return text if "\n" in line else line


class _Values:
    """Fills templates, and remembers which of the values were secret."""

    def __init__(self, objects: NamespacedObjects, environment: Mapping[str, str]) -> None:
        self.variables: dict[str, str] = {}
        self.secrets: set[str] = set()
        self._public: set[str] = set()
        self._objects = objects
        self._environment = environment

    async def add_source(self, source: EnvSource, where: str, *, passed_on: bool) -> None:
        reference = source.secret_ref or source.config_map_ref
        assert reference
        kind = SECRETS if source.secret_ref else CONFIG_MAPS
        if reference.optional and not await self._objects.get(kind, reference.name):
            return
        for key, value in (await _read(self._objects, kind, reference.name, where)).items():
            text = self.variables[source.prefix + key] = _text(value, kind, reference.name, key, where)
            if kind == CONFIG_MAPS:
                self._public.add(text)
            elif passed_on:
                self.secrets.add(text.strip())

    async def fill(self, template: Template, where: str) -> str:
        return "".join([part if isinstance(part, str) else await self._value(part, where) for part in template])

    async def _value(self, reference: Credential | Variable, where: str) -> str:
        if isinstance(reference, Credential):
            value = await read_credential(reference, self._objects, where)
        elif reference.name in self.variables or reference.name in self._environment:
            value = self.variables.get(reference.name, self._environment.get(reference.name, ""))
        else:
            raise _unresolved(f"{where} ({reference})", f"{reference.name} isn't set", "Add it through spec.envFrom")
        if value not in self._public:
            self.secrets.add(value.strip())
        return value if where.startswith(("env", "args")) else value.strip()


async def _certificates(ca: TlsCa, objects: NamespacedObjects) -> str:
    reference = ca.secret_key_ref or ca.config_map_key_ref
    assert reference
    return await _read_key(
        objects, SECRETS if ca.secret_key_ref else CONFIG_MAPS, reference.name, reference.key, "tlsCa"
    )


async def _read(objects: NamespacedObjects, kind: Kind, name: str, where: str) -> dict[str, bytes]:
    body = await objects.get(kind, name)
    if body is None:
        raise _unresolved(where, f"there is no {kind.name} {name} in this namespace", "Create it")
    if kind == SECRETS and is_own(body):
        raise _unresolved(where, f"the Secret {name} is the operator's own", "Refer to a Secret of yours")
    return secret_data(body) if kind == SECRETS else config_map_data(body)


async def _read_key(objects: NamespacedObjects, kind: Kind, name: str, key: str, where: str) -> str:
    data = await _read(objects, kind, name, where)
    if key not in data:
        raise _unresolved(where, f"the {kind.name} {name} has no key {key}", "Add that key")
    return _text(data[key], kind, name, key, where)


def _text(value: bytes, kind: Kind, name: str, key: str, where: str) -> str:
    try:
        if b"\0" not in value:
            return value.decode("utf-8-sig")
    except UnicodeDecodeError:
        pass
    raise _unresolved(where, f"the key {key} of the {kind.name} {name} isn't UTF-8 text", "Store it as UTF-8")


def _check_usable(texts: dict[str, str]) -> None:
    for where, text in texts.items():
        if where.startswith("headers.") and re.search(r"[\r\n]", text.strip()):
            raise _unresolved(where, "its value has several lines, which a header can't hold", "Store it as one line")
        if where in ("url", "oauth.tokenUrl") and text and not re.match(r"(?i)https?://[^/\s]", text):
            raise _unresolved(where, "its value doesn't start with http:// or https://", "Store a whole URL")


def _unresolved(where: str, fault: str, fix: str) -> ReasonedError:
    message = f"Can't resolve spec.{where}: {fault}. {fix}, and the server recovers by itself."
    return ReasonedError(Reason.UNRESOLVED_REFERENCE, message)
