{{- with .Values.monitoring.tokenSecret }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "belfry.metadata" $ | nindent 2 }}
    {{- range $name, $value := $.Values.monitoring.labels }}
    {{ $name }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "belfry.selector" $ | nindent 6 }}
  endpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: { name: {{ quote . }}, key: token }
{{- end }}
{{- with .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "belfry.metadata" $ | nindent 2 }}
    {{- range $name, $value := $.Values.monitoring.labels }}
    {{ $name }}: {{ quote $value }}
    {{- end }}
spec:
  {{- . | nindent 2 }}
{{- end }}
