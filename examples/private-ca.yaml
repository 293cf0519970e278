# A remote server whose certificate comes from your own CA. Only this server trusts that CA.
#
#   kubectl create configmap company-ca --from-file=ca.crt
apiVersion: mcp-operator.dev/v1alpha1
kind: McpServer
metadata:
  name: wiki
spec:
  url: https://wiki.corp.example:8091/mcp
  tlsCa:
    configMapKeyRef: {name: company-ca, key: ca.crt}
