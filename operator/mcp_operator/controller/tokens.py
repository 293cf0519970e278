"""The Secret `<profile>-mcp-env`: the gateway's token, and the credentials of `runIn: Agent` rows."""

import json
import secrets
import time
from contextlib import suppress

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.conditions import ReasonedError
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.secret_usage import credentials_of
from mcp_operator.contract.config import Token
from mcp_operator.controller.heal.receipts import has_receipt, with_receipt
from mcp_operator.controller.ownership import annotations_of, is_own, owned_by
from mcp_operator.controller.resolve import read_credential
from mcp_operator.kube.data import encode_data, secret_data
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.plan.namespace import ProfilePlan
from mcp_operator.plan.rows import CREDENTIAL_PREFIX, credential_variable
from mcp_operator.render.handwritten import Layer, override_credentials

RETIRED_KEY = "retired.json"


async def provide_tokens(profile: McpProfile, objects: NamespacedObjects) -> tuple[Token, ...]:
    """The tokens that open the profile's gateway, the current one first. A user may have provided that one."""
    found = await objects.get(SECRETS, names.env_secret(profile.name))
    token = _token_in(found) or _new_token()
    data = secret_data(found) if _token_in(found) else secret_data(found) | {names.TOKEN_VARIABLE: token.encode()}
    await _save_env(profile, found, data, objects)
    retired = _retired(await objects.get(SECRETS, names.retired_tokens_secret(profile.name)))
    return Token(value=token), *(Token(value=old, expires_at=end) for old, end in retired.items() if old != token)


async def share_credentials(profile: McpProfile, plan: ProfilePlan, layer: Layer, objects: NamespacedObjects) -> bytes:
    """Returns what agents now get from the Secret, to tell a change by. A missing value is its server's to report."""
    found = await objects.get(SECRETS, names.env_secret(profile.name))
    data = {key: value for key, value in secret_data(found).items() if not key.startswith(CREDENTIAL_PREFIX)}
    in_agent = [server.spec for server in plan.members if server.spec.in_agent and server.spec.enabled]
    for credential in override_credentials(layer, profile.spec.overrides).union(*map(credentials_of, in_agent)):
        with suppress(ReasonedError):
            data[credential_variable(credential)] = (await read_credential(credential, objects, "")).encode()
    await _save_env(profile, found, data, objects)
    return json.dumps(encode_data(data), sort_keys=True).encode()


async def rotate_token(profile: McpProfile, receipt: str, objects: NamespacedObjects) -> str:
    """The old token is retired before it is replaced, so that a crash in between locks no agent out."""
    found = await objects.get(SECRETS, names.env_secret(profile.name))
    if not has_receipt(found, receipt):
        name = names.retired_tokens_secret(profile.name)
        earlier = await objects.get(SECRETS, name)
        deadline = time.time() + profile.spec.gateway.token_grace_seconds
        ends = _retired(earlier) | {_token_in(found): deadline}
        retired = {token: min(end, deadline) for token, end in ends.items() if token and end > time.time()}
        data = encode_data({RETIRED_KEY: json.dumps(retired).encode()})
        await objects.save(SECRETS, earlier, {"metadata": owned_by(profile, name, "tokens", earlier), "data": data})
        await _save_env(
            profile, found, secret_data(found) | {names.TOKEN_VARIABLE: _new_token().encode()}, objects, receipt
        )
    return f"The gateway has a new token. The old one works for {profile.spec.gateway.token_grace_period} more."


async def _save_env(
    profile: McpProfile, found: Body | None, data: dict[str, bytes], objects: NamespacedObjects, receipt: str = ""
) -> None:
    """A Secret that someone else made stays theirs: it gets no label and no owner."""
    metadata = {} if found and not is_own(found) else owned_by(profile, names.env_secret(profile.name), "env", found)
    metadata["annotations"] = with_receipt(annotations_of(found), receipt)
    await objects.save(SECRETS, found, {"metadata": metadata, "data": encode_data(data)})


def _token_in(secret: Body | None) -> str:
    return secret_data(secret).get(names.TOKEN_VARIABLE, b"").decode(errors="replace").strip()


def _retired(secret: Body | None) -> dict[str, float]:
    ends: dict[str, float] = json.loads(secret_data(secret).get(RETIRED_KEY, b"{}"))
    return ends


def _new_token() -> str:
    return secrets.token_hex(32)
