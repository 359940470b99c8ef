{{- $v := .Values }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "drover.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "drover.labels" . | nindent 4 }}
spec:
  replicas: {{ int $v.replicas }}
  selector:
    matchLabels: {{- include "drover.selector" . | nindent 6 }}
  strategy:
    type: RollingUpdate
    {{- if $v.hostNetwork }}
    # A new pod cannot start beside the old one, whose port it needs.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      labels: {{- merge (include "drover.labels" . | fromYaml) ($v.podLabels | default dict) | toYaml | nindent 8 }}
      {{- if or $v.podAnnotations $v.credentialProviders }}
      annotations:
        {{- with $v.credentialProviders }}
        # The file is read at the start.
        drover.io/credential-providers: {{ toJson . | sha256sum | quote }}
        {{- end }}
        {{- with $v.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "drover.account" . | quote }}
      enableServiceLinks: false
      {{- with $v.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with concat ($v.imagePullSecrets | default list) (dig "global" "cattle" "imagePullSecrets" list $v.AsMap | default list) }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ if kindIs "string" . }}{{ quote . }}{{ else }}{{ quote .name }}{{ end }}
        {{- end }}
      {{- end }}
      {{- with $v.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $v.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $v.hostNetwork }}
      hostNetwork: true
      # The cluster's DNS needs the pod network.
      dnsPolicy: Default
      {{- end }}
      {{- if or $v.hostNetwork $v.tolerations }}
      tolerations:
        {{- if $v.hostNetwork }}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists}
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/etcd, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        {{- end }}
        {{- with $v.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
      affinity:
        {{- if $v.affinity }}
        {{- toYaml $v.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "drover.selector" . | nindent 20 }}
        {{- end }}
        {{- if and $v.hostNetwork (not (hasKey ($v.affinity | default dict) "nodeAffinity")) }}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
        {{- end }}
      {{- if $v.credentialProviders }}
      {{- include "drover.providerInitContainers" . | nindent 6 }}
      {{- end }}
      containers:
        - name: drover
          image: {{ include "drover.image" . | quote }}
          imagePullPolicy: {{ $v.image.imagePullPolicy | default $v.image.pullPolicy | default "IfNotPresent" }}
          args: {{- include "drover.args" . | nindent 12 }}
          env:
            {{- with dig "resources" "limits" "memory" "" $v.AsMap }}
            # Go collects garbage more often as it nears this. The rest is left to the processes that render.
            - {name: GOMEMLIMIT, value: {{ include "drover.goMemoryLimit" . | quote }}}
            {{- end }}
            {{- with $v.proxy }}
            - {name: HTTP_PROXY, value: {{ quote . }}}
            - {name: HTTPS_PROXY, value: {{ quote . }}}
            - {name: NO_PROXY, value: {{ $v.noProxy | default "" | quote }}}
            {{- end }}
            {{- if and $v.hostNetwork (dig "hostAPIServer" "host" "" $v.AsMap) }}
            # The Service's address may be routed by the very chart that is yet to be installed.
            - {name: KUBERNETES_SERVICE_HOST, value: {{ quote $v.hostAPIServer.host }}}
            - {name: KUBERNETES_SERVICE_PORT, value: {{ $v.hostAPIServer.port | default 6443 | int | quote }}}
            {{- end }}
            {{- with $v.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ int $v.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with pick ($v.resources | default dict) "requests" "limits" "claims" }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $v.securityContext }}
          securityContext: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- $ownTmp := false }}
          {{- range $v.extraVolumeMounts }}{{ if eq (clean (toString .mountPath)) "/tmp" }}{{ $ownTmp = true }}{{ end }}{{ end }}
          volumeMounts:
            {{- if not $ownTmp }}
            # Large Git packs are kept on disk while they are read.
            - {name: drover-tmp, mountPath: /tmp}
            {{- end }}
            {{- if $v.credentialProviders }}
            - {name: credential-providers, mountPath: /etc/drover, readOnly: true}
            - {name: credential-programs, mountPath: /providers, readOnly: true}
            {{- end }}
            {{- with $v.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- if not $ownTmp }}
        - {name: drover-tmp, emptyDir: {sizeLimit: 5Gi}}
        {{- end }}
        {{- if $v.credentialProviders }}
        {{- include "drover.providerVolumes" . | nindent 8 }}
        {{- end }}
        {{- with $v.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if gt (int $v.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "drover.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "drover.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "drover.selector" . | nindent 6 }}
{{- end }}
