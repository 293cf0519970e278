# The platform team's side: one GitHub server with one credential, read-only for team A and in full for team B.
#   kubectl -n platform create secret generic github --from-literal=token=...
apiVersion: mcp-operator.dev/v1alpha1
kind: McpServer
metadata:
  name: github
  namespace: platform
spec:
  url: https://mcp.example.com/mcp
  headers:
    Authorization: Bearer ${cred:github/token}
  share:
    - namespaces: [team-a]
      readOnly: true
      limits: {callsPerMinute: 600}
    - namespaces: [team-b, "ci-*"]
