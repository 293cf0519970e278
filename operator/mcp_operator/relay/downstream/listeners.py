"""The streams on which clients wait for notifications: a legacy session's GET, and a modern `subscriptions/listen`."""

from mcp_operator.relay.downstream.replies import Broadcast, Reply
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, member


class Listener:
    """One such stream. `granted` is what a modern client subscribed to, and None for a legacy one."""

    def __init__(
        self,
        listeners: set["Listener"],
        client: ClientSession,
        reply: Reply,
        granted: Json | None = None,
        request_id: object = None,
    ) -> None:
        self.client = client
        self._listeners = listeners
        self._reply = reply
        self._granted = granted
        self._request_id = request_id
        if reply.done:
            return
        listeners.add(self)
        if client.stream:
            client.stream.finish(None)  # a message goes on one stream only, and the older one is most likely dead
        client.stream = reply
        reply.on_drop = self._leave
        if granted is not None:
            reply.send_broadcast(Broadcast(frames.message(frames.ACKNOWLEDGED, {"notifications": granted})), request_id)

    def notify(self, broadcast: Broadcast) -> None:
        method, params = broadcast.frame["method"], member(broadcast.frame, "params")
        if method == frames.RESOURCE_UPDATED:
            uri = params.get("uri")
            # An update may name a part of the resource that was subscribed to.
            wanted = isinstance(uri, str) and any(f"{uri}/".startswith(f"{u.rstrip('/')}/") for u in self.client.uris)
        elif self._granted is not None:
            wanted = frames.LIST_CHANGES.get(method) in self._granted
        else:
            wanted = method != frames.LOG_MESSAGE or self.client.wants_log(params.get("level"))
        if wanted and not self._reply.send_broadcast(broadcast, self._request_id):
            self._reply.finish(None)  # a client that misses a change has to know it: it lists again on reconnecting

    def end(self) -> None:
        result = {"resultType": "complete", "_meta": {frames.SUBSCRIPTION_KEY: self._request_id}}
        last = {"jsonrpc": "2.0", "id": self._request_id, "result": result}
        self._reply.finish(None if self._granted is None else last)

    def _leave(self) -> None:
        self._listeners.discard(self)
        if self.client.stream is self._reply:
            self.client.stream = None
