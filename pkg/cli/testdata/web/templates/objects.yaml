apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  env: {{ .Values.env | quote }}
  replicas: {{ .Values.replicas | quote }}
  earlier: {{ lookup "v1" "ConfigMap" .Release.Namespace "earlier" | toJson | quote }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  token: {{ randAlphaNum 16 }}
