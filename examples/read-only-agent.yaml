# An agent that may only read, with a token of its own. It uses the profile `default`.
apiVersion: mcp-operator.dev/v1alpha1
kind: McpAgent
metadata:
  name: reader
spec:
  access:
    - {servers: ["*"], readOnly: true}
  limits: {callsPerMinute: 120}
