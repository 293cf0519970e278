# Generated from deploy/chart by `make generate`.
---
# Source: mcp-operator/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcp-operator-view
  labels:
    app.kubernetes.io/name: mcp-operator
    app.kubernetes.io/instance: mcp-operator
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [mcp-operator.dev]
    resources: [mcpservers, mcpprofiles, mcpagents]
    verbs: [get, list, watch]
  - apiGroups: [mcp-operator.dev]
    resources: [mcpprofiles/scale]
    verbs: [get]
---
# Source: mcp-operator/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcp-operator-edit
  labels:
    app.kubernetes.io/name: mcp-operator
    app.kubernetes.io/instance: mcp-operator
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [mcp-operator.dev]
    resources: [mcpservers, mcpprofiles, mcpagents]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [mcp-operator.dev]
    resources: [mcpprofiles/scale]
    verbs: [get, update, patch]
