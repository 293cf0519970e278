# Each team's side, of which a team applies only its own document.
# In its own namespace this is an ordinary McpServer, which can only narrow what is shared.
apiVersion: mcp-operator.dev/v1alpha1
kind: McpServer
metadata:
  name: github
  namespace: team-a
spec:
  serverRef: {namespace: platform, name: github}
---
apiVersion: mcp-operator.dev/v1alpha1
kind: McpServer
metadata:
  name: github
  namespace: team-b
spec:
  serverRef: {namespace: platform, name: github}
  tools:
    deny: ["delete_*"]
