{{- define "mcp-operator.rules" -}}
# Patch, because a heal annotation is removed once it is handled. It never deletes any of these.
- apiGroups: [mcp-operator.dev]
  resources: [mcpservers, mcpprofiles, mcpagents]
  verbs: [get, list, watch, patch]
- apiGroups: [mcp-operator.dev]
  resources: [mcpprofiles]
  verbs: [create]
- apiGroups: [mcp-operator.dev]
  resources: [mcpservers/status, mcpprofiles/status, mcpagents/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [get, list, watch, create, update, delete]
# List, because only a pod's Events say why its volume can't be mounted.
- apiGroups: [""]
  resources: [events]
  verbs: [get, list, create]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, update, patch, delete]
# Patch, because a changed annotation makes the kubelet refresh a pod's volumes at once.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch]
# The end of the output of a hosted server that crashed.
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
# For restart-on-change.
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [list, patch]
{{- end -}}

{{- define "mcp-operator.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [mcp-operator]
  verbs: [get, update, patch]
{{- end -}}

{{/* A role and its binding to the operator: in one namespace, or with none, in all. */}}
{{- define "mcp-operator.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "mcp-operator.operatorLabels" .root | nindent 4 }}
rules: {{- include .rules . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "mcp-operator.operatorLabels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .root.Release.Name }}, namespace: {{ .root.Release.Namespace }}}
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "mcp-operator.operatorLabels" . | nindent 4 }}
{{- range .Values.namespaces | default (list "") }}
{{- include "mcp-operator.grant" (dict "root" $ "name" $.Release.Name "namespace" . "rules" "mcp-operator.rules") }}
{{- end }}
{{- $lease := printf "%s-lease" .Release.Name }}
{{- include "mcp-operator.grant" (dict "root" . "name" $lease "namespace" .Release.Namespace "rules" "mcp-operator.leaseRules") }}
