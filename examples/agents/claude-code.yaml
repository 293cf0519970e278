# Claude Code with the tools of every McpServer that has `profiles: [claude]`.
apiVersion: mcp-operator.dev/v1alpha1
kind: McpProfile
metadata:
  name: claude
spec:
  formats: [claude]
  # Claude Code reads its file once. With a single row the file never changes, and new tools arrive by list_changed.
  rows: Aggregate
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: claude-code
  annotations:
    # Rolls the pods when the file or the token does change.
    mcp-operator.dev/restart-on-change: claude
spec:
  selector:
    matchLabels: {app: claude-code}
  template:
    metadata:
      labels: {app: claude-code}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: claude-code
          image: your-claude-code-image # any image with `claude` on PATH
          # Your own program goes here. It starts Claude Code as: claude --mcp-config /etc/mcp/claude.mcp.json
          command: [sleep, infinity]
          workingDir: /home/claude
          env:
            - {name: HOME, value: /home/claude}
          envFrom:
            - secretRef: {name: claude-mcp-env} # MCP_GATEWAY_TOKEN, written by the operator
            - secretRef: {name: claude-code} # yours, with ANTHROPIC_API_KEY
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/claude}
            - {name: mcp, mountPath: /etc/mcp, readOnly: true}
      volumes:
        - name: home
          emptyDir: {}
        - name: mcp
          configMap: {name: claude-mcp}
