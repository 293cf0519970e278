# Generated from deploy/chart by `make generate`.
---
# Source: mcp-operator/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mcp-operator
  namespace: mcp-operator
  labels:
    app.kubernetes.io/name: mcp-operator
    app.kubernetes.io/instance: mcp-operator
    app.kubernetes.io/component: operator
---
# Source: mcp-operator/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcp-operator
  labels:
    app.kubernetes.io/name: mcp-operator
    app.kubernetes.io/instance: mcp-operator
    app.kubernetes.io/component: operator
rules:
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
---
# Source: mcp-operator/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcp-operator
  labels:
    app.kubernetes.io/name: mcp-operator
    app.kubernetes.io/instance: mcp-operator
    app.kubernetes.io/component: operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcp-operator}
subjects:
  - {kind: ServiceAccount, name: mcp-operator, namespace: mcp-operator}
---
# Source: mcp-operator/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mcp-operator-lease
  namespace: "mcp-operator"
  labels:
    app.kubernetes.io/name: mcp-operator
    app.kubernetes.io/instance: mcp-operator
    app.kubernetes.io/component: operator
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [mcp-operator]
    verbs: [get, update, patch]
---
# Source: mcp-operator/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcp-operator-lease
  namespace: "mcp-operator"
  labels:
    app.kubernetes.io/name: mcp-operator
    app.kubernetes.io/instance: mcp-operator
    app.kubernetes.io/component: operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mcp-operator-lease}
subjects:
  - {kind: ServiceAccount, name: mcp-operator, namespace: mcp-operator}
