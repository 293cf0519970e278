"""Converts a draft to an McpServer that the API server accepts, with the Secrets and the ConfigMap that it needs."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from pydantic import ValidationError

from mcp_operator.api import names
from mcp_operator.api.base import Body, Metadata, field_errors
from mcp_operator.api.references import Credential, Variable, references
from mcp_operator.api.server import McpServer, McpServerSpec
from mcp_operator.api.server_rules import ENV_NAME, HEADER_NAME
from mcp_operator.importing.containers import unwrap_docker_run
from mcp_operator.importing.credentials import CredentialExtractor
from mcp_operator.importing.draft import PLACEHOLDER, Draft, flat, shown
from mcp_operator.importing.portability import check_portability
from mcp_operator.importing.wrappers import split_command_line, unwrap_cmd, unwrap_mcp_remote
from mcp_operator.redaction.detection import may_be_credential
from mcp_operator.render.cordis import EXPRESSION_KEY

# Gives the contents of a file that the imported one names, or raises OSError.
FileReader = Callable[[str], bytes]

_UNEXPANDED = re.compile(r"\$[A-Z_][A-Z0-9_]*|\$\{.+\}|\$\(.+\)|\{env:.+\}|%\w+%")
_CA_KEY = "ca.crt"
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class Options:
    """What the user chose for all servers of an import."""

    namespace: str = ""
    profiles: tuple[str, ...] = (names.DEFAULT_PROFILE,)
    run_in: Literal["Cluster", "Agent"] = "Cluster"
    taken_names: frozenset[str] = frozenset()  # serverNames and resource names that are in use


@dataclass(frozen=True)
class ImportedServer:
    """An McpServer with the objects that it refers to."""

    server: McpServer
    secrets: tuple[Body, ...]  # with `stringData`, and without the operator's label: they are the user's
    config_maps: tuple[Body, ...]
    notes: tuple[str, ...] = ()  # the warnings about this entry


def unwrap(draft: Draft, options: Options) -> None:
    """Reduces the draft to the server itself, without the commands that only start or reach it."""
    _drop_other_transport(draft)
    split_command_line(draft)
    unwrap_cmd(draft)
    if options.run_in == "Cluster":  # an agent that opens the server itself may well need these two
        unwrap_mcp_remote(draft)
        unwrap_docker_run(draft)
        _drop_other_transport(draft)
    if re.search(r"/sse/?(\?|$)", flat(draft.url)):
        draft.transport = draft.transport or "sse"
        if draft.transport == "streamable-http":
            draft.note("Some clients fall back to SSE. If this server speaks only that, set transport: sse.")


def convert(draft: Draft, name: str, server_name: str, options: Options, read: FileReader | None) -> ImportedServer:
    """Adds its warnings to the draft's notes."""
    extractor = CredentialExtractor(names.generated_name(name, "mcp-credentials"))
    variables, ca = names.generated_name(name, "mcp-variables"), names.generated_name(name, "mcp-ca")
    _drop_illegal_keys(draft)
    _advise(draft, server_name, options)
    certificates = _certificates(draft, read)
    from_secret = _explain_references(draft, variables, options)
    spec = _valid_spec(
        draft,
        {
            "serverName": server_name * (server_name != name),
            "profiles": list(options.profiles),
            "runIn": options.run_in,
            "transport": "sse" * (draft.transport == "sse"),
            "command": flat(draft.command),
            "args": extractor.arguments(draft.args),
            "env": extractor.pairs(draft.env),
            "envFrom": [{"secretRef": {"name": variables, "optional": True}}] * from_secret,
            "cwd": flat(draft.cwd),
            "url": extractor.value("url", draft.url),
            "headers": extractor.pairs(draft.headers),
            "oauth": _oauth(draft, name, extractor),
            "tlsCa": {"configMapKeyRef": {"name": ca, "key": _CA_KEY}} if certificates else None,
            "tlsCaFile": "" if certificates else draft.ca_file,
            **draft.settings,
        },
    )
    _warn_of_possible_credentials(draft, spec)
    _warn_of_unexpanded_variables(draft, extractor)
    annotations = {"kubernetes.io/description": draft.description[:1024]} if draft.description else {}
    server = McpServer(
        metadata=Metadata(name=name, namespace=options.namespace, annotations=annotations),
        spec=spec.model_copy(update={"enabled": draft.enabled and not draft.blocked}),
    )
    secrets = {extractor.secret: extractor.values, variables: draft.defaults if from_secret else {}}
    return ImportedServer(
        server,
        tuple(_object("Secret", secret, options, stringData=values) for secret, values in secrets.items() if values),
        (_object("ConfigMap", ca, options, data={_CA_KEY: certificates}),) if certificates else (),
    )


def _oauth(draft: Draft, name: str, extractor: CredentialExtractor) -> Body:
    oauth = dict(draft.oauth)
    if client := oauth.get("clientId"):
        oauth["clientId"] = extractor.value("client_id", client)
    if secret := oauth.get("clientSecret"):
        kept = secret if references(secret) else (extractor.keep("client_secret", flat(secret)),)
        oauth["clientSecret"] = extractor.value("client_secret", kept)
    if oauth:
        draft.note(f"Tokens aren't carried over. Once it is applied, sign in with: kubectl mcp login {name}")
    return oauth


