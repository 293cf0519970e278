"""One use of a login's refresh token at its provider."""

import asyncio
import time

from pydantic import BaseModel, Field, ValidationError

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import AccessToken, HttpTarget
from mcp_operator.contract.login import Login
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.transports.auth import TokenEndpoint, TokenResponse
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.transports.diagnosis import NETWORK_ERRORS
from mcp_operator.relay.transports.http_pool import HttpPool, parse_url

_TIMEOUT_SECONDS = 60  # long, because an answer that is given up on takes the next refresh token with it
_PASSING_ERRORS = ("temporarily_unavailable", "server_error", "slow_down")


class _ErrorResponse(BaseModel):
    error: str = Field(pattern=r"^[a-z]+(_[a-z]+)+$", max_length=64)  # OAuth's codes, and not a proxy's "Forbidden"


async def refresh(login: Login, pool: HttpPool) -> Login:
    """The login with its next tokens, or with why it has ended. Raises UpstreamError if a retry may succeed."""
    client, began = login.client, time.time()
    url = parse_url(client.token_url, "The login's token endpoint")
    tls = client.model_dump(include={"tls_insecure", "tls_ca", "tls_ca_file"})
    endpoint = TokenEndpoint(HttpTarget(kind="streamable-http", url=client.token_url, **tls), pool)
    form = {"grant_type": "refresh_token", "refresh_token": login.refresh_token, "resource": login.resource}
    form |= {"audience": login.spec.audience} if login.spec.audience else {}
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            status, body = await endpoint.post_once(url, form, client.id, client.secret, client.auth_method)
    except NETWORK_ERRORS as error:
        raise UpstreamError(Reason.UNREACHABLE, f"{url.origin()} can't be reached ({type(error).__name__}).") from None
    try:
        tokens = TokenResponse.model_validate_json(body)
    except ValidationError:
        code = Redactor((login.refresh_token, client.secret))(_error_code(body))
        if code == "invalid_client" and login.spec.client_id:
            problem = f"{url.origin()} refuses the client. Check spec.oauth.clientSecret."
            raise UpstreamError(Reason.UNAUTHORIZED, problem) from None
        if not code or code in _PASSING_ERRORS or status not in (200, 400, 401, 403):
            raise UpstreamError(Reason.UNREACHABLE, f"{url.origin()} answered HTTP {status}.") from None
        return login.model_copy(update={"refresher": "", "ended": f"{url.origin()} has ended the login ({code})."})
    access_token = AccessToken(
        value=tokens.access_token,
        serial=login.access_token.serial + 1,
        issued_at=began,
        expires_at=began + max(1, tokens.expires_in) if tokens.expires_in else None,
    )
    refresh_token = tokens.refresh_token or login.refresh_token
    return login.model_copy(update={"refresher": "", "access_token": access_token, "refresh_token": refresh_token})


def _error_code(body: bytes) -> str:
    try:
        return _ErrorResponse.model_validate_json(body).error
    except ValidationError:
        return ""
