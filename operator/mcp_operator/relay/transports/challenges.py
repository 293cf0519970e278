"""What a server's WWW-Authenticate challenges ask of a person, and the command that provides it."""

import re
from collections.abc import Callable

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import HttpTarget
from mcp_operator.contract.login import login_advice

_SCOPE = re.compile(r'\bscope\s*=\s*(?:"([^"]*)"|([^\s,]*))', re.IGNORECASE)
# The server chooses them, and a person pastes them into a shell.
_PLAIN_SCOPE = re.compile(r"\w[\w:./@+-]{0,127}", re.ASCII)
_MAX_SCOPES = 16


class Challenges:
    """Explains one server's challenges. `unmet` is for its status, since a server may challenge only some calls."""

    def __init__(self, server: str, target: HttpTarget, on_change: Callable[[], None]) -> None:
        self.unmet = ""
        self._server = server
        self._target = target
        self._on_change = on_change
        self._scopes: list[str] = []

    def explain(self, status: int, challenge: str) -> tuple[Reason, str] | None:
        """None for a refusal that a login would not help with."""
        target = self._target
        if target.login and status == 403 and "insufficient_scope" in challenge:
            asked = filter(_PLAIN_SCOPE.fullmatch, " ".join(map("".join, _SCOPE.findall(challenge))).split())
            self._scopes = list(dict.fromkeys([*self._scopes, *asked]))[:_MAX_SCOPES]
            advice = login_advice(self._server, *(f"--scope {scope}" for scope in self._scopes))
            self._note(f"Some requests need more scopes than the login has. {advice}")
            return Reason.LOGIN_REQUIRED, f"It wants more scopes than the login has. {advice}"
        if status != 401 or target.oauth or target.direct:
            return None
        advice = login_advice(self._server)
        if target.login:
            return Reason.UNAUTHORIZED, f"It refuses the login's token. Check spec.oauth. {advice}"
        if "resource_metadata" not in challenge:
            return None
        check = "Check the credentials in spec.headers. " if target.headers else ""
        self._note(f"Some requests need an OAuth login. {check}{advice}")
        return Reason.UNAUTHORIZED, f"{check}It takes an OAuth login. {advice}"

    def _note(self, unmet: str) -> None:
        if unmet != self.unmet:
            self.unmet = unmet
            self._on_change()
