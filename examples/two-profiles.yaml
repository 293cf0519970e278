# Two kinds of agent, each with its own files, gateway and token. Both get `time`, and only coders get `thinking`.
apiVersion: mcp-operator.dev/v1alpha1
kind: McpProfile
metadata:
  name: support
spec:
  formats: [dsh]
---
apiVersion: mcp-operator.dev/v1alpha1
kind: McpProfile
metadata:
  name: coders
spec:
  formats: [claude, codex]
  rows: Aggregate  # these clients read their file once, so give them a row that never changes
---
apiVersion: mcp-operator.dev/v1alpha1
kind: McpServer
metadata:
  name: time
spec:
  profiles: [support, coders]
  command: uvx
  args: [mcp-server-time]
---
apiVersion: mcp-operator.dev/v1alpha1
kind: McpServer
metadata:
  name: thinking
spec:
  profiles: [coders]
  command: npx
  args: [-y, "@modelcontextprotocol/server-sequential-thinking"]
