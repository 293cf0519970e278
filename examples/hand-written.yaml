# A cordis.patch.yml that people maintain, with one of its rows changed from the operator's layer.
apiVersion: v1
kind: ConfigMap
metadata:
  name: team-patch
data:
  cordis.patch.yml: |
    - insert:
        - id: mcp-notes
          name: '@deepseek-ai/dsh-mcp-client'
          config:
            serverName: notes
            transport: streamable-http
            url: https://notes.example.com/mcp
            headers:
              Authorization: !!js "'Bearer ' + (process.env.NOTES_TOKEN ?? '')"
---
apiVersion: mcp-operator.dev/v1alpha1
kind: McpProfile
metadata:
  name: team
spec:
  handWritten:
    configMapKeyRef: {name: team-patch, key: cordis.patch.yml}
  overrides:
    - id: mcp-notes
      config:
        toolCallTimeoutMs: 120000
