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
---
# Source: mcp-operator/templates/user-roles.yaml
# view and edit are bound in their users' namespaces, so a rule added to them would not reach this one.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mcp-operator-lease-reader
  namespace: mcp-operator
  labels:
    app.kubernetes.io/name: mcp-operator
    app.kubernetes.io/instance: mcp-operator
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [mcp-operator]
    verbs: [list]
---
# Source: mcp-operator/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcp-operator-lease-reader
  namespace: mcp-operator
  labels:
    app.kubernetes.io/name: mcp-operator
    app.kubernetes.io/instance: mcp-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mcp-operator-lease-reader}
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated
