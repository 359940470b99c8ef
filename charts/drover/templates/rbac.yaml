{{- if .Values.rbac.create }}
{{- $v := .Values }}
{{- $fleetKinds := list "bundledeployments" "bundlenamespacemappings" "bundles" "clustergroups" "clusterregistrations" "clusterregistrationtokens" "clusters" "contents" "gitreporestrictions" "gitrepos" "helmops" "policies" "schedules" }}
{{- $chartKinds := list "helmchartconfigs" "helmcharts" }}
{{- with include "drover.whyClusterAdmin" . }}
# The server is cluster-admin because {{ . }}.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ printf "%s:%s:cluster-admin" $.Release.Namespace (include "drover.name" $) | quote }}
  labels: {{- include "drover.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
{{ include "drover.subjects" $ }}
{{- else }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "drover.clusterName" . }}
  labels: {{- include "drover.labels" . | nindent 4 }}
rules:
  # Logins, values and sources may be in any namespace.
  - apiGroups: [""]
    resources: [configmaps, namespaces, secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      {{- if $v.controllers.fleet }}{{ range $fleetKinds }}
      - {{ . }}.fleet.cattle.io
      {{- end }}
      - notifiers.drover.io
      - rotations.drover.io
      {{- end }}
      {{- if $v.controllers.helmchart }}{{ range $chartKinds }}
      - {{ . }}.helm.cattle.io
      {{- end }}{{ end }}
    verbs: [get{{ if $v.crds.install }}, update{{ end }}]
  {{- if $v.crds.install }}
  # RBAC cannot limit a creation by name.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create]
  {{- end }}

  {{- if $v.controllers.fleet }}
  - apiGroups: [fleet.cattle.io]
    resources: {{ toJson $fleetKinds }}
    verbs: [get, list, watch]
  - apiGroups: [fleet.cattle.io]
    resources: [bundledeployments, bundles, clusterregistrations, clusterregistrationtokens, clusters, contents]
    verbs: [create, update, patch, delete]
  # Finalizers.
  - apiGroups: [fleet.cattle.io]
    resources: [gitrepos, helmops, schedules]
    verbs: [patch]
  - apiGroups: [fleet.cattle.io]
    resources:
      {{- range without $fleetKinds "bundlenamespacemappings" "contents" "gitreporestrictions" "policies" }}
      - {{ . }}/status
      {{- end }}
    verbs: [get, update, patch]
  - apiGroups: [drover.io]
    resources: [notifiers, rotations]
    verbs: [get, list, watch]
  - apiGroups: [drover.io]
    resources: [notifiers/status, rotations/status]
    verbs: [update]
  # Cluster namespaces, and the copies that are staged in them.
  - apiGroups: [""]
    resources: [configmaps, namespaces]
    verbs: [create, update, delete]
  # Accounts for registration tokens and agents. Without "escalate" or "bind", they get no right that the server lacks.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, clusterroles, rolebindings, roles]
    verbs: [get, list, watch, create, update, delete]
  # To tell whether Fleet still runs, and to follow the agents' heartbeats.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
  # The server can grant an agent its Lease only if it has that right itself.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [drover-agent-heartbeat-v1]
    verbs: [get, create, patch]
  {{- end }}

  {{- with include "drover.narrowedRole" . }}
  - apiGroups: [helm.cattle.io]
    resources: {{ toJson $chartKinds }}
    verbs: [get, list, watch, patch]
  - apiGroups: [helm.cattle.io]
    resources: [helmcharts/status]
    verbs: [update, patch]
  # Helm acts as this user, whom the server binds to the role.
  - apiGroups: [""]
    resources: [users]
    resourceNames: [{{ printf "system:drover:helmchart:%s" . | quote }}]
    verbs: [impersonate]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ quote . }}]
    verbs: [bind]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [get, create, delete]
  # To notice when the cluster's APIs change.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  # To tell whether helm-controller still runs, by itself or inside k3s or RKE2.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # To take Drover's labels off the records of a release that outlives its HelmChart.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [patch]
  # To clear away what helm-controller made for a chart.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [configmaps, serviceaccounts]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "drover.clusterName" . }}
  labels: {{- include "drover.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "drover.clusterName" . }}
{{ include "drover.subjects" . }}
---
# The Leases are in kube-system, so that two installations in different namespaces exclude each other.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "drover.clusterName" . }}
  namespace: kube-system
  labels: {{- include "drover.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      {{- if $v.controllers.fleet }}
      - drover-fleet
      {{- range until 16 }}
      - drover-replica-{{ . }}
      - drover-slice-{{ . }}
      {{- end }}
      {{- end }}
      {{- if $v.controllers.helmchart }}
      - {{ include "drover.helmchartLease" . }}
      {{- end }}
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "drover.clusterName" . }}
  namespace: kube-system
  labels: {{- include "drover.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "drover.clusterName" . }}
{{ include "drover.subjects" . }}
---
# The heartbeat, and the Role that lets commands read it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "drover.clusterName" . }}
  namespace: kube-public
  labels: {{- include "drover.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, roles]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "drover.clusterName" . }}
  namespace: kube-public
  labels: {{- include "drover.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "drover.clusterName" . }}
{{ include "drover.subjects" . }}
{{- end }}
{{- end }}
