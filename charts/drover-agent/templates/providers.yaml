{{- if .Values.credentialProviders }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: drover-agent-credential-providers
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
data:
  providers.yaml: |
    {{- pick .Values.AsMap "credentialProviders" | toYaml | nindent 4 }}
{{- end }}
