"""A stdio server that does what each call tells it to, and writes every frame it gets to a journal.

    puppet.py ERA JOURNAL [QUIRK...]

The tool `play` takes a list of steps, and returns its own request, its process id and the answers that it got.
A JSON file beside the journal, of the same name, may hold the results of other methods.
"""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

LEGACY, MODERN = "2025-11-25", "2026-07-28"
META = "io.modelcontextprotocol/"
CAPABILITIES = {"tools": {"listChanged": True}, "prompts": {}, "resources": {"subscribe": True}, "logging": {}}
INFO = {"name": "puppet", "version": "1"}
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("play", "other")]
SLEEPER = [sys.executable, "-S", "-c", "import time; time.sleep(300)"]


class Puppet:
    def __init__(self, era, journal, *quirks):
        self.modern, self.journal, self.quirks = era == MODERN, Path(journal), quirks
        self.lock = threading.Lock()
        self.answers = {}
        self.ids = itertools.count(1)

    def write(self, text):
        with self.lock:
            sys.stdout.buffer.write(text.encode() + b"\n")
            sys.stdout.buffer.flush()

    def send(self, **frame):
        self.write(json.dumps({"jsonrpc": "2.0", **frame}))

    def serve(self):
        if "starts-at-the-latch" in self.quirks:
            self.do_wait(self.journal.with_name("latch"), None, None)
        for line in sys.stdin.buffer:
            frame = json.loads(line)
            if "echoes" in self.quirks:
                self.write(f"Received: {line.decode()}{line.decode().rstrip()}")
            with self.journal.open("a") as journal:
                journal.write(json.dumps(frame | {"pid": os.getpid()}) + "\n" if len(line) < 10_000 else "")
            if "method" not in frame:
                self.answers[frame["id"]].put(frame)
            elif frame["method"] == "server/discover" and "dies-on-discover" in self.quirks:
                return
            elif "id" in frame and f"ignores-{frame['method']}" not in self.quirks:
                threading.Thread(target=self.reply, args=[frame], daemon=True).start()

    def reply(self, request):
        method, params = request["method"], request.get("params", {})
        if method == "subscriptions/listen":
            tag = {"_meta": {f"{META}subscriptionId": request["id"]}, "notifications": params["notifications"]}
            self.send(method="notifications/subscriptions/acknowledged", params=tag)
        elif method == ("initialize" if self.modern else "server/discover"):
            self.send(id=request["id"], error={"code": -32601, "message": "Method not found"})
        else:
            result = self.play(request) if method in ("tools/call", "tasks/result") else self.fixed(method, params)
            self.send(id=request["id"], result=({"resultType": "complete"} if self.modern else {}) | result)

    def fixed(self, method, params):
        name = self.journal.stem
        cursor = {"nextCursor": "again"} if "endless-list" in self.quirks else {}
        if method == "tools/list" and "announces-on-listing" in self.quirks:
            self.send(method="notifications/tools/list_changed")
        if method == "tools/list" and "announces-after-listing" in self.quirks:
            threading.Timer(0.005, self.send, kwargs={"method": "notifications/tools/list_changed"}).start()
        if (canned := self.journal.with_suffix(".json")).exists() and method in json.loads(canned.read_text()):
            return json.loads(canned.read_text())[method]
        return {
            "initialize": {"protocolVersion": LEGACY, "capabilities": CAPABILITIES, "serverInfo": INFO},
            "server/discover": {"supportedVersions": [MODERN], "capabilities": CAPABILITIES},
            "tools/list": {"tools": TOOLS} | cursor,
            "prompts/list": {"prompts": [{"name": "hello"}]},
            "resources/list": {"resources": [{"uri": f"note://{name}", "name": name}]},
            "resources/templates/list": {"resourceTemplates": [{"uriTemplate": f"{name}://{{id}}", "name": name}]},
        }.get(method, {"from": name, "method": method, "params": params})

    def play(self, request):
        params = request["params"]
        result = {"content": [], "request": request, "pid": os.getpid(), "answers": [], "spawned": []}
        for [(step, value)] in map(dict.items, params.get("arguments", {}).get("steps", [])):
            if step == "ask" and self.modern and "inputResponses" not in params:
                return {"resultType": "input_required", "inputRequests": {"q": value}, "requestState": "kept"}
            getattr(self, f"do_{step}")(value, params, result)
        return result

    def do_ask(self, question, params, result):
        if self.modern:
            result["answers"].append({"result": params["inputResponses"]["q"]})
            return
        self.answers[number := next(self.ids)] = queue.Queue()
        self.send(id=number, **question)
        result["answers"].append(self.answers[number].get())

    def do_ask_in_passing(self, question, params, result):
        self.answers[number := next(self.ids)] = queue.Queue()
        self.send(id=number, **question)

    def do_notify(self, frame, params, result):
        self.send(**frame)

    def do_progress(self, text, params, result):
        token = params["_meta"]["progressToken"]
        self.send(method="notifications/progress", params={"progressToken": token, "progress": 1, "message": text})

    def do_flood(self, megabytes, params, result):
        for _ in range(megabytes * 16):
            self.do_progress("x" * 65536, params, result)

    def do_wait(self, path, params, result):
        while not Path(path).exists():
            time.sleep(0.01)

    def do_touch(self, path, params, result):
        Path(path).touch()

    def do_print(self, text, params, result):
        self.write(text)

    def do_garble(self, prefix, params, result):
        self.write(f'{prefix}{{"jsonrpc": "2.0", "id": {result["request"]["id"]}, "result": {{"cont...')

    def do_stderr(self, lines, params, result):
        sys.stderr.write(f"{'noise ' * 20}\n" * lines)

    def do_pad(self, size, params, result):
        result["content"] = [{"type": "text", "text": "x" * size}]

    def do_rows(self, count, params, result):
        result["structuredContent"] = {"rows": [[1, 2]] * count}

    def do_result(self, members, params, result):
        result.update(members)

    def do_spawn(self, detached, params, result):
        result["spawned"].append(subprocess.Popen(SLEEPER, start_new_session=detached).pid)

    def do_exit(self, code, params, result):
        os._exit(code)


if __name__ == "__main__":
    Puppet(*sys.argv[1:]).serve()
