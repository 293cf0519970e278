# A remote server behind a token. The gateway adds the header, so agents never hold the token.
#
#   kubectl create secret generic tickets --from-literal=token=...
apiVersion: mcp-operator.dev/v1alpha1
kind: McpServer
metadata:
  name: tickets
spec:
  url: https://tickets.example.com/mcp
  headers:
    Authorization: Bearer ${cred:tickets/token}
  tools:
    deny: [delete_*]
