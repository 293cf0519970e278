"""McpAgents: their Secrets and statuses, and what a gateway is told about them."""
