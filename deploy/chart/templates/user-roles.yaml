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
{{- with .Values.rbac.leaseReaders }}
---
# view and edit are bound in their users' namespaces, so a rule added to them would not reach this one.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $.Release.Name }}-lease-reader
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "mcp-operator.labels" $ | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [mcp-operator]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Release.Name }}-lease-reader
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "mcp-operator.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $.Release.Name }}-lease-reader}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
