# The operator, and one team's servers. Flux needs no health check: all three kinds follow the kstatus convention.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: mcp-operator
  namespace: flux-system
spec:
  url: https://git.example.com/platform/mcp-operator.git
  ref: {branch: main}
  interval: 1h
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: mcp-operator
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: mcp-operator}
  path: deploy/kustomize
  images:
    - {name: mcp-operator, newName: registry.example.com/mcp-operator, newTag: 0.2.0}
  interval: 1h
  prune: false # pruning the CRDs would delete every McpServer
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: team-a-tools
  namespace: flux-system
spec:
  dependsOn: [{name: mcp-operator}]
  sourceRef: {kind: GitRepository, name: flux-system}
  path: team-a/mcp # McpServers and McpProfiles
  targetNamespace: team-a
  interval: 10m
  prune: true
  wait: true # until every server is Ready
  timeout: 5m
