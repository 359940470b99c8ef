{{- if and .Values.rbac.create .Values.rbac.userRoles .Values.controllers.fleet }}
{{- range $role := list "drover-view" "drover-edit" }}
---
# For people, with a RoleBinding in a workspace. It reads no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{- include "drover.labels" $ | nindent 4 }}
rules:
  - apiGroups: [fleet.cattle.io]
    resources:
      - bundledeployments
      - bundlenamespacemappings
      - bundles
      - clustergroups
      - clusters
      - gitreporestrictions
      - gitrepos
      - helmops
      - policies
      - schedules
    verbs: [get, list, watch]
  - apiGroups: [drover.io]
    resources: [notifiers, rotations]
    verbs: [get, list, watch]
  {{- if $.Values.controllers.helmchart }}
  # Neither role writes these: a HelmChart can install anything on the management cluster.
  - apiGroups: [helm.cattle.io]
    resources: [helmchartconfigs, helmcharts]
    verbs: [get, list, watch]
  {{- end }}
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
  {{- if eq $role "drover-edit" }}
  # Policies, restrictions and mappings limit this role, so it does not write them.
  - apiGroups: [fleet.cattle.io]
    resources: [bundles, clustergroups, gitrepos, helmops, schedules]
    verbs: [create, update, patch, delete]
  - apiGroups: [drover.io]
    resources: [notifiers, rotations]
    verbs: [create, update, patch, delete]
  # To label, pause, freeze and drain.
  - apiGroups: [fleet.cattle.io]
    resources: [clusters]
    verbs: [update, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
{{- end }}
---
# RBAC cannot limit a patch to some fields. With these, drover-edit could reach the clusters of other workspaces.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: drover-cluster-access
  labels: {{- include "drover.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [fleet.cattle.io], apiVersions: ["*"], resources: [clusters], operations: [UPDATE]}
  validations:
    - expression: >-
        object.?spec.?kubeConfigSecret.orValue('') == oldObject.?spec.?kubeConfigSecret.orValue('') &&
        object.?spec.?kubeConfigSecretNamespace.orValue('') == oldObject.?spec.?kubeConfigSecretNamespace.orValue('') &&
        object.?spec.?clientID.orValue('') == oldObject.?spec.?clientID.orValue('') ||
        authorizer.group('fleet.cattle.io').resource('clusters').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      message: changing kubeConfigSecret, kubeConfigSecretNamespace or clientID takes the right to create Clusters
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: drover-cluster-access
  labels: {{- include "drover.labels" . | nindent 4 }}
spec:
  policyName: drover-cluster-access
  validationActions: [Deny]
{{- end }}
