apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "belfry.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # While the database is down no pod is ready, and that must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "belfry.selector" . | nindent 6 }}