def _drop_other_transport(draft: Draft) -> None:
    """An entry may keep settings of the other transport, which its client ignored."""
    if "port" in draft.settings or not (draft.command or draft.url):
        return
    remote = bool(draft.url) and (not draft.command or draft.transport not in ("", "stdio"))
    for field in ("command", "args", "env", "cwd") if remote else ("url", "headers", "oauth"):
        if value := getattr(draft, field):
            draft.note(f"{field} is left out: a {'remote' if remote else 'stdio'} server has no use for it.")
            setattr(draft, field, type(value)())
    if not remote:
        draft.transport = ""


def _drop_illegal_keys(draft: Draft) -> None:
    for field, values, legal in (("env", draft.env, ENV_NAME), ("headers", draft.headers, HEADER_NAME)):
        for key in [key for key in values if key == EXPRESSION_KEY or not re.fullmatch(legal, key)]:
            del values[key]
            name = shown(re.split("[=:]", key)[0])
            draft.block(f"{field}.{name} is left out, as its name isn't legal. Add it under another name.")


def _advise(draft: Draft, server_name: str, options: Options) -> None:
    if server_name != draft.name:
        draft.note(f"Its name is illegal or taken, so its tools will be mcp__{server_name}__<tool>.")
    for field, template in (("command", draft.command), ("cwd", draft.cwd)):
        if references(template):
            draft.block(f"{field} can't hold a variable. Write its value there.")
    if options.run_in == "Agent":
        return
    if any(Variable(names.TOKEN_VARIABLE) in value for value in draft.headers.values()):
        draft.note("It points at one of the operator's gateways. Don't apply it over the McpServer behind that.")
    else:
        check_portability(draft)


def _explain_references(draft: Draft, secret: str, options: Options) -> bool:
    """Tells the user which values to supply. Returns whether the variables come from that Secret."""
    client = [draft.oauth.get(field, ()) for field in ("clientId", "clientSecret")]
    used = set(chain(*map(references, [*draft.args, *draft.env.values(), draft.url, *draft.headers.values(), *client])))
    for credential in sorted(each for each in used if isinstance(each, Credential)):
        draft.note(f"It needs the key {credential.key} in the Secret {credential.secret}. Add that key.")
    variables = sorted(each.name for each in used if isinstance(each, Variable))
    if options.run_in == "Agent":
        for name in sorted(draft.defaults):
            draft.note(f"The default of {name} is left out. Set {name} in the agent's environment.")
        return False
    if missing := [name for name in variables if name not in draft.defaults]:
        literals = " ".join(f"--from-literal={name}=..." for name in missing)
        create = f"kubectl create secret generic {secret} {literals}"
        where = f" -n {options.namespace}" if options.namespace else ""
        how = "add it to that Secret" if draft.defaults else create + where
        draft.note(f"It reads {', '.join(missing)} from the Secret {secret}: {how}")
    return bool(variables)


def _warn_of_possible_credentials(draft: Draft, spec: McpServerSpec) -> None:
    for where, template in spec.templates():
        if any(isinstance(part, str) and may_be_credential(part) for part in template):
            draft.note(f"{shown(where)} may hold a credential, and stays in the spec. If it does, move it to a Secret.")


def _warn_of_unexpanded_variables(draft: Draft, extractor: CredentialExtractor) -> None:
    for key, value in extractor.values.items():
        if _UNEXPANDED.fullmatch(value):
            draft.note(
                f"The key {key} of the Secret {extractor.secret} holds text that looks like a variable, "
                "in a syntax that this kind of file doesn't expand. Put the value there."
            )


def _certificates(draft: Draft, read: FileReader | None) -> str:
    """Only certificates: a PEM file may also hold a private key, which has no place in a ConfigMap."""
    if not draft.ca_file:
        return ""
    try:
        found = _CERTIFICATE.findall(read(draft.ca_file).decode(errors="replace")) if read else []
        why = "holds no PEM certificate" if read else "isn't read from pasted text"
    except (OSError, ValueError) as error:
        found, why = [], f"can't be read ({getattr(error, 'strerror', None) or 'not a legal path'})"
    if not found:
        draft.block(
            f"Its CA file {shown(draft.ca_file)} {why}. Put the CA in a ConfigMap, and set tlsCa for tlsCaFile."
        )
    return "".join(f"{line.strip()}\n" for each in found for line in each.splitlines() if line.strip())


def _valid_spec(draft: Draft, body: Body) -> McpServerSpec:
    """Leaves out each field that would be refused, until the rest applies."""
    while True:
        if not (body.get("command") or body.get("url") or body.get("image")):
            draft.block(f"It has no usable command or url. Put one in place of {PLACEHOLDER}.")
            remote = body.get("headers")
            body |= {"url": f"https://{PLACEHOLDER}.invalid"} if remote else {"command": PLACEHOLDER}
        try:
            return McpServerSpec.model_validate(body)
        except ValidationError as error:
            path, message = field_errors(error)[0]
            field = path.partition(".")[0]
            del body[field]
            draft.block(
                f"{field} is left out, as an McpServer would refuse it ({shown(path)}: {message}). Set it anew."
            )


def _object(kind: str, name: str, options: Options, **fields: object) -> Body:
    metadata = Metadata(name=name, namespace=options.namespace).to_body()
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}
