"""JSON-RPC frames, and the HTTP headers of MCP."""
