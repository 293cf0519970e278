"""A Kubernetes operator that turns McpServer resources into live MCP connections and agent config files."""
