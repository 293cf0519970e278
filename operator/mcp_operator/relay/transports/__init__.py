"""Ways to move frames to a server and back: a child process, Streamable HTTP, and the older HTTP with SSE."""
