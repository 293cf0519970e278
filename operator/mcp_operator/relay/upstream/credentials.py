"""What all HTTP sessions with one server share about authentication. It outlives connections."""

from collections.abc import Callable

from mcp_operator.contract.config import HttpTarget, Upstream
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.transports.auth import auth_for
from mcp_operator.relay.transports.challenges import Challenges
from mcp_operator.relay.transports.http_client import HttpClient
from mcp_operator.relay.upstream.login import LoginAuth
from mcp_operator.relay.upstream.runtime import RelayRuntime


class ServerCredentials:
    def __init__(
        self, key: str, upstream: Upstream, runtime: RelayRuntime, redact: Redactor, on_change: Callable[[], None]
    ) -> None:
        """`on_change` is called when the server's report has something new to say."""
        target = upstream.target
        assert isinstance(target, HttpTarget)
        self._target, self._pool, self._redact = target, runtime.http_pool, redact
        self.challenges = Challenges(key.rpartition("/")[2], target, on_change)
        self._auth = auth_for(target, runtime.http_pool, redact)
        if target.login and upstream.access_token:
            self._auth = runtime.logins.auth(key, target.login.id, upstream.access_token)
            self._auth.on_wanted = on_change

    @property
    def wanted_serial(self) -> int:
        return self._auth.wanted_serial if isinstance(self._auth, LoginAuth) else 0

    def update(self, upstream: Upstream) -> None:
        if upstream.access_token and isinstance(self._auth, LoginAuth):
            self._auth.accept(upstream.access_token)

    def new_client(self) -> HttpClient:
        """Raises UpstreamError."""
        return HttpClient(self._target, self._pool, self._redact, self._auth, self.challenges)
