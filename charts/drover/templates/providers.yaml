{{- if .Values.credentialProviders }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "drover.name" . }}-credential-providers
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "drover.labels" . | nindent 4 }}
data:
  providers.yaml: |
    {{- pick .Values.AsMap "credentialProviders" | toYaml | nindent 4 }}
{{- end }}
