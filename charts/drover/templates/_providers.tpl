{{- define "drover.providerInitContainers" -}}
{{- $mount := dict "name" "credential-programs" "mountPath" "/providers" -}}
{{- $containers := list -}}
{{- range dig "credentialPrograms" "initContainers" list .Values.AsMap -}}
{{- $container := merge (deepCopy .) (dict "securityContext" (deepCopy ($.Values.securityContext | default dict))) -}}
{{- $containers = append $containers (set $container "volumeMounts" (append (.volumeMounts | default list) $mount)) -}}
{{- end -}}
initContainers: {{ toJson $containers }}
{{- end -}}

{{- define "drover.providerVolumes" -}}
{{- $source := dig "credentialPrograms" "volume" dict .Values.AsMap | default (dict "emptyDir" dict) -}}
- name: credential-providers
  configMap:
    name: {{ include "drover.name" . }}-credential-providers
- {{ set (deepCopy $source) "name" "credential-programs" | toJson }}
{{- end -}}
