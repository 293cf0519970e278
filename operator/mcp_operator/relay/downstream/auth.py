"""Authentication: from a request's Authorization header to its caller."""

import hmac
import time
from dataclasses import dataclass

from mcp_operator.contract.config import ProfileConfig


@dataclass(frozen=True, slots=True)
class Caller:
    """Who sent a request. Equal callers are the same party, also after a token is rotated."""

    profile: str
    agent: str = ""  # empty for whoever holds the profile's shared token


class Authenticator:
    """Tells the callers of one profile from their credentials."""

    def __init__(self, config: ProfileConfig) -> None:
        self._tokens = config.tokens
        self._shared = Caller(config.name)

    def authenticate(self, authorization: str) -> Caller | None:
        for token in self._tokens:
            expired = token.expires_at is not None and token.expires_at <= time.time()
            if bearer_matches(authorization, token.value) and not expired:
                return self._shared
        return None


def bearer_matches(authorization: str, token: str) -> bool:
    scheme, _, given = authorization.partition(" ")
    same = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
    return same and bool(token) and scheme.lower() == "bearer"
