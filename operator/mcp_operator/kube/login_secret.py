"""The Secret that holds a server's login.

It has no owner reference, so that deleting and re-applying the McpServer keeps the login.
"""

from pydantic import ValidationError

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.contract.login import Login
from mcp_operator.kube.data import encode_data, secret_data

LOGIN_SECRET_TYPE = f"{names.GROUP}/login"
_KEY = "login.json"


def read_login(secret: Body | None) -> Login | None:
    """None also for a Secret that is someone else's, or that can't be read."""
    if not secret or secret.get("type") != LOGIN_SECRET_TYPE:
        return None
    try:
        return Login.model_validate_json(secret_data(secret).get(_KEY, b""))
    except ValidationError:
        return None


def login_secret(server: str, login: Login) -> Body:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "type": LOGIN_SECRET_TYPE,
        "metadata": {"name": names.login_secret(server)},
        "data": encode_data({_KEY: login.model_dump_json(exclude_defaults=True).encode()}),
    }
