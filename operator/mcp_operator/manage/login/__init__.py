"""Signing in to a remote server and out again, on the person's machine. The OAuth steps are the MCP SDK's."""
