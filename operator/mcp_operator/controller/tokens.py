"""The Secret `<profile>-mcp-env`: the gateway's token, and the credentials of `runIn: Agent` rows."""

import json
import secrets
import time
from contextlib import suppress

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.conditions import ReasonedError
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.secret_usage import credentials_of
from mcp_operator.contract.config import Token
from mcp_operator.controller.heal.receipts import has_receipt, with_receipt
from mcp_operator.controller.ownership import annotations_of, is_own, owned_by
from mcp_operator.controller.resolve import read_credential
from mcp_operator.controller.state import LoadedLayer
from mcp_operator.kube.data import encode_data, secret_data
from mcp_operator.kube.events import EventRecorder
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.plan.namespace import ProfilePlan
from mcp_operator.plan.rows import CREDENTIAL_PREFIX, credential_variable
from mcp_operator.render.handwritten import override_credentials

RETIRED_KEY = "retired.json"
_RETIRED = TypeAdapter(dict[str, FiniteFloat])  # each token's expiry


async def provide_tokens(profile: McpProfile, objects: NamespacedObjects, events: EventRecorder) -> tuple[Token, ...]:
    """The tokens that open the profile's gateway, the current one first. A user may have provided that one."""
    found = await objects.get(SECRETS, names.env_secret(profile.name))
    token = _token_in(found) or _new_token()
    data = secret_data(found) if _token_in(found) else secret_data(found) | {names.TOKEN_VARIABLE: token.encode()}
    await _save_env(profile, found, data, objects)
    secret = await objects.get(SECRETS, names.retired_tokens_secret(profile.name))
    retired = _retired(secret)
    if secret and retired is None:
        message = (
            f"The Secret {secret['metadata']['name']} is damaged, so only the current token opens the gateway. "
            "Delete that Secret, and restart any agent that still has an earlier token."
        )
        await events.warning(profile, "RetiredTokensIgnored", message, occasion=secret["metadata"]["resourceVersion"])
    earlier = (Token(value=old, expires_at=end) for old, end in (retired or {}).items() if old and old != token)
    return Token(value=token), *earlier


async def share_credentials(
    profile: McpProfile, plan: ProfilePlan, hand_written: LoadedLayer, objects: NamespacedObjects
) -> None:
    """Copies the credentials that the files refer to. A missing value is reported by its server."""
    found = await objects.get(SECRETS, names.env_secret(profile.name))
    data = secret_data(found)
    if not hand_written.fault:  # otherwise the files stay as they are, and need the credentials that they had
        data = {key: value for key, value in data.items() if not key.startswith(CREDENTIAL_PREFIX)}
    in_agent = [server.spec for server in plan.members if server.spec.in_agent and server.spec.enabled]
    overridden = override_credentials(hand_written.layer, profile.spec.overrides)
    for credential in overridden.union(*map(credentials_of, in_agent)):
        data.pop(credential_variable(credential), None)
        with suppress(ReasonedError):
            data[credential_variable(credential)] = (await read_credential(credential, objects, "")).encode()
    await _save_env(profile, found, data, objects)


async def rotate_token(profile: McpProfile, receipt: str, objects: NamespacedObjects) -> str:
    """The old token is retired before it is replaced, so that a crash in between locks no agent out."""
    found = await objects.get(SECRETS, names.env_secret(profile.name))
    if not has_receipt(found, receipt):
        name = names.retired_tokens_secret(profile.name)
        earlier = await objects.get(SECRETS, name)
        deadline = time.time() + profile.spec.gateway.token_grace_seconds
        ends = (_retired(earlier) or {}) | {_token_in(found): deadline}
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


def _retired(secret: Body | None) -> dict[str, float] | None:
    """None if the Secret is damaged."""
    try:
        return _RETIRED.validate_json(secret_data(secret).get(RETIRED_KEY, b"{}"))
    except ValidationError:
        return None


def _new_token() -> str:
    return secrets.token_hex(32)
