{{/* It always contains "belfry", by which the alert rules find the Service's job. */}}
{{- define "belfry.name" -}}
{{ contains "belfry" .Release.Name | ternary .Release.Name (print .Release.Name "-belfry") }}
{{- end }}

{{- define "belfry.selector" -}}
app.kubernetes.io/name: belfry
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "belfry.metadata" -}}
name: {{ include "belfry.name" . }}
labels:
  {{- include "belfry.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
