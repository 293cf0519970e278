"""How a consumer's gateway reaches a server that another namespace shares.

Each shared server has a key, which stays in its own namespace. A consumer's token is its namespace and a signature of
that name. The owner's gateway therefore needs no list of consumers, and a token opens only what `share` grants its
namespace at that moment.
"""

import hmac

SHARES_PATH = "/shares/"  # under a gateway's URL, and followed by the serverName


def share_token(key: str, namespace: str) -> str:
    return f"{namespace}.{hmac.digest(key.encode(), namespace.encode(), 'sha256').hex()}"


def namespace_of(token: str, key: str) -> str:
    """The namespace that the token was made for with this key, or an empty string."""
    namespace = token.partition(".")[0]
    return namespace if key and token.isascii() and hmac.compare_digest(token, share_token(key, namespace)) else ""
