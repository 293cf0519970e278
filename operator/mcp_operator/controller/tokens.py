"""The Secrets that agents load, `<profile>-mcp-env` and `<agent>-mcp-agent`, and the rotation of their tokens."""

import json
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from mcp_operator.api import names
from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Body
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.profile import Gateway, McpProfile
from mcp_operator.api.references import Credential
from mcp_operator.api.secret_usage import credentials_of
from mcp_operator.contract.config import Token
from mcp_operator.controller.heal.receipts import has_receipt, with_receipt
from mcp_operator.controller.ownership import annotations_of, owned_by
from mcp_operator.controller.state import LoadedLayer
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.data import encode_data, is_own, secret_data
from mcp_operator.kube.events import EventRecorder
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.kube.spec_values import read_credential
from mcp_operator.plan.namespace import ProfilePlan
from mcp_operator.plan.rows import CREDENTIAL_PREFIX, credential_variable
from mcp_operator.render.handwritten import override_credentials

RETIRED_KEY = "retired.json"
_RETIRED = TypeAdapter(dict[str, FiniteFloat])  # each token's expiry


TokenOwner = McpProfile | McpAgent


async def provide_shared_token(profile: McpProfile, gateway_url: str, objects: NamespacedObjects) -> None:
    """Generates one, unless the Secret has one, which may be a user's own."""
    found = await objects.get(SECRETS, _env_secret(profile))
    if not _token_in(found):  # any other write comes after the gateway's, so that its failure can't hold that up
        await _save_env(profile, found, _with_token(found) | _url(found, gateway_url), objects)


async def provide_agent_secret(
    agent: McpAgent, gateway_url: str, credentials: Iterable[Credential], objects: NamespacedObjects
) -> None:
    """In one write, so that a pod never starts with a part of it."""
    found = await objects.get(SECRETS, _env_secret(agent))
    data = _without_credentials(_with_token(found) if agent.spec.has_generated_token else secret_data(found))
    if not agent.spec.has_generated_token and found and is_own(found):
        data.pop(names.TOKEN_VARIABLE, None)
    data |= _url(found, gateway_url) | await _values(credentials, objects)
    await _save_env(agent, found, data, objects)


async def provide_usage_token(profile: McpProfile, objects: NamespacedObjects) -> str:
    """The token that shows every agent's calls. It has a Secret of its own, which no agent loads."""
    name = names.usage_secret(profile.name)
    found = await objects.get(SECRETS, name)
    if token := secret_data(found).get(names.USAGE_TOKEN_KEY, b"").decode(errors="replace").strip():
        return token
    if found and not is_own(found):
        return ""
    data = encode_data({names.USAGE_TOKEN_KEY: (token := _new_token()).encode()})
    try:
        await objects.save(SECRETS, found, {"metadata": owned_by(profile, name, "usage", found), "data": data})
    except ApiError as error:
        if error.transient and not error.namespace_terminating:
            raise
        return ""  # a full quota or a policy must not keep the gateway from its configuration
    return token


async def read_tokens(owner: TokenOwner, objects: NamespacedObjects, events: EventRecorder) -> tuple[Token, ...]:
    """The current token, and then those that were rotated out."""
    if not (token := _token_in(await objects.get(SECRETS, _env_secret(owner)))):
        return ()
    secret = await objects.get(SECRETS, _retired_secret(owner))
    retired = _retired(secret)
    if secret and retired is None:
        message = (
            f"The Secret {secret['metadata']['name']} is damaged, so only the current token opens the gateway. "
            "Delete that Secret, and restart any agent that still has an earlier token."
        )
        await events.warning(owner, "RetiredTokensIgnored", message, occasion=secret["metadata"]["resourceVersion"])
    earlier = (Token(value=old, expires_at=end) for old, end in (retired or {}).items() if old and old != token)
    return Token(value=token), *earlier


