apiVersion: v1
kind: Service
metadata:
  name: {{ include "drover.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "drover.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type | default "ClusterIP" }}
  selector: {{- include "drover.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port | default 80 | int }}, targetPort: http}
