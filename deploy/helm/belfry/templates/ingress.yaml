{{- with .Values.ingress }}
{{- if .host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "belfry.metadata" $ | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- if .className }}
  ingressClassName: {{ quote .className }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - { hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }} }
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ include "belfry.name" $ }}, port: { name: http } }
{{- end }}
{{- end }}
