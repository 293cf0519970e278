"""A scripted model on loopback. It asks for each planned tool call in turn, and remembers what the agent sent it.

    python -m tests.support.model CALLS COMMAND...

That runs an agent against it, and prints what the model saw as JSON.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ModelHandler(BaseHTTPRequestHandler):
    """Speaks Chat Completions, and the streaming form of the Messages format."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.partition("?")[0].endswith("/messages"):
            self.messages(json.loads(body))
        else:
            self.chat(json.loads(body) if self.path.endswith("/chat/completions") else {})

    def chat(self, request):
        tools = [tool["function"]["name"] for tool in request.get("tools", [])]
        results = [message["content"] for message in request.get("messages", []) if message["role"] == "tool"]
        message, reason = {"role": "assistant", "content": "done"}, "stop"
        if call := self.server.step(tools, results):
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            asked = {"index": 0, "id": f"call_{len(results)}", "type": "function", "function": function}
            message, reason = {"role": "assistant", "tool_calls": [asked]}, "tool_calls"
        if request.get("stream"):
            choices = ({"delta": message}, {"delta": {}, "finish_reason": reason})
            chunks = [json.dumps({"choices": [{"index": 0, **choice}]}) for choice in choices]
            self.respond("text/event-stream", "".join(f"data: {chunk}\n\n" for chunk in (*chunks, "[DONE]")))
        else:
            about = {"id": f"reply_{len(results)}", "object": "chat.completion", "created": 1, "model": "scripted"}
            choice = {"index": 0, "message": message, "finish_reason": reason}
            self.respond("application/json", json.dumps(about | {"choices": [choice]}))

    def messages(self, request):
        blocks = [block for each in request["messages"] if type(each["content"]) is list for block in each["content"]]
        results = [block["content"] for block in blocks if block["type"] == "tool_result"]
        block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}, "end_turn"
        if call := self.server.step([tool["name"] for tool in request.get("tools", [])], results):
            block = {"type": "tool_use", "id": f"call_{len(results)}", "name": call[0], "input": {}}
            delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}, "tool_use"
        usage = {"input_tokens": 1, "output_tokens": 1}
        about = {"id": "reply", "type": "message", "role": "assistant", "model": "scripted", "content": []}
        events = {
            "message_start": {"message": about | {"usage": usage}},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": reason}, "usage": usage},
            "message_stop": {},
        }
        lines = (f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n" for name, data in events.items())
        self.respond("text/event-stream", "".join(lines))

    def respond(self, content_type, text):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), ModelHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.plan([])

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def plan(self, calls):
        self.calls, self.offered, self.results = list(calls), [], []
        self.finished = threading.Event()

    def step(self, tools, results):
        """The next call, or None to end the turn. A request without tools, such as for a title, is no part of it."""
        if not tools:
            return None
        self.offered, self.results = sorted(tools), results
        if len(results) < len(self.calls):
            return self.calls[len(results)]
        self.finished.set()
        return None


def main(calls, *command):
    with ScriptedModel() as model:
        model.plan(json.loads(calls))
        env = os.environ | dict.fromkeys(["OPENAI_BASE_URL", "DEEPSEEK_BASE_URL"], model.url)
        printed = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(json.dumps({"tools": model.offered, "results": model.results, "printed": printed}))


if __name__ == "__main__":
    main(*sys.argv[1:])
