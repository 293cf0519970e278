"""The CPU time that redacting a list of tools takes when the server was given a large Secret."""

import base64
import random
import statistics
import time

from mcp_operator.redaction.redactor import Redactor

LINES, TOOLS, RUNS = 1500, 100, 9
SENTENCE = 'Finds the "open" orders of a customer & returns 100% of their lines. '


def tool_texts(number: int) -> list[str]:
    """The keys and strings of a tool with ten parameters. The gateway redacts each one apart."""
    parameters = [text for index in range(10) for text in (f"field_{index}", "type", "string", "description", SENTENCE)]
    return ["name", f"tool_{number}", "description", SENTENCE * 5, "inputSchema", "properties", *parameters]


def main() -> None:
    source = random.Random(1)
    secret = "\n".join(base64.b64encode(source.randbytes(48)).decode() for _ in range(LINES))
    texts = [text for number in range(TOOLS) for text in tool_texts(number)]
    seconds = []
    for _ in range(RUNS):
        start = time.process_time()
        redact = Redactor([secret])
        for text in texts:
            redact.values_only(text)
        seconds.append(time.process_time() - start)
    print(f"Secret: {len(secret)} bytes. Tools: {sum(map(len, texts))} bytes in {len(texts)} strings.")
    print(f"CPU seconds, with building the index: median {statistics.median(seconds):.3f}, worst {max(seconds):.3f}")


if __name__ == "__main__":
    main()
