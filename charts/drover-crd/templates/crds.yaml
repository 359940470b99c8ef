{{- /* These are templates, not files in crds/, because Helm never upgrades those. */}}
{{- range $api, $group := dict "fleet" "fleet.cattle.io" "helmchart" "helm.cattle.io" }}
{{- if index $.Values.controllers $api }}
{{- range $path, $_ := $.Files.Glob (printf "files/%s_*.yaml" $group) }}
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
{{- end }}
