{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $definition := $.Files.Get $path | fromYaml }}
{{- /* Deleting a CRD would delete every resource of its kind. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
{{- $_ := set $definition.metadata "annotations" (merge $keep ($definition.metadata.annotations | default dict)) }}
---
{{ toYaml $definition }}
{{- end }}
{{- end }}
