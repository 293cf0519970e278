apiVersion: v2
name: mcp-operator
description: Turns McpServer resources into live MCP connections and the config files that agents load
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
