{{- $metrics := .Values.metrics }}
{{- if dig "serviceMonitor" "enabled" false $metrics }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "drover.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "drover.labels" . | fromYaml) ($metrics.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "drover.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ $metrics.serviceMonitor.interval | default "30s" }}
      # The label "namespace" of drover_cluster_reachable is the Cluster's, not the pod's.
      honorLabels: true
{{- end }}
{{- if dig "prometheusRule" "enabled" false $metrics }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "drover.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "drover.labels" . | fromYaml) ($metrics.prometheusRule.labels | default dict) | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
