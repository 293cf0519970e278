"""The data plane: the only code that connects to an MCP server."""
