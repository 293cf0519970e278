# Generated from deploy/chart by `make generate`.
---
# Source: mcp-operator/templates/operator.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mcp-operator
  namespace: mcp-operator
  labels:
    app.kubernetes.io/name: mcp-operator
    app.kubernetes.io/instance: mcp-operator
    app.kubernetes.io/component: operator
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: mcp-operator
      app.kubernetes.io/instance: mcp-operator
      app.kubernetes.io/component: operator
---
# Source: mcp-operator/templates/operator.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: mcp-operator-settings
  namespace: mcp-operator
  labels:
    app.kubernetes.io/name: mcp-operator
    app.kubernetes.io/instance: mcp-operator
    app.kubernetes.io/component: operator
data:
  pods.yaml: |
    env: {}
    gateway:
      podTemplate: {}
      resources:
        limits:
          memory: 1Gi
        requests:
          cpu: 20m
          memory: 96Mi
    imagePullPolicy: IfNotPresent
    imagePullSecrets: []
    istio: false
    maxConcurrentUpdates: 3
    networkPolicies:
      enabled: true
      gatewayPeers: []
      metricsPeers: []
      operatorLabels:
        app.kubernetes.io/component: operator
        app.kubernetes.io/instance: mcp-operator
        app.kubernetes.io/name: mcp-operator
    server:
      podTemplate: {}
      resources:
        limits:
          memory: 1Gi
        requests:
          cpu: 10m
          memory: 128Mi
---
# Source: mcp-operator/templates/operator.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcp-operator
  namespace: mcp-operator
  labels:
    app.kubernetes.io/name: mcp-operator
    app.kubernetes.io/instance: mcp-operator
    app.kubernetes.io/component: operator
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: mcp-operator
      app.kubernetes.io/instance: mcp-operator
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mcp-operator
        app.kubernetes.io/instance: mcp-operator
        app.kubernetes.io/component: operator
      annotations:
        checksum/settings: c904acd388d2a77887ff936314d02200fab5b02fbc998933e632fb358f0a43fa
    spec:
      serviceAccountName: mcp-operator
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: mcp-operator
              app.kubernetes.io/instance: mcp-operator
              app.kubernetes.io/component: operator
      containers:
        - name: operator
          image: "mcp-operator:0.2.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 10
          args:
            - run
            - --runner=pods
            - --pod-settings=/etc/mcp-operator/pods.yaml
            - --leader-elect
            - --health-address=:8081
            - --log-level=info
          # Here and not in pods.yaml, where kustomize's `images` and `namespace` would not reach them.
          env:
            - name: MCP_OPERATOR_IMAGE
              value: "mcp-operator:0.2.0"
            - name: MCP_OPERATOR_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: http, containerPort: 8081}
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 50m
              memory: 192Mi
          volumeMounts:
            - {name: settings, mountPath: /etc/mcp-operator, readOnly: true}
      volumes:
        - name: settings
          configMap:
            name: mcp-operator-settings
