# The operator, and one team's servers. Also give Argo CD the health check in deploy/argocd.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: mcp-operator
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/mcp-operator.git
    path: deploy/chart
    helm:
      valuesObject:
        image: {repository: registry.example.com/mcp-operator}
  destination: {name: in-cluster, namespace: mcp-operator}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: team-a-tools
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/team-a/agents.git
    path: mcp # McpServers and McpProfiles
  destination: {name: in-cluster, namespace: team-a}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    retry: {limit: 5} # until the CRDs are there
