# A remote server behind OAuth client credentials. The gateway fetches the token and renews it.
#
#   kubectl create secret generic crm --from-literal=client-secret=...
apiVersion: mcp-operator.dev/v1alpha1
kind: McpServer
metadata:
  name: crm
spec:
  url: https://crm.example.com/mcp
  oauth:
    tokenUrl: https://login.example.com/oauth/token
    clientId: agents
    clientSecret: cred:crm/client-secret
    scopes: [contacts.read]
