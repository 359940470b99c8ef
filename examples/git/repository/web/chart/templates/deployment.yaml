apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name | quote }}}
    spec:
      containers:
        - name: web
          image: {{ .Values.image | quote }}
          env:
            - {name: CLUSTER, value: {{ .Values.cluster | quote }}}
          {{- with .Values.envSecret }}
          envFrom:
            - secretRef: {name: {{ . | quote }}}
          {{- end }}
