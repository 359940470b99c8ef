{{- $v := .Values }}
{{- if $v.token }}
{{- $hint := "is required with a token: pass the values of a ClusterRegistrationToken's Secret" }}
{{- $labels := dict }}
{{- range $key, $value := $v.labels }}
{{- /* Helm reads a whole number as a float, which would print as 2.0240101e+07. */}}
{{- $_ := set $labels $key (kindIs "float64" $value | ternary (int64 $value) $value | toString) }}
{{- end }}
# The agent uses these values until they have worked once. The revision makes each upgrade offer them again.
apiVersion: v1
kind: Secret
metadata:
  name: fleet-agent-bootstrap
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
data:
  apiServerURL: {{ required (print "apiServerURL " $hint) $v.apiServerURL | b64enc | quote }}
  clusterNamespace: {{ required (print "clusterNamespace " $hint) $v.clusterNamespace | b64enc | quote }}
  insecureSkipTLSVerify: {{ $v.insecureSkipTLSVerify | toString | b64enc | quote }}
  revision: {{ .Release.Revision | toString | b64enc | quote }}
  labels: {{ toJson $labels | b64enc | quote }}
  {{- range list "token" "tokenName" "apiServerCA" "systemRegistrationNamespace" "clientID" }}
  {{ . }}: {{ get $v . | b64enc | quote }}
  {{- end }}
{{- else if $v.apiServerURL }}
{{- fail "apiServerURL is set without a token: pass the values of a ClusterRegistrationToken's Secret, or neither" }}
{{- end }}
