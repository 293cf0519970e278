{{- define "mcp-operator.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{- /* Helm reads a number in a values file as a float, and would print 20260131 as 2.0260131e+07. */ -}}
{{ .Values.image.repository }}:{{ kindIs "float64" $tag | ternary (int64 $tag) $tag }}
{{- end -}}

{{- define "mcp-operator.labels" -}}
app.kubernetes.io/name: mcp-operator
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end -}}

{{- define "mcp-operator.operatorLabels" -}}
{{ include "mcp-operator.labels" . }}
app.kubernetes.io/component: operator
{{- end -}}

{{- define "mcp-operator.panelLabels" -}}
{{ include "mcp-operator.labels" . }}
app.kubernetes.io/component: panel
{{- end -}}

{{/* In a podTemplate, null removes the operator's default. It is added here because Argo CD drops nulls from values. */}}
{{- define "mcp-operator.unsetUserIds" -}}
{{- $_ := merge . (dict "podTemplate" (dict "spec" (dict "securityContext" dict))) -}}
{{- $context := .podTemplate.spec.securityContext -}}
{{- range list "runAsUser" "runAsGroup" "fsGroup" -}}
{{- if not (hasKey $context .) -}}{{- $_ := set $context . nil -}}{{- end -}}
{{- end -}}
{{- end -}}

{{- define "mcp-operator.podSettings" -}}
{{- $settings := omit (deepCopy .Values.pods) "platformAssignsUserIds" -}}
{{- if .Values.pods.platformAssignsUserIds -}}
{{- include "mcp-operator.unsetUserIds" $settings.server -}}
{{- include "mcp-operator.unsetUserIds" $settings.gateway -}}
{{- end -}}
{{- $_ := set $settings "imagePullPolicy" .Values.image.pullPolicy -}}
{{- $_ = set $settings "imagePullSecrets" .Values.image.pullSecrets -}}
{{- $_ = set $settings.networkPolicies "operatorLabels" (include "mcp-operator.operatorLabels" . | fromYaml) -}}
{{ toYaml $settings }}
{{- end -}}

{{/* What the operator's and the panel's pods have in common. */}}
{{- define "mcp-operator.pod" -}}
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end -}}

{{- define "mcp-operator.container" -}}
image: {{ include "mcp-operator.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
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
{{- end -}}
