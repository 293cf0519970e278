"""Which fields of an McpServer go together. A test holds the CEL and the Python of each rule to the same verdicts."""

import re

from mcp_operator.api.base import Rule, given

ENV_NAME = r"^[^=\x00]+$"
HEADER_NAME = r"^[-!#$%&*+.^_`|~0-9A-Za-z]+$"
URL_START = r"^((?i:https?)://[^/\s]|cred:|env:|\$\{cred:|\$\{env:)"
HEADER_VALUE = r"^[^\r\n\x00]*[\r\n]*$"

_STDIO = f"(({given('command')} || {given('image')}) && !has(self.port))"
_LOGIN = "(has(self.oauth) && has(self.oauth.flow) && self.oauth.flow == 'Login')"
_IN_AGENT = "(has(self.runIn) && self.runIn == 'Agent')"
_TLS = ("tlsInsecure", "tlsCaFile", "tlsCa")

# CEL for "this is set", where that is more than `given`.
_IS_SET = {
    "port": "has(self.port)",
    "serverRef": given("serverRef.name"),
    "oauth": f"({given('oauth.tokenUrl')} || {_LOGIN})",
    "tlsInsecure": "(has(self.tlsInsecure) && self.tlsInsecure)",
    "tlsCa": f"({given('tlsCa.configMapKeyRef.name')} || {given('tlsCa.secretKeyRef.name')})",
    "podTemplate": "(has(self.podTemplate) && (has(self.podTemplate.metadata) || has(self.podTemplate.spec)))",
    "sessions": "(has(self.sessions) && self.sessions == 'PerClient')",
    "updateStrategy": f"({given('updateStrategy')} && self.updateStrategy != 'Auto')",
    "resources": f"({given('resources.allow')} || {given('resources.deny')})",
    "prompts": f"({given('prompts.allow')} || {given('prompts.deny')})",
    "tools": f"(has(self.tools) && ({given('tools.allow')} || {given('tools.deny')} || {given('tools.approved')}"
    f" || {given('tools.overrides')} || {given('tools.onChange')} && self.tools.onChange != 'Accept'))",
}


def _is_set(field: str) -> str:
    return _IS_SET.get(field) or given(field)


def _only_with(field: str, needed: tuple[str, ...], fix: str) -> Rule:
    return Rule(
        field,
        f"{field} needs {' or '.join(needed)}: {fix}",
        " || ".join([f"!{_is_set(field)}", *map(_is_set, needed)]),
        lambda spec: not spec.is_set(field) or any(map(spec.is_set, needed)),
    )


def _needs_gateway(field: str) -> Rule:
    return Rule(
        field,
        f"{field} can't be used with runIn: Agent, where the agent opens the server itself: remove one of the two",
        f"!({_IN_AGENT} && {_is_set(field)})",
        lambda spec: not (spec.in_agent and spec.is_set(field)),
    )


def _not_with_server_ref(field: str, why: str) -> Rule:
    return Rule(
        field,
        f"{field} can't be used with serverRef, {why}: remove one of the two",
        f"!({_is_set('serverRef')} && {given(field) if field == 'sessions' else _is_set(field)})",
        lambda spec: not (spec.server_ref and (spec.declared_sessions if field == "sessions" else spec.is_set(field))),
    )


def _key_names(field: str, pattern: str, what: str) -> Rule:
    # DSH evaluates a map key named __jsExpr as code, even when it is quoted.
    return Rule(
        field,
        f"every key must be a legal {what} name other than __jsExpr: rename the one that isn't",
        f"!has(self.{field}) || self.{field}.all(key, key != '__jsExpr' && key.matches(r'{pattern}'))",
        lambda spec: all(key != "__jsExpr" and re.fullmatch(pattern, key) for key in getattr(spec, field)),
    )


SERVER_RULES = (
    Rule(
        "",
        "set command or image (a stdio server), url (a remote server), or image with port (an HTTP server to host)"
        ", or serverRef (a server that another namespace shares)",
        f"{given('command')} || {given('url')} || {given('image')} || {_is_set('serverRef')}",
        lambda spec: spec.command or spec.url or spec.image or spec.server_ref,
    ),
    Rule(
        "url",
        "url names a remote server, so it can't be set with command or image: remove one side",
        f"!({given('url')} && ({given('command')} || {given('image')}))",
        lambda spec: not (spec.url and (spec.command or spec.image)),
    ),
    Rule(
        "url",
        "url must start with http:// or https://, or be a reference such as cred:SECRET/KEY",
        f"!{given('url')} || self.url.matches(r'{URL_START}')",
        lambda spec: not spec.url or re.match(URL_START, spec.url),
    ),
    Rule(
        "transport",
        "transport is stdio without a url or a port, else streamable-http or sse: correct it or leave it out",
        f"!{given('transport')} || (self.transport == 'stdio') == {_STDIO}",
        lambda spec: not spec.transport or (spec.transport == "stdio") == spec.is_stdio,
    ),
    _only_with("port", ("image",), "set the image to host, or put the port in url"),
    _only_with("args", ("command", "image"), "a remote server takes none"),
    _only_with("env", ("command", "image"), "for a remote server, use headers"),
    _only_with("cwd", ("command", "image"), "a remote server has none"),
    _only_with("podTemplate", ("command", "image"), "a remote server has no pod"),
    _only_with("updateStrategy", ("command", "image"), "the operator doesn't run a remote server"),
    _only_with("idleTimeout", ("command", "image"), "the operator doesn't run a remote server"),
    _only_with("headers", ("url", "port"), "for a stdio server, use env"),
    _only_with("oauth", ("url", "port"), "for a stdio server, use env"),
    Rule(
        "oauth",
        "flow: Login is for a remote server: set url, or use client credentials",
        f"!{_LOGIN} || {given('url')}",
        lambda spec: not spec.uses_login or spec.url,
    ),
    Rule(
        "protocolVersion",
        "protocolVersion 2026-07-28 has no sse transport: choose an earlier version, or streamable-http",
        "!(has(self.transport) && self.transport == 'sse'"
        " && has(self.protocolVersion) && self.protocolVersion == '2026-07-28')",
        lambda spec: (spec.transport, spec.protocol_version) != ("sse", "2026-07-28"),
    ),
    *map(_needs_gateway, ("image", "oauth", "tlsInsecure", "tlsCaFile", "tlsCa", "envFrom", "podTemplate")),
    *map(_needs_gateway, ("sessions", "protocolVersion", "tools", "resources", "prompts")),
    *map(_needs_gateway, ("updateStrategy", "idleTimeout")),
    *map(_needs_gateway, ("serverRef", "share")),
    _not_with_server_ref("share", "as only a server's owner may share it"),
    *(
        _not_with_server_ref(field, "where the owner decides how the server is reached")
        for field in ("command", "url", "image", "transport", "sessions", "protocolVersion", "envFrom", *_TLS)
    ),
    _key_names("env", ENV_NAME, "variable"),
    _key_names("headers", HEADER_NAME, "header"),
)