async def provide_credentials(
    profile: McpProfile, plan: ProfilePlan, hand_written: LoadedLayer, objects: NamespacedObjects
) -> None:
    """Writes the gateway's URL, and the credentials that the files refer to."""
    found = await objects.get(SECRETS, _env_secret(profile))
    data = secret_data(found)
    if not hand_written.fault:  # otherwise the files stay as they are, and need the credentials that they had
        data = _without_credentials(data)
    in_agent = [server.spec for server in plan.members if server.spec.in_agent and server.spec.enabled]
    needed = override_credentials(hand_written.layer, profile.spec.overrides).union(*map(credentials_of, in_agent))
    for credential in needed:
        data.pop(credential_variable(credential), None)
    await _save_env(
        profile, found, data | _url(found, plan.context.gateway_url) | await _values(needed, objects), objects
    )


async def rotate_token(owner: TokenOwner, grace: Gateway, receipt: str, objects: NamespacedObjects) -> str:
    """The old token is retired before it is replaced, so that a crash in between locks no agent out."""
    found = await objects.get(SECRETS, _env_secret(owner))
    if not has_receipt(found, receipt):
        name = _retired_secret(owner)
        earlier = await objects.get(SECRETS, name)
        deadline = time.time() + grace.token_grace_seconds
        ends = (_retired(earlier) or {}) | {_token_in(found): deadline}
        retired = {token: min(end, deadline) for token, end in ends.items() if token and end > time.time()}
        data = encode_data({RETIRED_KEY: json.dumps(retired).encode()})
        await objects.save(SECRETS, earlier, {"metadata": owned_by(owner, name, "tokens", earlier), "data": data})
        await _save_env(
            owner, found, secret_data(found) | {names.TOKEN_VARIABLE: _new_token().encode()}, objects, receipt
        )
    return f"{_env_secret(owner)} has a new token. The old one works for {grace.token_grace_period} more."


async def rotate_agent_token(agent: McpAgent, profile: McpProfile, receipt: str, objects: NamespacedObjects) -> str:
    """A disabled agent's old tokens get no grace period, so that enabling it again lets no leaked token back in."""
    if not agent.spec.has_generated_token:
        raise ReasonedError(Reason.INVALID_INPUT, "It has no generated token. Its JWTs expire by themselves.")
    grace = profile.spec.gateway if agent.spec.enabled else Gateway(token_grace_period="0s")
    return await rotate_token(agent, grace, receipt, objects)


def _env_secret(owner: TokenOwner) -> str:
    return names.agent_secret(owner.name) if isinstance(owner, McpAgent) else names.env_secret(owner.name)


def _retired_secret(owner: TokenOwner) -> str:
    name = names.agent_retired_tokens_secret if isinstance(owner, McpAgent) else names.retired_tokens_secret
    return name(owner.name)


async def _save_env(
    owner: TokenOwner, found: Body | None, data: dict[str, bytes], objects: NamespacedObjects, receipt: str = ""
) -> None:
    """A Secret that someone else made stays theirs: it gets no label and no owner."""
    component = "agent" if isinstance(owner, McpAgent) else "env"
    metadata = {} if found and not is_own(found) else owned_by(owner, _env_secret(owner), component, found)
    metadata["annotations"] = with_receipt(annotations_of(found), receipt)
    await objects.save(SECRETS, found, {"metadata": metadata, "data": encode_data(data)})


async def _values(credentials: Iterable[Credential], objects: NamespacedObjects) -> dict[str, bytes]:
    """By variable. A missing value is left out, and its server reports that."""
    values = {}
    for credential in credentials:
        with suppress(ReasonedError):
            values[credential_variable(credential)] = (await read_credential(credential, objects, "")).encode()
    return values


def _url(secret: Body | None, gateway_url: str) -> dict[str, bytes]:
    """Not for a user's own Secret, which may be immutable, or kept by a tool that would remove the key again."""
    return {} if secret and not is_own(secret) else {names.URL_VARIABLE: gateway_url.encode()}


def _without_credentials(data: dict[str, bytes]) -> dict[str, bytes]:
    return {key: value for key, value in data.items() if not key.startswith(CREDENTIAL_PREFIX)}


def _with_token(secret: Body | None) -> dict[str, bytes]:
    return secret_data(secret) | ({} if _token_in(secret) else {names.TOKEN_VARIABLE: _new_token().encode()})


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
