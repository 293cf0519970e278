# One task for any of the Python programs in this folder, with a token that opens only read-only tools.
apiVersion: mcp-operator.dev/v1alpha1
kind: McpAgent
metadata:
  name: reporter
spec:
  access:
    - {servers: ["*"], readOnly: true}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: reporter
spec:
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: your-agent-image # Python, the program and its packages
          command: [python, pydantic_ai_agent.py, "What time is it in Oslo?"]
          envFrom:
            - secretRef: {name: reporter-mcp-agent} # MCP_GATEWAY_URL and MCP_GATEWAY_TOKEN, written by the operator
            - secretRef: {name: model} # yours, with MODEL, OPENAI_API_KEY and, for another provider, OPENAI_BASE_URL
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
