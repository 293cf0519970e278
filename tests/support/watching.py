"""Following every change to one kind, for measuring when it happened or for checking all that ever stood there."""

import threading
from contextlib import suppress

import httpx2
import orjson

from tests.support.kube import KubeError


class Watch:
    """Calls `on_change(resource, deleted)` from a thread, across restarts of the API server, in a `with` block."""

    def __init__(self, kube, kind, on_change):
        self._kube, self._path, self._on_change = kube, kube.path(kind), on_change
        self._closed = threading.Event()
        self.gaps = 0  # how often the server no longer had the changes since the last one seen

    def __enter__(self):
        self._list()
        threading.Thread(target=self._follow, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()

    def _list(self):
        listing = self._kube.request("GET", self._path)
        for resource in listing["items"]:
            self._on_change(resource, False)
        self._version = listing["metadata"]["resourceVersion"]

    def _follow(self):
        while not self._closed.is_set():
            with suppress(httpx2.HTTPError, KubeError):
                self._stream()
            self._closed.wait(0.05)

    def _stream(self):
        params = {"watch": "true", "resourceVersion": self._version, "allowWatchBookmarks": "true"}
        with self._kube.http.stream("GET", self._path, params=params, timeout=None) as response:
            rest = b""
            for piece in response.raise_for_status().iter_bytes():
                if self._closed.is_set():
                    return
                *lines, rest = (rest + piece).split(b"\n")
                for line in lines:
                    self._handle(orjson.loads(line))

    def _handle(self, event):
        if event["type"] != "ERROR":
            self._version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self._on_change(event["object"], event["type"] == "DELETED")
        elif event["object"]["code"] == 410:
            self.gaps += 1
            self._list()
