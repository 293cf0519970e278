image:
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: mcp-operator
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. Generated pods use them too, so each namespace with an McpServer needs its own copy.
  pullSecrets: []

# The namespaces to serve, with a Role in each. Empty serves all, with a ClusterRole.
namespaces: []

# One replica leads, and the others stand by.
replicas: 2
logLevel: info
resources:
  requests: {cpu: 50m, memory: 192Mi}
  limits: {memory: 2Gi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}

crds:
  # They are upgraded with the chart, and kept when it is uninstalled.
  install: true

rbac:
  # Gives the built-in roles view, edit and admin their rights on McpServers, McpProfiles and McpAgents.
  aggregate: true
  # Who may read the operator's Lease, and nothing else. The panel and doctor tell from it whether the operator runs.
  leaseReaders:
    - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

# The pods that the operator generates. A resource's own podTemplate goes over these.
pods:
  # Proxies and package mirrors: HTTPS_PROXY, NO_PROXY, NPM_CONFIG_REGISTRY, UV_DEFAULT_INDEX.
  env: {}
  # Leaves runAsUser, runAsGroup and fsGroup unset, for a platform that assigns them, as OpenShift does.
  platformAssignsUserIds: false
  # A change to the image or to these values reaches one workload first, and then this many at a time.
  maxConcurrentUpdates: 3
  # Gives each gateway a headless Service for Istio's sidecars, and opens port 15008 for its ambient mode.
  istio: false
  server:
    resources:
      requests: {cpu: 10m, memory: 128Mi}
      limits: {memory: 1Gi}
    # Its container is named `server`.
    podTemplate: {}
  gateway:
    resources:
      requests: {cpu: 20m, memory: 96Mi}
      limits: {memory: 1Gi}
    # Its container is named `gateway`.
    podTemplate: {}
  networkPolicies:
    enabled: true
    # NetworkPolicy peers that may reach gateways, besides the pods of their own namespace and the operator.
    gatewayPeers: []
    # Those that may reach a gateway's port 9464, whose metrics tell which agent calls what: Prometheus.
    metricsPeers: []

# The web panel. It has no rights of its own: it acts with the Kubernetes token that each visitor gives it.
panel:
  enabled: false
  # The host names that it is reached by. localhost, for a port-forward, is always allowed.
  allowedHosts: []
  resources:
    requests: {cpu: 10m, memory: 128Mi}
    limits: {memory: 512Mi}
