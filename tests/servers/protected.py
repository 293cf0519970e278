"""The official SDK's server behind its OAuth middleware: python protected.py PORT ISSUER.

Every request needs the scope `read`, and the tool `edit` also `write`.
With `?lazy` in the URL, only calls are challenged.
"""

import json
import sys

import jwt
import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from starlette.requests import Request
from starlette.responses import Response

PORT, ISSUER = int(sys.argv[1]), sys.argv[2]
URL = f"http://127.0.0.1:{PORT}/mcp"
KEYS = jwt.PyJWKClient(f"{ISSUER}/jwks")
refused = set()


class Verifier:
    async def verify_token(self, token):
        try:
            claims = {"sub": "guest", "scope": "read"} if token == "guest" else decode(token)
        except jwt.InvalidTokenError:
            return None
        found = AccessToken(token=token, client_id=claims["sub"], scopes=claims.get("scope", "").split(), resource=URL)
        return None if token in refused else found


def decode(token):
    return jwt.decode(token, KEYS.get_signing_key_from_jwt(token), ["RS256"], audience=URL, issuer=ISSUER)


auth = AuthSettings(issuer_url=ISSUER, resource_server_url=URL, required_scopes=["read"])
server = MCPServer("protected", token_verifier=Verifier(), auth=auth)


@server.tool()
def whoami() -> str:
    return get_access_token().client_id


@server.tool()
def edit() -> str:
    return "edited"


@server.tool()
def refuse_this_token() -> str:
    refused.add(get_access_token().token)
    return "refused"


inner = server.streamable_http_app(stateless_http=True, json_response=True)


async def app(scope, receive, send):
    if scope["type"] != "http" or scope["method"] != "POST":
        return await inner(scope, receive, send)
    request = Request(scope, receive)
    body = await request.body()
    message, token = json.loads(body), request.headers.get("Authorization", "").removeprefix("Bearer ")
    if "lazy" in request.query_params and not token and message.get("method") != "tools/call":
        scope["headers"].append((b"authorization", b"Bearer guest"))
    access = token and message.get("params", {}).get("name") == "edit" and await Verifier().verify_token(token)
    if access and "write" not in access.scopes:
        challenge = 'Bearer error="insufficient_scope", scope="write $(reboot)"'
        return await Response(status_code=403, headers={"WWW-Authenticate": challenge})(scope, receive, send)
    unread = [{"type": "http.request", "body": body}]

    async def replay():
        return unread.pop() if unread else await receive()

    return await inner(scope, replay, send)


uvicorn.run(app, host="127.0.0.1", port=PORT, log_level="warning")
