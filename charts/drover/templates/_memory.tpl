{{/* Three quarters of a memory quantity, in bytes. The downward API can only pass a limit on as it is. */}}
{{- define "drover.goMemoryLimit" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) -}}
{{- $factor := get $units $unit | required (printf "resources.limits.memory: %v has an unknown unit: use Mi or Gi" .) -}}
{{- mulf (trimSuffix $unit (toString .)) $factor 0.75 | int64 -}}
{{- end -}}
