"""What the sender of a request learns when a remote server answers it with an HTTP error."""

import math

from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.transports.base import Receiver, UpstreamRefusal
from mcp_operator.relay.transports.http_client import HttpRefusal
from mcp_operator.relay.transports.server_messages import masked_error

# For the relay's own requests these decide the server's condition, whatever the body says.
_TELLING_STATUSES = (401, 403, 407, 408, 429, 502, 503, 504)


def report_refusal(receiver: Receiver, request_id: int, refusal: HttpRefusal, redact: Redactor, of_agent: bool) -> None:
    """An agent gets the server's JSON-RPC error under any status, as it would directly."""
    reply, status = refusal.reply, refusal.status
    is_wrong_path = status in (404, 405) and refusal.preceded_the_request
    if reply and (of_agent or not (status in _TELLING_STATUSES or is_wrong_path)):
        receiver.receive(masked_error(reply, redact) | {"id": request_id}, request_id)
        if status == 401:
            receiver.request_probe()
    elif of_agent and refusal.retry_after:
        # Not in the message of the relay's own requests: that becomes a status, which must not change with each try.
        advice = f"It asks to wait {math.ceil(refusal.retry_after)} s."
        failure = UpstreamRefusal(refusal.reason, f"{refusal.message} {advice}", refusal.detail)
        failure.status, failure.retry_after = status, refusal.retry_after
        receiver.fail(request_id, failure)
    else:
        receiver.fail(request_id, refusal)
