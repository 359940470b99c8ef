{{- define "agent.providerInitContainers" -}}
{{- $mount := dict "name" "credential-programs" "mountPath" "/providers" -}}
{{- $containers := list -}}
{{- range dig "credentialPrograms" "initContainers" list .Values.AsMap -}}
{{- $container := merge (deepCopy .) (dict "securityContext" (deepCopy ($.Values.securityContext | default dict))) -}}
{{- $containers = append $containers (set $container "volumeMounts" (append (.volumeMounts | default list) $mount)) -}}
{{- end -}}
initContainers: {{ toJson $containers }}
{{- end -}}

{{- define "agent.providerVolumes" -}}
{{- $source := dig "credentialPrograms" "volume" dict .Values.AsMap | default (dict "emptyDir" dict) -}}
- name: credential-providers
  configMap:
    name: drover-agent-credential-providers
- {{ set (deepCopy $source) "name" "credential-programs" | toJson }}
{{- end -}}
