{{- if .Values.panel.enabled }}
# No role is bound to this account. Its volume tells the panel the API server's CA.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-panel
  namespace: {{ .Release.Namespace }}
  labels: {{- include "mcp-operator.panelLabels" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-panel
  namespace: {{ .Release.Namespace }}
  labels: {{- include "mcp-operator.panelLabels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "mcp-operator.panelLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "mcp-operator.panelLabels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-panel
      {{- include "mcp-operator.pod" . | nindent 6 }}
      containers:
        - name: panel
          {{- include "mcp-operator.container" . | nindent 10 }}
          args:
            - ui
            - --in-cluster
            - --port=8080
            {{- range .Values.panel.allowedHosts }}
            - {{ printf "--allowed-host=%s" . | quote }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          resources: {{- toYaml .Values.panel.resources | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-panel
  namespace: {{ .Release.Namespace }}
  labels: {{- include "mcp-operator.panelLabels" . | nindent 4 }}
spec:
  selector: {{- include "mcp-operator.panelLabels" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- end }}
