"""Whether a stored login may be used for a server as its spec is now."""

from pydantic.alias_generators import to_camel

from mcp_operator.api import names
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.server import McpServer
from mcp_operator.contract.login import Login, LoginSpec, login_advice
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.kube.login_secret import read_login
from mcp_operator.kube.reference_cache import NamespacedObjects


async def usable_login(server: McpServer, spec: LoginSpec, objects: NamespacedObjects) -> Login:
    """Raises ReasonedError. The gateway then doesn't get the server, so nothing is retried."""
    secret = await objects.get(SECRETS, name := names.login_secret(server.name))
    login = read_login(secret)
    if not login:
        cause = f"The Secret {name} holds no login." if secret else "Nobody has signed in to this server."
    elif changed := [field for field, value in spec if getattr(login.spec, field) != value]:
        paths = ("spec.url" if field == "url" else f"spec.oauth.{to_camel(field)}" for field in changed)
        cause = f"The login was made for another {' and '.join(paths)}, so it isn't used."
    elif login.ended:
        cause = login.ended
    else:
        return login
    raise ReasonedError(Reason.LOGIN_REQUIRED, f"{cause} {login_advice(server.name, '-n', server.namespace)}")
