# A remote server that takes only a login in a browser. Every agent acts as the account that signs in.
#
#   kubectl mcp login tracker
apiVersion: mcp-operator.dev/v1alpha1
kind: McpServer
metadata:
  name: tracker
spec:
  url: https://tracker.example.com/mcp
  oauth:
    flow: Login
