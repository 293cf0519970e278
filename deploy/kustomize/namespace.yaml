apiVersion: v1
kind: Namespace
metadata:
  name: mcp-operator
  labels:
    pod-security.kubernetes.io/enforce: restricted
