apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
  namespace: {{ .Release.Namespace }}
  labels: {{- include "mcp-operator.operatorLabels" . | nindent 4 }}
data:
  pods.yaml: | {{- include "mcp-operator.podSettings" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "mcp-operator.operatorLabels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "mcp-operator.operatorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "mcp-operator.operatorLabels" . | nindent 8 }}
      annotations:
        checksum/settings: {{ include "mcp-operator.podSettings" . | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      {{- include "mcp-operator.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "mcp-operator.operatorLabels" . | nindent 14 }}
      containers:
        - name: operator
          {{- include "mcp-operator.container" . | nindent 10 }}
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
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
          # Here and not in pods.yaml, where kustomize's `images` and `namespace` would not reach them.
          env:
            - name: MCP_OPERATOR_IMAGE
              value: {{ include "mcp-operator.image" . | quote }}
            - name: MCP_OPERATOR_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: http, containerPort: 8081}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/mcp-operator, readOnly: true}
      volumes:
        - name: settings
          configMap:
            name: {{ .Release.Name }}-settings
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "mcp-operator.operatorLabels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "mcp-operator.operatorLabels" . | nindent 6 }}
{{- end }}
