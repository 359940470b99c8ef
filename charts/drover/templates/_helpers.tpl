{{- define "drover.name" -}}
{{- ternary .Release.Name (printf "%s-drover" .Release.Name) (contains "drover" .Release.Name) -}}
{{- end -}}

{{/* The name of what lies outside the release's namespace. */}}
{{- define "drover.clusterName" -}}
{{- printf "%s:%s" .Release.Namespace (include "drover.name" .) | quote -}}
{{- end -}}

{{- define "drover.selector" -}}
app.kubernetes.io/name: drover
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "drover.labels" -}}
{{ include "drover.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | trunc 63 | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "drover.account" -}}
{{- .Values.serviceAccount.name | default (include "drover.name" .) -}}
{{- end -}}

{{- define "drover.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "drover.account" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{- define "drover.image" -}}
{{- $registry := dig "global" "cattle" "systemDefaultRegistry" "" .Values.AsMap | trimSuffix "/" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion | toString | replace "+" "_" -}}
{{- printf "%s:%s" (list $registry .Values.image.repository | compact | join "/") $tag -}}
{{- end -}}

{{- define "drover.controllers" -}}
{{- $enabled := list -}}
{{- range $api, $on := .Values.controllers }}{{ if $on }}{{ $enabled = append $enabled $api }}{{ end }}{{ end -}}
{{- join "," $enabled | required "no API is served: set controllers.fleet or controllers.helmchart to true" -}}
{{- end -}}

{{/* The ClusterRole that limits HelmCharts. It is empty if none does. */}}
{{- define "drover.narrowedRole" -}}
{{- $role := .Values.helmchart.jobClusterRole | default "cluster-admin" -}}
{{- if and .Values.controllers.helmchart (ne $role "cluster-admin") }}{{ $role }}{{ end -}}
{{- end -}}

{{/* Why the server needs cluster-admin. It is empty if it does not. */}}
{{- define "drover.whyClusterAdmin" -}}
{{- $reasons := list -}}
{{- if and .Values.controllers.fleet .Values.bootstrap.enabled -}}
{{- $reasons = append $reasons "it deploys any chart to the local Cluster (bootstrap.enabled)" -}}
{{- else if and .Values.controllers.fleet .Release.IsUpgrade (.Capabilities.APIVersions.Has "fleet.cattle.io/v1alpha1/Cluster") -}}
{{- /* Turning bootstrap off deletes no Cluster. This keeps a right that the server has, and never grants one. */ -}}
{{- $local := lookup "fleet.cattle.io/v1alpha1" "Cluster" "fleet-local" "local" -}}
{{- $bound := lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" (printf "%s:%s:cluster-admin" .Release.Namespace (include "drover.name" .)) -}}
{{- if and $local $bound (has (dig "spec" "kubeConfigSecret" "" $local) (list "" "local-cluster")) -}}
{{- $reasons = append $reasons "it still deploys to the Cluster fleet-local/local (delete that, and upgrade again)" -}}
{{- end -}}
{{- end -}}
{{- if and .Values.controllers.helmchart (not (include "drover.narrowedRole" .)) -}}
{{- $reasons = append $reasons "HelmCharts may install anything (helmchart.jobClusterRole)" -}}
{{- end -}}
{{- if .Values.rbac.forceClusterAdmin -}}
{{- $reasons = append $reasons "rbac.forceClusterAdmin is set" -}}
{{- end -}}
{{- join ", and " $reasons -}}
{{- end -}}

{{/* The server derives this name in the same way, so that servers of different HelmCharts can lead at once. */}}
{{- define "drover.helmchartLease" -}}
{{- $name := .Values.helmchart.controllerName | default "helm-controller" -}}
{{- $namespace := .Values.helmchart.namespace | default "" -}}
drover-helmchart
{{- if or (ne $name "helm-controller") $namespace -}}
-{{ printf "%d:%s%d:%s" (len $name) $name (len $namespace) $namespace | sha256sum | trunc 8 }}
{{- end -}}
{{- end -}}

{{- define "drover.args" -}}
{{- $v := .Values -}}
{{- $args := list "server" (printf "--controllers=%s" (include "drover.controllers" .)) (printf "--listen=:%d" (int $v.port)) -}}
{{- $texts := dict "system-namespace" .Release.Namespace "log-format" $v.logFormat -}}
{{- range $key, $value := $v.render }}{{ $_ := set $texts (printf "render-%s" $key) $value }}{{ end -}}
{{- range $key, $value := $v.leaderElection }}{{ $_ := set $texts (printf "leader-elect-%s" (kebabcase $key)) $value }}{{ end -}}
{{- if $v.credentialProviders }}{{ $_ := set $texts "credential-providers" "/etc/drover/providers.yaml" }}{{ end -}}
{{- $switches := dict "skip-crds" (not $v.crds.install) "debug" $v.debug "pprof" $v.pprof -}}
{{- if $v.controllers.fleet -}}
{{- $_ := set $texts "api-server-url" $v.apiServerURL -}}
{{- if or $v.apiServerURL $v.apiServerCA -}}
{{- /* Empty means the system's roots. The pod's own CA would not vouch for an outside address. */ -}}
{{- $args = append $args (printf "--api-server-ca=%s" ($v.apiServerCA | default "")) -}}
{{- end -}}
{{- $_ = set $texts "local-agent-namespace" (ternary $v.bootstrap.agentNamespace "" (not (not $v.bootstrap.enabled))) -}}
{{- if hasKey $v "maxRemovals" }}{{ $_ = set $texts "max-removals" (toString $v.maxRemovals) }}{{ end -}}
{{- $_ = set $switches "skip-local-cluster" (not $v.bootstrap.enabled) -}}
{{- $_ = set $switches "fleet-metrics" $v.metrics.fleetNames -}}
{{- $_ = set $switches "skip-gitrepos" (not $v.gitops.enabled) -}}
{{- $_ = set $switches "insecure-skip-host-key-checks" $v.insecureSkipHostKeyChecks -}}
{{- end -}}
{{- if $v.controllers.helmchart -}}
{{- $_ := set $texts "controller-name" $v.helmchart.controllerName -}}
{{- $_ = set $texts "namespace" $v.helmchart.namespace -}}
{{- $_ = set $texts "job-cluster-role" $v.helmchart.jobClusterRole -}}
{{- end -}}
{{- range $flag, $text := $texts }}{{ if $text }}{{ $args = append $args (printf "--%s=%s" $flag $text) }}{{ end }}{{ end -}}
{{- range $flag, $on := $switches }}{{ if $on }}{{ $args = append $args (printf "--%s" $flag) }}{{ end }}{{ end -}}
{{- toYaml (concat $args ($v.extraArgs | default list)) -}}
{{- end -}}

{{/* A text's lines that are not blank, as a JSON list. */}}
{{- define "drover.lines" -}}
{{- $lines := list -}}
{{- range splitList "\n" . }}{{ $lines = append $lines (trim .) }}{{ end -}}
{{- compact $lines | toJson -}}
{{- end -}}

{{/* The values of Fleet's chart that are set, and have no effect here. Rancher merges a release's old values into an upgrade. */}}
{{- define "drover.withoutEffect" -}}
{{- $found := list -}}
{{- range $path := include "drover.lines" (.Files.Get "files/fleet-values") | fromJsonArray -}}
{{- $steps := splitList "." $path -}}
{{- $parent := ternary $.Values.AsMap (get $.Values (first $steps) | default dict) (eq (len $steps) 1) -}}
{{- if hasKey $parent (last $steps) }}{{ $found = append $found $path }}{{ end -}}
{{- end -}}
{{- range $key, $_ := omit (.Values.resources | default dict) "requests" "limits" "claims" -}}
{{- $found = append $found (print "resources." $key) -}}
{{- end -}}
{{- join ", " $found -}}
{{- end -}}
