"""Turns what goes wrong over HTTP into a reason, and a sentence that names the field to change."""

import errno
import os
import ssl

import aiohttp

from mcp_operator.api.conditions import Reason
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.transports.base import UpstreamError, UpstreamRefusal

NETWORK_ERRORS = (aiohttp.ClientError, OSError, ValueError)

# OpenSSL's X509_V_ERR_* codes.
_OUT_OF_DATE = (9, 10)
_WRONG_NAME = (62, 64)


def network_failure(error: Exception, origin: str, field: str, redact: Redactor) -> UpstreamError:
    detail = redact.brief(f"{type(error).__name__}: {error}")
    reason = Reason.UNREACHABLE
    match error:
        case aiohttp.ClientConnectorCertificateError(certificate_error=ssl.SSLCertVerificationError() as fault):
            reason, text = Reason.TLS_ERROR, _certificate_advice(fault, origin, field, redact)
        case aiohttp.ClientSSLError() | ssl.SSLError():
            reason = Reason.TLS_ERROR
            text = f"The TLS handshake with {origin} failed. If it serves plain HTTP, use http:// in {field}."
        case aiohttp.ClientProxyConnectionError():
            text = f"The proxy for {origin} can't be reached. Check HTTPS_PROXY, or add the host to NO_PROXY."
        case aiohttp.ClientHttpProxyError(status=status):
            detail = f"HTTP {status} from the proxy"  # the error's own text holds the proxy's password
            text = f"The proxy refused {origin} with HTTP {status}. Check HTTPS_PROXY, or add the host to NO_PROXY."
        case aiohttp.ClientConnectorDNSError():
            text = f"The host name of {origin} does not resolve. Check {field}."
        case OSError(errno=errno.ECONNREFUSED):
            detail = os.strerror(errno.ECONNREFUSED)
            text = f"{origin} refused the connection. Check that the server is running, and the port in {field}."
        case TimeoutError():
            detail = "Timed out"
            text = f"{origin} did not answer in time. Check {field}, and that no firewall drops the traffic."
        case aiohttp.ClientResponseError():
            reason = Reason.PROTOCOL_ERROR
            detail = "The reply is not HTTP"  # the error's own text quotes a piece of it, which may be half a secret
            text = f"{origin} did not answer in HTTP. Check the scheme and the port in {field}."
        case ValueError():
            reason, detail = Reason.INVALID_INPUT, type(error).__name__
            text = f"No valid HTTP request can be made from {field} and spec.headers. Look for a line break in a value."
        case _:
            text = f"The connection to {origin} failed or was cut. Check that the server is running, and {field}."
    return UpstreamError(reason, text, detail)


def _certificate_advice(fault: ssl.SSLCertVerificationError, origin: str, field: str, redact: Redactor) -> str:
    if fault.verify_code in _OUT_OF_DATE:
        advice = "Renew it"
    elif fault.verify_code in _WRONG_NAME:
        advice = f"Use a name that it is valid for in {field}"
    else:
        advice = "Set spec.tlsCa to the CA that signed it"
    problem = redact.brief(fault.verify_message).rstrip(".")
    return f"The certificate of {origin} was rejected: {problem}. {advice}, or set spec.tlsInsecure to skip the check."


def explain_status(status: int) -> tuple[Reason, str]:
    if status in (401, 403):
        reason, advice = Reason.UNAUTHORIZED, "Check the credentials in spec.headers or spec.oauth."
    elif status in (404, 405):
        reason = Reason.PROTOCOL_ERROR
        advice = "Check the path in spec.url, and spec.transport: an old server needs sse, others streamable-http."
    elif status == 413:
        reason, advice = Reason.PROTOCOL_ERROR, "The request is larger than it accepts."
    elif status == 429:
        reason, advice = Reason.UNREACHABLE, "The server at spec.url, or a proxy before it, is limiting requests."
    elif status >= 500 or status in (407, 408):
        reason, advice = Reason.UNREACHABLE, "The server at spec.url, or a proxy before it, is down or overloaded."
    else:
        reason, advice = Reason.PROTOCOL_ERROR, "Check that spec.url is an MCP endpoint."
    return reason, advice


def not_mcp(origin: str, what: str) -> UpstreamRefusal:
    return UpstreamRefusal(
        Reason.PROTOCOL_ERROR,
        f"{origin} did not answer as an MCP server does. Check the path in spec.url, and spec.transport.",
        what,
    )
