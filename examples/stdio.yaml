# A published stdio server. The profile `default` is created for it.
apiVersion: mcp-operator.dev/v1alpha1
kind: McpServer
metadata:
  name: memory
spec:
  command: npx
  args: [-y, "@modelcontextprotocol/server-memory"]
