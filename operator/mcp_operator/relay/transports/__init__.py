"""Ways to move frames to a server and back: a child process, Streamable HTTP, the older HTTP with SSE, and tunnels.

Each implements `base.Transport`. A server's supervisor, in `relay.upstream`, chooses which one to open.
"""
