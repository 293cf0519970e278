{{- if .Values.rbac.aggregate }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-view
  labels: {{- include "mcp-operator.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [mcp-operator.dev]
    resources: [mcpservers, mcpprofiles, mcpagents]
    verbs: [get, list, watch]
  - apiGroups: [mcp-operator.dev]
    resources: [mcpprofiles/scale]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-edit
  labels: {{- include "mcp-operator.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [mcp-operator.dev]
    resources: [mcpservers, mcpprofiles, mcpagents]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [mcp-operator.dev]
    resources: [mcpprofiles/scale]
    verbs: [get, update, patch]
{{- end }}
