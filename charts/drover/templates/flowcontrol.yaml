{{- if and .Values.controllers.fleet .Values.rbac.create (.Capabilities.APIVersions.Has "flowcontrol.apiserver.k8s.io/v1") }}
{{- $name := printf "%s-%s" .Release.Namespace (include "drover.name" .) }}
{{- /*
Agents would otherwise share a priority level with every other ServiceAccount, the server's among them.
Their heartbeats get a level of their own, so that a rollout to all clusters makes none of them silent.
*/}}
{{- range $level, $shares := dict "heartbeats" 10 "agents" 40 }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: {{ $name }}-{{ $level }}
  labels: {{- include "drover.labels" $ | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ $shares }}
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 128, handSize: 6, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}-{{ $level }}
  labels: {{- include "drover.labels" $ | nindent 4 }}
spec:
  # Kubernetes' own schema for ServiceAccounts has 9000.
  matchingPrecedence: {{ ternary 8000 8100 (eq $level "heartbeats") }}
  priorityLevelConfiguration:
    name: {{ $name }}-{{ $level }}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: Group, group: {name: "system:serviceaccounts:drover-agent-accounts"}}
      resourceRules:
        {{- if eq $level "heartbeats" }}
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [patch], namespaces: ["*"]}
        - {apiGroups: [fleet.cattle.io], resources: [clusters/status], verbs: [patch], namespaces: ["*"]}
        {{- else }}
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
        {{- end }}
{{- end }}
{{- end }}
