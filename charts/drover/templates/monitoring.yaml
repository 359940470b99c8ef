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
      # The label "namespace" of a series is that of its object, and not the pod's.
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
{{- if dig "dashboard" "enabled" false $metrics }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "drover.name" . }}-dashboard
  namespace: {{ $metrics.dashboard.namespace | default .Release.Namespace | quote }}
  labels: {{- merge (include "drover.labels" . | fromYaml) ($metrics.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  drover.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
