{{- /* These are templates, not files in crds/, because Helm never upgrades those. */}}
{{- /* They outlive the release, since deleting a CRD deletes every object of its kind. */}}
{{- range $group, $api := dict "drover.io" "fleet" "fleet.cattle.io" "fleet" "helm.cattle.io" "helmchart" }}
{{- if index $.Values.controllers $api }}
{{- range $path, $_ := $.Files.Glob (printf "files/%s_*.yaml" $group) }}
{{ $.Files.Get $path | replace "\n  annotations:\n" "\n  annotations:\n    helm.sh/resource-policy: keep\n" }}
{{- else }}
{{- fail "the chart has no CRDs: its folder \"files\" is a symbolic link to pkg/crds, so install it from a clone that keeps links, or from scripts/package" }}
{{- end }}
{{- end }}
{{- end }}
