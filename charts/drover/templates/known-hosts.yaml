{{- if .Values.controllers.fleet }}
{{- $name := "known-hosts" }}
{{- $live := lookup "v1" "ConfigMap" .Release.Namespace $name }}
{{- $others := dict }}
{{- if ne (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) .Release.Name }}
{{- /* One that is Fleet's, or was made by hand, stays as it is. The server reads both. */}}
{{- $beside := lookup "v1" "ConfigMap" .Release.Namespace "drover-known-hosts" }}
{{- if or $live $beside }}
{{- $name = "drover-known-hosts" }}
{{- $others = $live }}
{{- $live = $beside }}
{{- end }}
{{- end }}

{{- $own := include "drover.lines" (print (.Files.Get "files/known_hosts") "\n" (.Values.additionalKnownHosts | default list | join "\n")) | fromJsonArray }}
{{- $before := include "drover.lines" (dig "data" "from_chart" "" $live) | fromJsonArray }}
{{- $copiedBefore := include "drover.lines" (dig "data" "copied" "" $live) | fromJsonArray }}
{{- $copied := include "drover.lines" (dig "data" "known_hosts" "" $others) | fromJsonArray }}
{{- $text := dig "data" "known_hosts" "" $live }}
{{- $present := include "drover.lines" $text | fromJsonArray | uniq }}
{{- $added := list }}
{{- range $present }}
{{- /* A copy follows the other ConfigMap while that exists, and counts as added once it is gone. */}}
{{- if not (or (has . $before) (and $others (has . $copiedBefore))) }}{{ $added = append $added . }}{{ end }}
{{- end }}
{{- $wanted := concat $own $copied $added | uniq }}
{{- /* Text with the right lines stays as it was written, or Helm 4 would report a conflict with its editor. */}}
{{- if ne (deepCopy $wanted | sortAlpha | toJson) (sortAlpha $present | toJson) }}
{{- $text = join "\n" $wanted | printf "%s\n" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "drover.labels" . | nindent 4 }}
data:
  # The SSH host keys of Git servers. Lines that are added here are kept by an upgrade.
  known_hosts: {{ quote $text }}
  # These tell the next upgrade which lines nobody added, so that a key which is withdrawn does go.
  from_chart: {{ join "\n" $own | quote }}
  copied: {{ join "\n" $copied | quote }}
{{- end }}
